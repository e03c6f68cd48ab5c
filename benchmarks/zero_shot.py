"""Scores a multilingual run on its held-out sentences: translation, then zero-shot paraphrase.

    python benchmarks/zero_shot.py WORKDIR [--split=dev] [--max-words=8] [--beams=4]

A quarter of the held-out English sentences are `dev`, for choosing settings; the rest are `test`.
"""

import argparse
import random
import re
import zlib
from collections import defaultdict
from typing import Any

import numpy as np
import sacrebleu
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from pg_jax import Paraphraser
from pg_jax.data import readers
from pg_jax.data.examples import fold
from pg_jax.training.workdir import Workdir


def held_out_pairs(
    workdir: Workdir, split: str, max_words: int
) -> dict[str, list[tuple[str, str]]]:
    """For each other language, its (English, other) pairs."""
    pairs = defaultdict(list)
    for example in readers.read(str(workdir.data / "validation.tsv")):
        english, other, first, second, *_ = example
        if second == "en":
            english, other, first, second = other, english, second, first
        in_dev = zlib.adler32(fold(english).encode()) % 4 == 0
        short = max(len(english.split()), len(other.split())) <= max_words
        if first == "en" != second and short and in_dev == (split == "dev"):
            pairs[second].append((english, other))
    return pairs


def first_outputs(model: Paraphraser, texts: list[str], **options: Any) -> list[str]:
    """An input with no output counts as an empty one."""
    return [outputs[0] if outputs else "" for outputs in model.paraphrase(texts, n=1, **options)]


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", text.casefold()))


def english_training_words(workdir: Workdir) -> set[str]:
    store, tokenizer = workdir.stores()["train"], workdir.tokenizer()
    found: set[str] = set()
    for group in store.groups:
        if group.source_lang == "en":
            pairs = store.read(group.start + np.arange(group.size), group.length)
            for ids, length in zip(pairs.source_BxS.tolist(), pairs.source_length_B, strict=True):
                found |= words(tokenizer.decode(ids[:length]))
    return found


def report_translation(
    model: Paraphraser, pairs: dict[str, list[tuple[str, str]]], beams: int
) -> None:
    decoding = {"beams": beams} if beams else {"temperature": 0}
    bleu, chrf = sacrebleu.BLEU(), sacrebleu.CHRF()
    print("| Direction | Pairs | BLEU | chrF |\n|---|---:|---:|---:|")
    for language, rows in sorted(pairs.items()):
        sides = dict(zip(("en", language), map(list, zip(*rows, strict=True)), strict=True))
        for source, target in (("en", language), (language, "en")):
            outputs = first_outputs(
                model, sides[source], lang=source, to=target, raw=True, **decoding
            )
            scores = [
                metric.corpus_score(outputs, [sides[target]]).score for metric in (bleu, chrf)
            ]
            print(f"| {source}-{target} | {len(rows)} | {scores[0]:.1f} | {scores[1]:.1f} |")
    print(f"\n{bleu.get_signature()}\n{chrf.get_signature()}\n")


def report_paraphrase(model: Paraphraser, inputs: list[str], english: set[str]) -> None:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(model.languages)
    systems = {
        "the input itself": inputs,
        "greedy": first_outputs(model, inputs, raw=True, temperature=0),
        "one sample": first_outputs(model, inputs, raw=True),
        "checked and ranked": first_outputs(model, inputs),
    }
    print(f"| English to English, {len(inputs)} inputs | Answered | Identified as English "
          "| Only English words | Copies |\n|---|---:|---:|---:|---:|")  # fmt: skip
    for name, outputs in systems.items():
        answers = [(text, out) for text, out in zip(inputs, outputs, strict=True) if out]
        shares = [
            len(answers) / len(inputs),
            np.mean([identifier.classify(out)[0] == "en" for _, out in answers]),
            np.mean([words(out) - words(text) <= english for text, out in answers]),
            np.mean([fold(out) == fold(text) for text, out in answers]),
        ]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |")
    print("\n| Input | Greedy | Checked and ranked |\n|---|---|---|")
    for i in range(min(20, len(inputs))):
        print(f"| {inputs[i]} | {systems['greedy'][i]} | {systems['checked and ranked'][i]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--max-words", type=int, default=8, help="on either side of a pair")
    parser.add_argument("--beams", type=int, default=0, help="for translation; 0 is greedy")
    flags = parser.parse_args()
    workdir, model = Workdir(flags.workdir), Paraphraser.load(flags.workdir)
    pairs = held_out_pairs(workdir, flags.split, flags.max_words)
    report_translation(model, pairs, flags.beams)
    inputs = sorted({english for rows in pairs.values() for english, _ in rows})
    random.Random(0).shuffle(inputs)
    report_paraphrase(model, inputs, english_training_words(workdir))


if __name__ == "__main__":
    main()
