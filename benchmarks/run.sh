#!/usr/bin/env bash
# run.sh [FILE] times pg-jax against its peers, and writes the ratios to FILE as JSON. See --help.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
extra=
if command -v nvidia-smi >/dev/null; then extra=cuda; fi
"$root/launch/install.sh" "$extra"
"$root/benchmarks/peers/install.sh"
export XLA_PYTHON_CLIENT_PREALLOCATE=false # A peer shares the GPU.
export GLIBC_TUNABLES=${GLIBC_TUNABLES:-glibc.malloc.hugetlb=1} # For the peers too.
PYTHONPATH="$root/benchmarks" exec "$root/.venv/bin/python" -m speed "$@"
