# Sourced by ./bench and ./run-tests: makes .venv with the package in it, and redoes that when pyproject.toml changes.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$checkout/.venv

if ! cmp -s "$checkout/pyproject.toml" "$venv/installed.toml"; then
    if ! "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "error: Shortcut Bench needs Python 3.11 or later." >&2
        echo "Install one, and name it if it is not python3: PYTHON=python3.12 $0" >&2
        exit 2
    fi
    echo "Installing into $venv. With PyTorch this takes a few minutes, once." >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --no-compile --editable "$checkout[test]" >&2
    cp "$checkout/pyproject.toml" "$venv/installed.toml"
fi
