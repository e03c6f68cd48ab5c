#!/usr/bin/env bash
# Submits a training job with one task for each GPU, which requeues itself at its time limit.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

refuse() {
  echo "$1" >&2
  echo "usage: launch/slurm.sh --gpus-per-node=N [--dry-run] [--skip-doctor] [SBATCH FLAGS]" \
    "-- TRAIN FLAGS" >&2
  exit 2
}

gpus="" dry_run="" commands=doctor,train theirs=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
  case $1 in
    --gpus-per-node=*) gpus=${1#*=} ;;
    --dry-run) dry_run=yes ;;
    --skip-doctor) commands=train ;;
    --gpus-per-task* | --ntasks*) refuse "Leave out $1: this script starts a task a GPU." ;;
    --config* | --workdir*) refuse "Put $1 after --." ;;
    *) theirs+=("$1") ;;
  esac
  shift
done
[[ $gpus =~ ^([A-Za-z0-9_.-]+:)?[1-9][0-9]*$ ]] || refuse "Give --gpus-per-node=8 or =h100:8."
[ $# -gt 1 ] || refuse "Give the flags of pg-jax train after --."
shift
for flag in "$@"; do
  [[ $flag != --dry-run && $flag != --skip-doctor ]] || refuse "Put $flag before --."
done

command=(
  sbatch --job-name=pg-jax --requeue --open-mode=append --signal=B:USR1@180 --cpus-per-task=4
  "--ntasks-per-node=${gpus#*:}" "--gres=gpu:$gpus" ${theirs[@]+"${theirs[@]}"}
  "$root/launch/slurm_job.sh" "$root" "$commands" "$@"
)
if [ -n "$dry_run" ]; then
  printf '%q ' "${command[@]}"
  echo
  exit
fi
command -v sbatch >/dev/null || refuse "There is no sbatch here. Run this on a login node."
"$root/launch/install.sh" cuda # Here, as compute nodes often have no network.
exec "${command[@]}"
