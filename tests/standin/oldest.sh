#!/usr/bin/env bash
# oldest.sh DIR: make the oldest Python and libraries that a package names. NPUFLOW_TEST_OLDEST=DIR tells the tests.
set -euo pipefail
[ -e "$1/done" ] && exit
micromamba create --quiet --yes --root-prefix "$1/mamba" --prefix "$1/env" \
  --override-channels --channel conda-forge python=3.7 pip av=10.0.0 numpy=1.21.6
"$1/env/bin/python" -m pip install --quiet --no-compile --no-deps --only-binary :all: \
  pillow==9.1.0 onnxruntime==1.14.0
touch "$1/done"
