#!/usr/bin/env bash
# The batch script that slurm.sh submits: slurm_job.sh CHECKOUT TRAIN_FLAGS...
set -uo pipefail
root=$1 # Slurm runs a copy of this file, so $0 does not say where the checkout is.
shift

export JAX_PLATFORMS=cuda
# Trainers exit by themselves when one of them dies, and must not be killed while they save.
srun --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  "$root/.venv/bin/pg-jax" train "$@"
status=$?

# 75 is a stop at SIGTERM. After scancel this shell has the signal too, and never gets here.
if [ "$status" = 75 ]; then
  if [ "${SLURM_RESTART_COUNT:-0}" -lt 100 ]; then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued after 100 restarts. Submit it again, with a longer --time." >&2
  fi
fi
exit "$status"
