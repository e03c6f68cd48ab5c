"""Scores the first paraphrase of English sentences, drawn equally from some pair files.

    python benchmarks/paraphrase_quality.py WORKDIR FILE... [--split=dev] [--untuned] [--rankers]

Half of all sentences are `dev`, for choosing settings. Run benchmarks/peers/install.sh first.
"""

import argparse
import dataclasses
import functools
import json
import random
import re
import subprocess
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sacrebleu

from pg_jax import Paraphraser, methods
from pg_jax.data import readers
from pg_jax.decoding.generator import Generator
from pg_jax.judge.checks import overlap
from pg_jax.judge.judge import Judge
from pg_jax.pretrained import weights
from pg_jax.saved.workdir import Workdir
from pg_jax.text.folding import fold
from pg_jax.text.tokenizers import Pretrained

ROOT = Path(__file__).parents[1]
Pair = tuple[str, str]


class Prompted(Pretrained):
    """SmolLM2's chat format in place of our markers."""

    START, END = 1, 2

    def __init__(self, model: bytes):
        super().__init__(model)
        self.never_generated = tuple({*self.never_generated, self.eos} - {self.END})
        self.line_break, self.eos = self.eos, self.END

    def opening(self, language: str) -> list[int]:
        return [self.START, *self._encode("user\nParaphrase this sentence:")]

    def turn(self, language: str) -> list[int]:
        return [self.END, *self._encode("\n"), self.START, *self._encode("assistant\nParaphrase:")]


def untuned(workdir: Workdir) -> Paraphraser:
    config, tokenizer = workdir.config(), Prompted(workdir.tokenizer().model)
    method = methods.build(config, tokenizer)
    params = weights.load(config.model.pretrained, config.model.blocks, method.state_shapes.params)

    def ending_at_a_line_break(*arguments: Any) -> tuple[jax.Array, Any]:
        logits_BxV, cache = method.next_logits(*arguments)
        either_B = jnp.logaddexp(logits_BxV[:, tokenizer.END], logits_BxV[:, tokenizer.line_break])
        return logits_BxV.at[:, tokenizer.END].set(either_B), cache

    prompted = dataclasses.replace(method, next_logits=ending_at_a_line_break, shared_prompt=None)
    return Paraphraser(
        config, tokenizer, prompted, jax.device_put(params), lambda: load_judge(workdir)
    )


def load_judge(workdir: Workdir) -> Judge:
    return Judge(workdir.judge(workdir.config()))


def choose_inputs(files: Sequence[str], split: str, count: int) -> list[str]:
    chosen = []
    for number, file in enumerate(files):
        texts = sorted({example.source for example in readers.read(file)})
        texts = [t for t in texts if zlib.crc32(fold(t).encode()) % 2 == (split == "test")]
        chosen += random.Random(0).sample(texts, len(range(number, count, len(files))))
    return random.Random(0).sample(chosen, len(chosen))


def cosines(pairs: Sequence[Pair]) -> dict[Pair, float]:
    command = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers/cosines.py"]
    found = json.loads(subprocess.check_output(command, input=json.dumps(pairs), text=True))
    return dict(zip(pairs, found, strict=True))


def report(inputs: list[str], systems: dict[str, list[list[str]]]) -> None:
    """Past the first column, figures are over the inputs that got an output other than a copy."""
    answers = {
        name: [
            (t, o[0]) for t, o in zip(inputs, outputs, strict=True) if o and fold(o[0]) != fold(t)
        ]
        for name, outputs in systems.items()
    }
    cosine = cosines([pair for pairs in answers.values() for pair in pairs])
    print(f"| {len(inputs)} inputs | Paraphrased | Cosine | BLEU against input | Numbers kept |")
    print("|---|---:|---:|---:|---:|")
    for name, pairs in answers.items():
        sources, outputs = zip(*pairs, strict=True)
        numbers = [[sorted(re.findall(r"\d+(?:[.,]\d+)*", t)) for t in pair] for pair in pairs]
        kept = [ours == theirs for theirs, ours in numbers if ours or theirs]
        share, mean = len(pairs) / len(inputs), np.mean([cosine[pair] for pair in pairs])
        bleu = sacrebleu.corpus_bleu(outputs, [sources]).score
        print(f"| {name} | {share:.1%} | {mean:.3f} | {bleu:.1f} | {sum(kept)} of {len(kept)} |")


def rerank(
    workdir: Workdir, model: Paraphraser, inputs: list[str], outputs: list[list[str]]
) -> dict[str, list[list[str]]]:
    """The same checked candidates in other orders."""
    config, tokenizer = workdir.config(), workdir.tokenizer()
    generator = Generator(
        methods.build(config, tokenizer), tokenizer, config.data.max_tokens, False
    )
    limit, encode = config.data.max_tokens, tokenizer.encode
    pairs = [(text, out) for text, outs in zip(inputs, outputs, strict=True) for out in outs]
    ids = [[tokens[:limit] for tokens in encode(side)] for side in zip(*pairs, strict=True)]
    forward, back = (
        dict(zip(pairs, generator.score(model.params, a, b, ("en", "en"), 32), strict=True))
        for a, b in (ids, ids[::-1])
    )
    agreement = dict(zip(pairs, load_judge(workdir).agreement(pairs, 32), strict=True))
    rankers: dict[str, Callable[[Pair], float]] = {
        "at random": lambda pair: zlib.crc32(pair[1].encode()),
        "P(output given input)": forward.__getitem__,
        "P(input given output)": back.__getitem__,
        "both": lambda pair: back[pair] + 0.5 * forward[pair],
        "the judge": agreement.__getitem__,
        "word overlap": lambda pair: overlap(pair[1], pair[0]),
    }
    return {
        name: [
            [pair[1] for pair in sorted(((text, out) for out in outs), key=key, reverse=True)]
            for text, outs in zip(inputs, outputs, strict=True)
        ]
        for name, key in rankers.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Workdir)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--n", type=int, default=3)
    parser.add_argument("--difference", type=float)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--untuned", action="store_true", help="prompt its pretrained model")
    parser.add_argument("--rankers", action="store_true", help="compare orders of the n outputs")
    flags = parser.parse_args()
    inputs = choose_inputs(flags.files, flags.split, flags.count)
    model = untuned(flags.workdir) if flags.untuned else Paraphraser.load(flags.workdir.root)

    start = time.perf_counter()
    paraphrase = functools.partial(model.paraphrase, inputs, batch_size=flags.batch_size)
    ranked = paraphrase(n=flags.n, difference=flags.difference)
    print(f"{len(inputs) / (time.perf_counter() - start):.2f} lines/s, compilation included\n")
    systems = {"checked and ranked": ranked}
    if flags.rankers:
        systems |= rerank(flags.workdir, model, inputs, ranked)
    systems["one raw sample"] = paraphrase(n=1, raw=True)
    report(inputs, systems)
    for text, outputs in list(zip(inputs, ranked, strict=True))[:50]:
        print(f"\n{text}\n  -> {outputs[0] if outputs else '(none)'}", end="")
    print()


if __name__ == "__main__":
    main()
