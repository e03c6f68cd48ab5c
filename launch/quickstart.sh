#!/usr/bin/env bash
# Installs pg-jax, trains lm:tiny into runs/quickstart, and paraphrases held-out sentences.
set -euo pipefail
cd "$(dirname "$0")/.."
launch/install.sh

run=runs/quickstart
.venv/bin/pg-jax train --config=lm:tiny --workdir="$run"

echo
echo "Zero-shot paraphrases of sentences that the model did not train on:"
awk -F'\t' '$3 == "en" && !seen[$1]++ && ++count <= 5 { print $1 }' "$run/data/validation.tsv" |
  .venv/bin/pg-jax generate --model="$run" --input=- --n=2 --format=jsonl |
  .venv/bin/python -c '
import json, sys
for record in map(json.loads, sys.stdin):
    print("\n  " + "\n    -> ".join([record["text"], *(p["text"] for p in record["paraphrases"])]))'

cat <<EOF

This model saw only translations between English, Spanish, French and German, never a paraphrase.
It knows one toy grammar, "subject verb object [time]", with about 50 phrases in each language.
Within that grammar it paraphrases and translates; any other text gives nonsense.

Try:  .venv/bin/pg-jax generate --model=$run --to=fr "My dad buys a boat."
      .venv/bin/tensorboard --logdir=$run
For real text, train lm:small on your own translations: see README.md.
EOF
