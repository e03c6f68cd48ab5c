#!/usr/bin/env bash
# install.sh [EXTRA [FOLDER]] installs this checkout into .venv, or FOLDER, with the tested versions.
# EXTRA is tpu or cuda. Needs only Python.
set -euo pipefail
cd "$(dirname "$0")/.."

extra=${1:-}
venv=${2:-.venv}
case $extra in
  "" | tpu | cuda) ;;
  *) echo "The extra is tpu or cuda, not $extra." >&2; exit 2 ;;
esac
stamp=$venv/installed${extra:+-$extra}-from.txt
wanted=$(pwd; cat requirements.txt pyproject.toml)
if [ -f "$stamp" ] && [ "$wanted" = "$(cat "$stamp")" ]; then exit 0; fi

find_python() {
  for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
    if "$name" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "pg-jax needs Python 3.11 to 3.14. Install one, or set PYTHON to its path." >&2
  return 2
}

echo "Installing into $venv ..." >&2
if [ ! -x "$venv/bin/pip" ]; then
  python=$(find_python)
  "$python" -m venv "$venv"
fi
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv
# Without compiled bytecode, importing TensorFlow takes several times as long.
"$venv/bin/python" -m uv pip install --quiet --python "$venv/bin/python" --compile-bytecode \
  --requirement requirements.txt --editable ".${extra:+[$extra]}"
echo "$wanted" >"$stamp"
