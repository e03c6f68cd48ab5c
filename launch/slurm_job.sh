#!/usr/bin/env bash
# The batch script that slurm.sh submits: slurm_job.sh CHECKOUT TRAIN_FLAGS...
set -uo pipefail
root=$1 # Slurm runs a copy of this file, so $0 does not say where the checkout is.
shift

export JAX_PLATFORMS=cuda
# Slurm sends this shell USR1 near the time limit. scancel signals only the trainers.
out_of_time=""
trap 'out_of_time=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

# Trainers exit by themselves when one of them dies, and must not be killed while they save.
srun --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  "$root/.venv/bin/pg-jax" train "$@" &
step=$!
while kill -0 "$step" 2>/dev/null; do wait "$step"; done # A trap ends a wait early.
wait "$step"
status=$?

# srun gives the worst of the trainers' statuses, which after a stop need not be 75.
if [ "$status" = 75 ] || [[ $status != 0 && -n $out_of_time ]]; then
  if [ "${SLURM_RESTART_COUNT:-0}" -lt 100 ]; then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued after 100 restarts. Submit it again, with a longer --time." >&2
  fi
fi
exit "$status"
