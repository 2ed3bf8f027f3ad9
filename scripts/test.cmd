@echo off
rem Set everything up and run the smoke test. The full suite needs Linux.
setlocal
cd /d "%~dp0.."
call scripts\setup.cmd
if %errorlevel% neq 0 exit /b %errorlevel%
.venv\Scripts\python.exe scripts\smoke.py
exit /b %errorlevel%
