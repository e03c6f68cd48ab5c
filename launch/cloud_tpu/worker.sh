#!/usr/bin/env bash
# Runs on each worker of a slice: worker.sh install | start TRAIN_FLAGS... | stop | state
# `start` runs pg-jax doctor first, unless SKIP_DOCTOR is set.
set -euo pipefail
cd "$(dirname "$0")/../.."
job=.. # Beside the code, which a new start replaces.

# The supervisor holds the lock, so this stays true to life across a reboot, as a pid would not.
is_running() { ! flock --nonblock --shared "$job/lock" true; }

action=$1
shift
case $action in
  install)
    if [ ! -x .venv/bin/pip ]; then # The images' own Python is too old.
      python3 -m pip install --quiet --user uv
      python3 -m uv venv --quiet --clear --seed --python 3.11 .venv
    fi
    launch/install.sh tpu
    ;;
  start)
    exec 9>"$job/lock"
    flock --wait 2 9 || exit 0 # gcloud repeats a command when a connection drops.
    rm -f "$job/pid" "$job/stopping"
    echo lost >"$job/state" # Stays if the machine goes down.
    setsid nohup launch/cloud_tpu/worker.sh supervise "$@" >>"$job/train.log" 2>&1 </dev/null &
    ;;
  supervise)
    echo "--- started $(date -u +%FT%TZ)"
    status=0
    for command in doctor train; do
      [[ $command = train || -z ${SKIP_DOCTOR:-} ]] || continue
      JAX_PLATFORMS=tpu .venv/bin/pg-jax "$command" "$@" &
      echo $! >"$job/pid"
      [ ! -e "$job/stopping" ] || kill -TERM $! # A stop may have come between the two.
      wait $! || status=$?
      [ "$status" = 0 ] || break
    done
    echo "exited $status" >"$job/state"
    ;;
  stop)
    touch "$job/stopping"
    while is_running && [ ! -s "$job/pid" ]; do sleep 0.1; done
    if is_running; then
      kill -TERM "$(cat "$job/pid")" || true
      flock --wait 300 "$job/lock" true || kill -KILL "$(cat "$job/pid")"
      flock "$job/lock" true
    fi
    ;;
  state)
    if is_running; then state=running; else state=$(cat "$job/state" 2>/dev/null || echo idle); fi
    echo "pg-jax: $state"
    ;;
esac
