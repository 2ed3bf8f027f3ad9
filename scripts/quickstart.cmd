@echo off
rem Set everything up, compile the example, and draw what the build finds on a picture.
setlocal
cd /d "%~dp0.."
call scripts\setup.cmd
if %errorlevel% neq 0 exit /b %errorlevel%
.venv\Scripts\npuflow.exe example >nul
if %errorlevel% neq 0 exit /b %errorlevel%
.venv\Scripts\npuflow.exe compile npuflow-example\detector.onnx --target kdp720 --calib npuflow-example\images %*
if %errorlevel% neq 0 exit /b %errorlevel%
.venv\Scripts\npuflow.exe run npuflow-out\detector-kdp720 npuflow-example\picture.jpg --out npuflow-example\drawn
exit /b %errorlevel%
