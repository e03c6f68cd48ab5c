#!/usr/bin/env bash
# Installs, lints, checks types and tests. --all adds the slow tests; other arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/install.sh

.venv/bin/ruff check .
.venv/bin/ruff format --check --quiet .
.venv/bin/mypy
# Most of the time goes to compiling, which keeps only one core busy.
.venv/bin/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder "$@"
