#!/usr/bin/env bash
# Trains on all of this machine's NVIDIA GPUs. Takes the flags of `pg-jax train`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if ! nvidia-smi --list-gpus >&2; then
  echo "No NVIDIA GPU answers. Install its driver, or run .venv/bin/pg-jax train on the CPU." >&2
  exit 2
fi
"$root/launch/install.sh" cuda
export JAX_PLATFORMS=cuda # Fail, where JAX would fall back on the CPU.
exec "$root/.venv/bin/pg-jax" train "$@"
