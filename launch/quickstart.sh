#!/usr/bin/env bash
# Installs pg-jax, tunes a pretrained model into runs/quickstart, and prints some paraphrases.
# Any arguments go to `pg-jax train`, as in --config.train.steps=120.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/install.sh

run=runs/quickstart
export GLIBC_TUNABLES=${GLIBC_TUNABLES:-glibc.malloc.hugetlb=1} # See docs/performance.md.

show_paraphrases() {
  echo
  echo "Paraphrases of sentences that the model did not train on:"
  .venv/bin/pg-jax generate --model="$run" --input=- --n=2 --format=jsonl |
    .venv/bin/python -c '
import json, sys
for record in map(json.loads, sys.stdin):
    outputs = [p["text"] for p in record["paraphrases"]] or [record["note"]]
    print("\n  " + "\n    -> ".join([record["text"], *outputs]))'
  echo
}

status=0
.venv/bin/pg-jax train --config=lm:quickstart --workdir="$run" "$@" || status=$?

if [ "$status" = 0 ]; then
  show_paraphrases <<'EOF'
How can I keep my plants alive in winter?
Do not leave the oven on overnight.
Lena paid $64.20 for the tickets.
EOF
  cat <<EOF
This is SmolLM2-135M-Instruct, tuned on model-written English paraphrases: a supervised run.
Numbers, names and negations are checked, but so small a model sometimes changes the meaning.

Try:  .venv/bin/pg-jax generate --model=$run "Any English sentence."
EOF
elif [ "$status" = 69 ]; then
  echo "The Hugging Face hub cannot be reached, so training the toy model lm:tiny instead." >&2
  .venv/bin/pg-jax train --config=lm:tiny --workdir="$run"
  awk -F'\t' '$3 == "en" && !seen[$1]++ && ++count <= 5 { print $1 }' "$run/data/validation.tsv" |
    show_paraphrases
  cat <<EOF
This is zero-shot: the model saw only translations between English, Spanish, French and German.
It knows one toy grammar, "subject verb object [time]", with about 50 phrases in each language.
Any other text gives nonsense. For a real paraphraser, delete $run and run this again online.

Try:  .venv/bin/pg-jax generate --model=$run --to=fr "My dad buys a boat."
EOF
else
  [ "$status" != 2 ] || echo "If $run holds another model, move it away and run this again." >&2
  exit "$status"
fi
