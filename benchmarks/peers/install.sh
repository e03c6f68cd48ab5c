#!/usr/bin/env bash
# Makes .venv-peers: PyTorch and transformers, which pg-jax itself never needs.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [ -f .venv-peers/complete ]; then exit 0; fi
.venv/bin/python -m venv .venv-peers
.venv-peers/bin/pip install --quiet --disable-pip-version-check --no-compile \
  torch==2.13.0 'transformers==5.27.*'
touch .venv-peers/complete
