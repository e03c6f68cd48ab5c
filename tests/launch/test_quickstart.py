import json
import re
import sys

import pytest

from pg_jax.text.folding import fold
from tests.helpers import make_checkout, run

# Each input, and what every one of its outputs must hold.
CASES = {
    "When does the shop open on Sunday?": ["Sunday", "?"],
    "ETF vs. REIT yield?": ["ETF", "REIT", "?"],
    "Do not restart the router.": [],
    "Do not leave the oven on overnight.": [],
    "Did NASA hire Maria O'Neil in Houston?": ["NASA", "Maria", "O'Neil", "Houston", "?"],
    "Refund $418.50 by 3 May.": ["$418.50", "3", "May"],
    "Policy 77-AB-1042 covers calls to +44 20 7946 0000.": ["77-AB-1042", "+44 20 7946 0000"],
    "Hi {first_name}, you have %d new <b>alerts</b>.": ["{first_name}", "%d", "<b>", "</b>"],
    "The lift is broken. Use the stairs. Repairs start Monday.": ["Monday"],
}
STAND_IN = """#!/bin/sh
echo "$@" >>calls
case "$*" in
  *ready:english*) exit 69 ;;
  *lm:tiny*) mkdir -p runs/quickstart/data; printf 'Hi.\\tHola.\\ten\\n' >runs/quickstart/data/validation.tsv ;;
  generate*) read -r text; echo "{\\"text\\": \\"$text\\", \\"paraphrases\\": [{\\"text\\": \\"Hey.\\"}]}" ;;
esac
"""  # noqa: E501


def is_negated(text):
    """Written apart from the product's own check, so that it can catch that check's faults."""
    words = "no|not|never|none|nobody|nothing|cannot|without|dont|[a-z]+n['\u2019]t"
    return bool(re.search(rf"\b({words})\b", text.lower()))


@pytest.mark.slow
def test_the_quick_start_gives_a_model_that_handles_the_hard_cases(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It could stand in for the new checkout.
    checkout = make_checkout(tmp_path)
    shown = run("launch/quickstart.sh", "--config.train.steps=2", cwd=checkout)
    assert shown.count("    -> ") >= 4
    command = [".venv/bin/pg-jax", "generate", "--model=runs/quickstart", "--format=jsonl"]
    printed = run(*command, *CASES, cwd=checkout)
    records = map(json.loads, printed.splitlines())
    outputs = {record["text"]: [p["text"] for p in record["paraphrases"]] for record in records}
    for text, parts in CASES.items():
        assert len({fold(t) for t in [text, *outputs[text]]}) == 1 + len(outputs[text])
        assert all(part in output for part in parts for output in outputs[text]), outputs[text]
    shop, _, router, oven, *_, paragraph = outputs.values()
    # Its weights and its rounding differ from one CPU to another.
    assert sum(map(bool, outputs.values())) >= len(CASES) - 2
    assert len(shop) > 1 and not any("clos" in output.lower() for output in shop)
    assert router + oven and all(map(is_negated, router + oven)), router + oven
    assert paragraph and all(output.count(". ") >= 2 for output in paragraph)


def test_without_the_hub_the_quick_start_trains_the_toy_model(tmp_path):
    checkout = make_checkout(tmp_path)
    (checkout / "launch/install.sh").write_text("#!/bin/sh\n")
    (checkout / ".venv/bin").mkdir(parents=True)
    (checkout / ".venv/bin/python").symlink_to(sys.executable)
    (checkout / ".venv/bin/pg-jax").write_text(STAND_IN)
    (checkout / ".venv/bin/pg-jax").chmod(0o755)
    assert "Hi.\n    -> Hey." in run("launch/quickstart.sh", cwd=checkout)
    assert "train --workdir=runs/quickstart --config=lm:tiny" in (checkout / "calls").read_text()
