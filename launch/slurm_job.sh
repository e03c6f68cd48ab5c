#!/usr/bin/env bash
# The batch script that slurm.sh submits: slurm_job.sh CHECKOUT [doctor,]train TRAIN_FLAGS...
set -uo pipefail
root=$1 # Slurm runs a copy of this file, so $0 does not say where the checkout is.
IFS=, read -ra commands <<<"$2"
shift 2

export JAX_PLATFORMS=cuda
# Slurm sends this shell USR1 near the time limit. scancel signals only the trainers.
out_of_time=""
trap 'out_of_time=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

# A requeued job may have other nodes, so the doctor runs at every start.
status=0
for command in "${commands[@]}"; do
  [[ $status = 0 && -n $out_of_time ]] && status=75 # There is no time left to begin training.
  [ "$status" = 0 ] || break
  # Trainers exit by themselves when one of them dies, and must not be killed while they save.
  srun --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    "$root/.venv/bin/pg-jax" "$command" "$@" &
  step=$!
  while kill -0 "$step" 2>/dev/null; do wait "$step"; done # A trap ends a wait early.
  wait "$step"
  status=$?
done

# srun gives the worst of the trainers' statuses, which after a stop need not be 75.
if [ "$status" = 75 ] || [[ $status != 0 && -n $out_of_time ]]; then
  if [ "${SLURM_RESTART_COUNT:-0}" -lt 100 ]; then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued after 100 restarts. Submit it again, with a longer --time." >&2
  fi
fi
exit "$status"
