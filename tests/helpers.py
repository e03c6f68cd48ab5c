"""Small models, corpora and processes that several test files use."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from etils import epath

from pg_jax import config
from pg_jax.data import store, toy
from pg_jax.data.preparing import prepared, steps
from pg_jax.data.store import Pairs
from pg_jax.text.tokenizers import KINDS, SentencePiece
from tests import forking

ROOT = Path(__file__).parents[1]
PG_JAX = "from pg_jax import cli; raise SystemExit(cli.main())"
# The paper's recipe at toy size, as overrides of lm:tiny.
PAPER_STYLE = {
    "model.blocks": "gpt2",
    "model.visible_source": False,
    "model.language_at_input": False,
    "loss.source_weight": 1.0,
    "optimizer.name": "adamw",
}


def tiny_config(overrides=None):
    base = {"model.width": 32, "model.inner_width": 48, "train.precision": "float32"}
    return config.load("lm:tiny", {k: str(v) for k, v in (base | (overrides or {})).items()})


@functools.cache
def toy_tokenizer():
    sentences = [side for example in toy.translations(500) for side in example[:2]]
    return SentencePiece.train(sentences, sorted(toy.LANGUAGES), 500)


def make_pairs(rows, width):
    """From rows of (source ids, source language, target ids, target language)."""

    def side(sentences, languages):
        padded = np.array([[*ids] + [0] * (width - len(ids)) for ids in sentences], np.int32)
        return padded, np.array(list(map(len, sentences)), np.int32), np.array(languages, np.int32)

    columns = list(zip(*rows, strict=True))
    return Pairs(*side(*columns[:2]), *side(*columns[2:]))


def first_logits(decoder, params, sources, keys, steps):
    """Starts one sample for each key."""
    return decoder.start(params, decoder.read(params, sources), keys, 1, steps)


def next_logits(decoder, params, cache, tokens, step):
    """Takes a step in each sample."""
    zeros = np.zeros(len(tokens), int)
    logits, cache = decoder.advance(params, cache, zeros[:, None], tokens[:, None], zeros + step)
    return logits[:, 0], cache


def write_store(folder, examples, tokenizer):
    folder, kinds = epath.Path(folder), [example[2:5] for example in examples]
    ids = tokenizer.encode([side for example in examples for side in example[:2]])
    lengths = np.array(list(map(len, ids)))
    rows = store.Rows(np.arange(len(ids)).reshape(-1, 2), np.arange(len(examples)))
    store.write_sentences(folder, map(np.array, ids), lengths, tokenizer.vocab_size)
    store.write_pairs(folder, lambda: [rows], kinds, lengths, tokenizer.languages)
    return store.TokenStore(folder)


def prepare(settings, folder):
    """The tokenizer and the stores."""
    data = prepared.Prepared(epath.Path(folder))
    recipe = prepared.Recipe(settings.data, settings.tokenizer)
    steps.prepare(recipe, data, recipe.fingerprints())
    return KINDS[settings.tokenizer.kind](data.tokenizer_file.read_bytes()), data.stores()


def randomised(params, scale=0.2):
    """Fresh weights are near zero or one, which hides mistakes."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda p: p + scale * rng.standard_normal(p.shape, np.float32), params)


def write_toy_files(folder, count=600):
    """An en-es TSV and an English text file."""
    pairs = [e for e in toy.translations(6 * count) if e[2:4] == ("en", "es")]
    (folder / "pairs.tsv").write_text("en\tes\n" + "".join(f"{e[0]}\t{e[1]}\n" for e in pairs))
    text = [e.source for e in toy.translations(count, seed=1) if e.source_lang == "en"]
    (folder / "text.en.txt").write_text("\n".join(text))
    return {"data.train": folder / "pairs.tsv", "data.monolingual": folder / "text.en.txt"}


def write_byte_tokenizer(folder):
    """A Hugging Face tokenizer whose tokens are single bytes, and one special token."""
    letters = [*range(33, 127), *range(161, 173), *range(174, 324)]
    vocab = {chr(code): i for i, code in enumerate(letters)} | {"<|end|>": 256}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 256, "content": "<|end|>", "special": True, **flags}],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def train_flags(workdir, overrides):
    flags = [f"--config.{key}={value}" for key, value in overrides.items()]
    return ["train", "--config=lm:tiny", f"--workdir={workdir}", *flags]


def run_pg_jax(*flags, devices=1, before=""):
    """The command in a process of its own. `before` is code to run there first."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = forking.Process(f"{before}\n{PG_JAX}", flags, out, err, devices)
        try:
            status = process.wait(600)
        finally:
            process.kill()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(flags, status, out.read(), err.read())


def read_events(workdir):
    """{tag: {step: value}}, read by TensorBoard's own loader."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(str(workdir / "events"), size_guidance={"tensors": 0}).Reload()
    return {
        tag: {event.step: make_ndarray(event.tensor_proto).item() for event in events.Tensors(tag)}
        for tag in events.Tags()["tensors"]
        if not tag.startswith("_hparams_")
    }


def train_fully(name, workdir):
    run(
        sys.executable,
        "-m",
        "pg_jax",
        "train",
        f"--config={name}",
        f"--workdir={workdir}",
        cwd=ROOT,
    )


def run(*command, cwd):
    """With the compiler's settings that users have."""
    env = os.environ | {"XLA_FLAGS": ""}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_checkout(tmp_path):
    """A repository of the working tree as it is now."""
    folder = tmp_path / "checkout"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test", cwd=folder)
    return folder
