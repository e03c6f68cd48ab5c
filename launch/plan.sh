#!/usr/bin/env bash
# Runs `pg-jax plan` in .venv-tpu, which keeps the TPU compiler out of .venv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/launch/install.sh" tpu .venv-tpu
exec "$root/.venv-tpu/bin/pg-jax" plan "$@"
