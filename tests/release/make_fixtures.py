"""Saves what users of a release have stored, and what that release answered.

    python make_fixtures.py CHECKOUT FOLDER

CHECKOUT holds the release's commit, FOLDER is named for it, and Python has its requirements. A
folder is never made again, as it stands for files that are already on users' disks.
`509a4a2/flags.json` is what `surface.py` prints.
"""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

CHECKOUT, FOLDER = (Path(name).resolve() for name in sys.argv[1:3])
sys.path.insert(0, str(CHECKOUT))

from pg_jax.data import toy  # noqa: E402
from tests.helpers import write_byte_tokenizer  # noqa: E402

TEXTS = [
    "My dad buys a boat again.",
    "The kid hides a gift daily.",
    "The boss fixes a rug at once.",
]
COMMON = "train.precision=float32 train.keep_checkpoints=1 train.eval_sentences=0 data.holdout=20"
WORDS = "data.train=labelled.tsv data.store=store train.keep_best=none"
RUNS = {
    "lm": (
        "lm:tiny",
        "data.train=translations.tsv tokenizer.vocab_size=420 model.layers=1 model.width=32 "
        "model.inner_width=48 model.language_width=4 train.steps=600 train.eval_every=200 "
        "train.real_token_share=0 decode.judge=entailment decode.min_agreement=0.01",
    ),
    "mcwgan": (
        "mcwgan:tiny",
        f"{WORDS} model.embedding_width=16 model.hidden=16 critic.blocks=1 critic.mlp_width=8 "
        "train.likelihood_steps=300 train.steps=30 train.batch_size=8 train.log_every=1",
    ),
    "residual_lstm": (
        "residual_lstm:tiny",
        f"{WORDS} model.layers=1 model.embedding_width=16 model.hidden=24 train.steps=400",
    ),
}
LATER_RUNS = {
    "lora": (
        "lm:lora",
        "data.train=pairs.tsv data.max_tokens=48 model.pretrained=base model.lora_rank=4 "
        "decode.judge= optimizer.learning_rate=0.01 train.steps=400 train.batch_tokens=768 "
        "train.real_token_share=0 train.log_every=10 train.eval_every=1000 train.keep_best=none "
        "train.sample_sentences=0",
    ),
    "gan": (
        "mcwgan:tiny",
        f"{RUNS['mcwgan'][1]} generator_optimizer.name=muon "
        "model.attention_width=16 critic.reencode=True critic.shuffled_share=0.25 "
        "train.sample_sentences=0",
    ),
}
STOPS = {"mcwgan": "step 303/", "gan": "step 303/", "lora": "step 250/"}
EXPORTS = {"merged": "--dtype=bfloat16", "adapter": "--adapter-only", "hf": "--format=huggingface"}
GREEDY = "--raw", "--n=1", "--temperature=0"
JOBS = {
    "generate": "generate --model=lm --input=lines.txt --output=half.jsonl --format=jsonl --n=1 "
    "--raw --temperature=0 --batch-size=1",
    "augment": "augment table.csv --model=lm --output=half.csv --n=1 --raw --temperature=0 "
    "--batch-size=1",
}


def start(*flags):
    path = os.pathsep.join([str(CHECKOUT), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", "pg_jax", *flags], env=environment, **pipes)


def run(*flags):
    process = start(*flags)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output, errors


def write_inputs():
    def write(name, header, rows, delimiter="\t"):
        Path(name).write_text("".join(delimiter.join(row) + "\n" for row in [header, *rows]))

    header = ["source", "target", "source_lang", "target_lang"]
    write("translations.tsv", header, (example[:4] for example in toy.translations(900)))
    labelled = [(e.source, e.target, e.label) for e in toy.pairs(700)]
    write("labelled.tsv", ["source", "target", "label"], labelled)
    lines = [example.source for example in toy.pairs(400, seed=1)]
    Path("lines.txt").write_text("".join(f"{line}\n" for line in lines))
    write("table.csv", ["text", "id"], ((line, str(i)) for i, line in enumerate(lines)), ",")


def write_judge(folder):
    """A RoBERTa with random weights."""
    from tests.paraphrasing.test_judge import ROBERTA

    layer = "roberta.encoder.layer.0"
    outputs = [f"{layer}.attention.output", f"{layer}.output"]
    dense = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
    dense += [f"{part}.dense" for part in (f"{layer}.intermediate", "classifier", *outputs)]
    shapes = dict.fromkeys(dense, (8, 8)) | {"classifier.out_proj": (2, 8)}
    shapes |= {f"{part}.LayerNorm": (8,) for part in ["roberta.embeddings", *outputs]}
    for name, rows in {"word": 300, "position": 130, "token_type": 1}.items():
        shapes[f"roberta.embeddings.{name}_embeddings"] = (rows, 8)
    rng = np.random.default_rng(0)
    weights = {f"{k}.weight": rng.standard_normal(s, np.float32) / 2 for k, s in shapes.items()}
    weights |= {f"{k}.bias": np.zeros(s[0], np.float32) for k, s in shapes.items()}
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(ROBERTA))
    write_byte_tokenizer(folder)


def inspect(name):
    return json.loads(run("inspect", name, "--format=json")[0])


def train(name):
    config, overrides = (RUNS | LATER_RUNS)[name]
    flags = [f"--config.{override}" for override in f"{COMMON} {overrides}".split()]
    command = ["train", f"--config={config}", f"--workdir={name}", *flags]
    facts = {"command": command}
    if name not in STOPS:
        run(*command)
    else:
        process = start(*command)
        next(line for line in process.stderr if STOPS[name] in line)
        process.send_signal(signal.SIGTERM)
        process.communicate()
        assert process.returncode == 75
        shutil.copytree(name, "resumed")
        facts["log_when_resumed"] = run(*command[:2], "--workdir=resumed", *flags)[1].splitlines()
        shutil.rmtree("resumed")
    facts["inspect"] = inspect(name)
    return facts


def generated(model, *flags):
    output = run("generate", f"--model={model}", "--format=jsonl", *flags, *TEXTS)[0]
    return {"model": model, "flags": flags, "records": list(map(json.loads, output.splitlines()))}


def kill_midway(command, after=1):
    """Returns what an unbroken job writes."""
    output = Path(next(flag for flag in command if flag.startswith("--output=")).split("=")[1])
    progress = Path(f"{output}.progress")
    run(*command)
    whole = output.read_text()
    output.unlink(), progress.unlink()
    process = start(*command)
    while not progress.exists() or json.loads(progress.read_text())["inputs"] < after:
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert not json.loads(progress.read_text())["finished"]
    return {"command": command, "output": str(output), "whole": whole}


def rate():
    lines = Path("lines.txt").read_text().splitlines(keepends=True)
    for name, start in {"inputs.txt": 0, "a.txt": 8, "b.txt": 16}.items():
        Path(name).write_text("".join(lines[start : start + 8]))
    systems = ["--hypothesis=a.txt", "--hypothesis=b.txt"]
    run("ratings", "export", "--source=inputs.txt", *systems, "--output=ratings", "--raters=2")
    rng = np.random.default_rng(0)
    for sheet in sorted(Path("ratings/sheets").glob("*.csv")):
        header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines())
        with sheet.open("w", encoding="utf-8-sig", newline="") as file:
            made_up = ([*row[:3], *rng.integers(1, 6, 2).tolist()] for row in rows)
            csv.writer(file).writerows([header, *made_up])
    return json.loads(run("ratings", "report", "ratings", "--format=json")[0])


def without_this_machine(text):
    """Whole paths stay whole, as if the user's folder were /stored."""
    return text.replace(str(FOLDER), "/stored")


def rewrite_without_this_machine(*files):
    for file in files:
        file.write_text(without_this_machine(file.read_text()))


def make_509a4a2():
    write_judge(Path("entailment"))
    answers = {"runs": {name: train(name) for name in RUNS}}
    shutil.rmtree("entailment")  # The run has its own copy.
    answers["generated"] = [
        *(generated(model, *GREEDY) for model in ("lm", "lm/best", "mcwgan", "residual_lstm")),
        generated("lm", *GREEDY, "--to=es"),
        generated("lm", "--n=2", "--beams=4"),
    ]
    answers["jobs"] = {name: kill_midway(command.split()) for name, command in JOBS.items()}
    answers["ratings"] = rate()
    return answers


def make_71acdda():
    from tests.saved.bases import write_llama

    Path("translations.tsv").unlink()
    pairs = "".join(f"{e.source}\t{e.target}\n" for e in toy.pairs(500) if e.label == "1")
    Path("pairs.tsv").write_text(f"source\ttarget\n{pairs}")
    file = write_llama(Path("base"), wider=3, layers=2) / "model.safetensors"
    # With larger logits it learns words, and rounding cannot change which token is likeliest.
    save_file(load_file(file) | {"model.norm.weight": np.full(24, 2, np.float32)}, file)
    answers = {"runs": {name: train(name) for name in LATER_RUNS}}
    for name, flag in EXPORTS.items():
        run("export", "--model=lora", f"--output={name}", flag)
    answers["exports"] = {name: inspect(name) for name in ("merged", "adapter")}
    answers["generated"] = [generated(m, *GREEDY) for m in ("lora", "gan", "merged", "adapter")]
    # A job notes the digest of its model's record.
    rewrite_without_this_machine(Path("merged/model.json"), Path("gan/run.json"))
    for name, count in {"lines.txt": 96, "table.csv": 97}.items():
        Path(name).write_text("".join(Path(name).read_text().splitlines(keepends=True)[:count]))
    answers["jobs"] = {
        name: kill_midway(JOBS[name].replace("--model=lm", f"--model={model}").split(), 24)
        for name, model in {"generate": "merged", "augment": "gan"}.items()
    }
    for name in LATER_RUNS:  # Curves are large, and hold the base's path under a checksum.
        shutil.rmtree(f"{name}/events")
    Path("labelled.tsv").unlink()  # The store has it.
    rewrite_without_this_machine(*Path().rglob("*.json"), *Path().rglob("*.md"))
    return answers


FOLDER.mkdir()
os.chdir(FOLDER)
write_inputs()
answers = {"509a4a2": make_509a4a2, "71acdda": make_71acdda}[FOLDER.name]()
text = json.dumps(answers, indent=1, ensure_ascii=False)
Path("answers.json").write_text(without_this_machine(text) + "\n")
for marker in Path().rglob("commit_success.txt"):  # Orbax writes the whole path there, unread.
    marker.write_text(marker.read_text().replace(f"{FOLDER}/", ""))
for file in Path().rglob("*"):
    assert file.is_dir() or bytes(FOLDER) not in file.read_bytes(), file
