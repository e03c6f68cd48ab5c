#!/usr/bin/env bash
# Makes .venv-peers: PyTorch, transformers, PEFT, CTranslate2 and gguf, which pg-jax itself never needs.
set -euo pipefail
cd "$(dirname "$0")/../.."
wanted=(torch==2.13.0 'transformers==5.27.*' 'ctranslate2==4.9.*' 'gguf==0.19.*' 'peft==0.22.*')
if [ -f .venv-peers/complete ] && [ "$(cat .venv-peers/complete)" = "${wanted[*]}" ]; then exit 0; fi
.venv/bin/python -m venv .venv-peers
.venv-peers/bin/pip install --quiet --disable-pip-version-check --no-compile "${wanted[@]}"
echo "${wanted[*]}" >.venv-peers/complete
