#!/usr/bin/env bash
# Trains on all of this machine's NVIDIA GPUs. Takes --skip-doctor, and `pg-jax train`'s flags.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
doctor=yes flags=()
for flag in "$@"; do
  if [ "$flag" = --skip-doctor ]; then doctor=""; else flags+=("$flag"); fi
done
set -- ${flags[@]+"${flags[@]}"}
if ! nvidia-smi --list-gpus >&2; then
  echo "No NVIDIA GPU answers. Install its driver, or run .venv/bin/pg-jax train on the CPU." >&2
  exit 2
fi
"$root/launch/install.sh" cuda
export JAX_PLATFORMS=cuda # Fail, where JAX would fall back on the CPU.
[ -z "$doctor" ] || "$root/.venv/bin/pg-jax" doctor "$@"
exec "$root/.venv/bin/pg-jax" train "$@"
