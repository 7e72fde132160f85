#!/usr/bin/env bash
# ruff on all the code, and mypy on the source.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$checkout"
"$venv/bin/python" -m pip install --quiet "mypy==2.5.*" "ruff==0.17.*"
"$venv/bin/ruff" check .
"$venv/bin/ruff" format --check .
"$venv/bin/mypy" -p shortcut_bench
