#!/usr/bin/env bash
# ruff on all the code, and mypy on the source.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$checkout"
"$venv/bin/python" -m pip install --quiet "mypy==2.5.*" "ruff==0.17.*"
"$venv/bin/ruff" check .
"$venv/bin/ruff" format --check .

# mypy does not follow pyproject.toml's mapping of folders to packages, so it reads a mirror of links.
mirror=$(mktemp -d)
trap 'rm -rf "$mirror"' EXIT
mkdir "$mirror/shortcut_bench"
ln -s "$checkout"/benchmark/* "$checkout/methods" "$checkout/datasets" "$mirror/shortcut_bench"
cd "$mirror"
"$venv/bin/mypy" --config-file "$checkout/pyproject.toml" --cache-dir "$checkout/.mypy_cache" -p shortcut_bench
