#!/usr/bin/env bash
# Runs `pg-jax plan` with the compiler that its --topology needs. That is installed in .compilers,
# because JAX would look for such chips at every start if it were in .venv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/launch/install.sh" || exit 1 # Status 2 is for a mistake in the flags.
python=$root/.venv/bin/python

shopt -s nocasematch
module="" packages=()
if [[ " $*" =~ \ --topology[=\ ]v ]]; then
  module=libtpu packages=("jax[tpu]")
elif [[ " $*" =~ \ --topology[=\ ][ah] ]]; then
  module=jax_plugins
  packages=(
    "jax[cuda13-local]" nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88
    nvidia-cuda-runtime==13.0.96 nvidia-nvjitlink==13.0.88
  )
fi

# After install.sh cuda or tpu, .venv has a compiler of its own, which a second would clash with.
if [ -n "$module" ] && ! "$python" -c "import $module" 2>/dev/null; then
  folder=$root/.compilers/$module
  [ -d "$folder" ] || echo "Installing the compiler into $folder ..." >&2
  if (cd "$root" && "$python" -m uv pip install --quiet --python "$python" --target "$folder" \
    --constraint requirements.txt "${packages[@]}"); then
    export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
  else
    echo "The compiler could not be installed, so the plan goes without it." >&2
  fi
fi
exec "$root/.venv/bin/pg-jax" plan "$@"
