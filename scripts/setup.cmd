@echo off
rem Make .venv and install npuflow into it, with the extras named in the argument.
setlocal
cd /d "%~dp0.."
if exist .venv\Scripts\python.exe goto install
set "CHECK=import sys; sys.exit(sys.version_info < (3, 11))"
if not defined PYTHON set "PYTHON=python"
"%PYTHON%" -c "%CHECK%" >nul 2>nul
if %errorlevel% equ 0 goto create
set "PYTHON=py"
"%PYTHON%" -c "%CHECK%" >nul 2>nul
if %errorlevel% equ 0 goto create
echo npuflow needs Python 3.11 or newer; name one with set PYTHON=... 1>&2
exit /b 1

:create
"%PYTHON%" -m venv .venv
if %errorlevel% neq 0 exit /b 1

:install
set "STAMP=.venv\installed-plain"
set "PACKAGE=."
if not "%~1"=="" set "STAMP=.venv\installed-%~1"
if not "%~1"=="" set "PACKAGE=.[%~1]"
.venv\Scripts\python.exe -c "import filecmp, sys; sys.exit(not filecmp.cmp(*sys.argv[1:]))" pyproject.toml "%STAMP%" 2>nul
if %errorlevel% equ 0 exit /b 0
echo Installing npuflow into .venv 1>&2
.venv\Scripts\python.exe -m pip install --quiet --editable "%PACKAGE%"
if %errorlevel% neq 0 exit /b 1
copy /y pyproject.toml "%STAMP%" >nul
