"""Raw sampling from a pretrained model, against CTranslate2 and llama.cpp."""

import contextlib
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from pg_jax import Paraphraser, config, methods
from pg_jax.data import readers
from pg_jax.pretrained import hub, settings, weights
from pg_jax.saved import checkpoints
from pg_jax.saved.model import SavedModel, export
from pg_jax.text.tokenizers import Pretrained, Tokenizer
from speed.race import Row, Run, compare, peer, race

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLES, MAX_TOKENS = 4, 32
_SAMPLING = {"top_k": 20, "temperature": 0.6}  # The quick start's.
# Each peer's script, and how many prompts it takes at once.
_PEERS = {"CTranslate2 int8": ("ctranslate.py", 64), "llama.cpp Q8_0": ("llama_cpp.py", 16)}


def sentences(pairs: str) -> list[str]:
    texts = sorted({e.source for e in readers.read(pairs) if e.source_lang == "en"})
    return random.Random(0).sample(texts, len(texts))


def measure(pairs: str, rounds: int, count: int) -> Iterator[Row]:
    model, tokenizer = _untuned()
    texts = [t for t in sentences(pairs) if len(tokenizer.encode([t])[0]) <= MAX_TOKENS][:count]
    opening, turn = tokenizer.opening("en"), tokenizer.turn("en")
    given = {"name": NAME, "prompts": [opening + ids + turn for ids in tokenizer.encode(texts)]}
    limits = {"n": SAMPLES, "steps": MAX_TOKENS + 1, "eos": tokenizer.eos, **_SAMPLING}
    rivals = dict(_PEERS)
    if not shutil.which("llama-server"):
        print("llama.cpp is left out, as llama-server is not on the PATH.", file=sys.stderr)
        del rivals["llama.cpp Q8_0"]
    with contextlib.ExitStack() as running:
        peers = {
            rival: running.enter_context(peer(script, batch=batch, **given, **limits))
            for rival, (script, batch) in rivals.items()
        }
        rates = race({"ours": _ours(model, tokenizer, texts), **peers}, rounds)
    for rival in rivals:
        race_of = f"raw bulk generation in {model.precision}", rival, rates["ours"], rates[rival]
        # Two systems' samples are not equally long, so the ratio is also given by tokens written.
        by_tokens = compare(*race_of, "tokens")["ratio"]
        yield compare(*race_of, "sentences") | {"by_tokens": by_tokens}


def _untuned() -> tuple[Paraphraser, Tokenizer]:
    """The peers can load the same weights by name. A line break ends a sample."""
    given = {"model.pretrained": NAME, "data.max_tokens": str(MAX_TOKENS), "decode.judge": ""}
    own = settings.resolve(config.load("lm:quickstart", given), None)
    tokenizer = Pretrained.adopt(hub.find(NAME, "tokenizer.json"), ["en"], own.tokenizer.vocab_size)
    params = weights.load(NAME, own.model.blocks, methods.build(own, tokenizer).state_shapes.params)
    with tempfile.TemporaryDirectory() as name:
        folder, named = epath.Path(name), checkpoints.by_name(params)
        model = SavedModel(folder, own, tokenizer, lambda: iter(named.items()), "", "")
        export(model, folder, include_judge=False)
        return Paraphraser.load(folder), tokenizer


def _ours(model: Paraphraser, tokenizer: Tokenizer, texts: Sequence[str]) -> Run:
    def run() -> dict[str, float]:
        options: Mapping[str, Any] = {"raw": True, **_SAMPLING}
        drawn = model.paraphrase(texts, SAMPLES, **options)
        outputs = tokenizer.encode([text for each in drawn for text in each])
        return {"sentences": len(texts), "tokens": sum(len(ids) + 1 for ids in outputs)}

    return run
