#!/usr/bin/env bash
# Installs pg-jax, shows the ready model's paraphrases, and trains it briefly into runs/quickstart.
# Any arguments go to `pg-jax train`, as in --config.train.steps=120.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/install.sh

run=runs/quickstart
export GLIBC_TUNABLES=${GLIBC_TUNABLES:-glibc.malloc.hugetlb=1} # See docs/performance.md.

show_paraphrases() {
  echo
  echo "Paraphrases by $1, of sentences that it did not train on:"
  .venv/bin/pg-jax generate --model="$1" --input=- --n=2 --format=jsonl |
    .venv/bin/python -c '
import json, sys
for record in map(json.loads, sys.stdin):
    outputs = [p["text"] for p in record["paraphrases"]] or [record["note"]]
    print("\n  " + "\n    -> ".join([record["text"], *outputs]))'
}

train() {
  .venv/bin/pg-jax train --workdir="$run" "$@" && return
  status=$?
  [ "$status" != 2 ] || echo "If $run holds another model, move it away and run this again." >&2
  exit "$status"
}

status=0
show_paraphrases ready:english <<'EOF' || status=$?
What should I do if my parcel never arrives?
Do not leave the oven on overnight.
If it rains on Friday, the match will start at least an hour late.
EOF
echo

if [ "$status" = 0 ]; then
  train --config=lm:adapt --config.data.train=sample:paraphrases --config.data.holdout=0 \
    --config.train.batch_tokens=384 --config.train.steps=8 --config.train.log_every=2 "$@"
  cat <<EOF

$run holds ready:english, trained a little further on model-written pairs: a supervised run.
Numbers and names are kept, and a judge reads each output, but the meaning still sometimes changes.

Try:  .venv/bin/pg-jax generate "Any English sentence."
      .venv/bin/pg-jax generate --model=$run "Any English sentence."
EOF
elif [ "$status" = 69 ]; then
  echo "The Hugging Face hub cannot be reached, so training the toy model lm:tiny instead." >&2
  train --config=lm:tiny
  awk -F'\t' '$3 == "en" && !seen[$1]++ && ++count <= 5 { print $1 }' "$run/data/validation.tsv" |
    show_paraphrases "$run"
  cat <<EOF

This is zero-shot: the model saw only translations between English, Spanish, French and German.
It knows one toy grammar, "subject verb object [time]", with about 50 phrases in each language.
Any other text gives nonsense. For a real paraphraser, delete $run and run this again online.

Try:  .venv/bin/pg-jax generate --model=$run --to=fr "My dad buys a boat."
EOF
else
  exit "$status"
fi
