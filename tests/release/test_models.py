"""Exporting, training further and changing later stages, on the release's trained runs."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from pg_jax import Paraphraser, config, methods
from pg_jax.data import toy
from pg_jax.parallel import sharding
from pg_jax.saved import checkpoints
from pg_jax.saved.description import describe
from pg_jax.saved.model import SavedModel, export
from pg_jax.saved.workdir import Workdir
from pg_jax.training import first_state, settling
from tests.helpers import randomised

TEXT = "My dad buys a boat again."


def flags(settings):
    return [f"--config.{setting}" for setting in settings.split()]


def weights(model):
    return checkpoints.by_name(Paraphraser.load(model).params)


@pytest.mark.parametrize("case", [1, 2, 3, 5])
def test_an_export_gives_the_outputs_of_its_run_with_no_run_around_it(answers, succeed, case):
    model, options, _ = answers["generated"][case].values()
    asked = "--format=jsonl", *options, TEXT
    of_the_run = succeed("generate", f"--model={model}", *asked).out
    succeed("export", f"--model={model}", "--output=out", *["--include-judge"] * ("lm" in model))
    for folder in ("lm", "mcwgan", "residual_lstm", "store"):
        shutil.rmtree(folder)
    Path("out").rename("moved")
    assert succeed("generate", "--model=moved", *asked).out == of_the_run
    assert json.loads(of_the_run)["paraphrases"]


def test_a_bfloat16_export_is_half_the_size_and_opens_rounded_in_float32(answers, succeed):
    for dtype in ("float32", "bfloat16"):
        succeed("export", "--model=residual_lstm", f"--output={dtype}", f"--dtype={dtype}")
    whole, half = (Path(f"{t}/weights.safetensors").stat().st_size for t in ("float32", "bfloat16"))
    assert half / whole == pytest.approx(0.5, abs=0.02)
    assert [describe(name)["format_version"] for name in ("float32", "bfloat16")] == [1, 2]
    rounded = weights("bfloat16")
    for name, array in weights("float32").items():
        assert rounded[name].dtype == np.float32
        np.testing.assert_allclose(rounded[name], array, rtol=2**-8)


def test_an_export_holds_plain_safetensors_and_serves_every_command(answers, succeed, refusal):
    succeed("export", "--model=residual_lstm", "--output=out")
    names = sorted(file.name for file in Path("out").iterdir())
    assert names == ["model.json", "tokenizer.model", "weights.safetensors"]
    stored, facts = load_file("out/weights.safetensors"), describe("out")
    size = sum(array.size for array in stored.values())
    assert size == facts["parameters"] == answers["runs"]["residual_lstm"]["inspect"]["parameters"]
    assert "out exists" in refusal("export", "--model=lm", "--output=out")
    assert "no judge" in refusal("export", "--model=out", "--output=b", "--include-judge")
    log = succeed("evaluate", "--model=out", "--data=inputs.txt", "--n=1", "--temperature=0").err
    assert "cannot be sought" in log
    Path("rows.csv").write_text(f"text\n{TEXT}\n")
    greedy = "--raw", "--n=1", "--temperature=0"
    assert len(succeed("augment", "rows.csv", "--model=out", *greedy).out.splitlines()) == 3


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("out/weights.safetensors", lambda b: b[:-1] + bytes([b[-1] ^ 1]), "its checksum"),
        ("out/weights.safetensors", lambda b: b[:-9], "weights.safetensors cannot be read"),
        ("out/weights.safetensors", None, "weights.safetensors cannot be read"),
        ("out/tokenizer.model", lambda b: b.replace(b"dad", b"cat"), "tokenizer.model is damaged"),
        ("out/model.json", lambda b: b[:50], "model.json is damaged"),
        ("out/model.json", lambda b: b.replace(b'version": 1', b'version": 9'), "Upgrade pg-jax"),
        ("lm/tokenizer.model", lambda b: b[:300], "tokenizer.model is damaged"),
        ("lm/tokenizer.model", lambda b: b"", "tokenizer.model is damaged"),
        ("lm/tokenizer.model", None, "tokenizer.model is missing"),
        ("mcwgan/tokenizer.model", lambda b: b[:300], "tokenizer.model is damaged"),
    ],
)
def test_a_damaged_or_missing_file_is_named(answers, succeed, refusal, file, damage, message):
    succeed("export", "--model=residual_lstm", "--output=out")
    file, model = Path(file), Path(file).parent.name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert message in refusal("generate", f"--model={model}", TEXT)
    assert message in refusal("inspect", model)
    if model in answers["runs"]:
        assert message in refusal(*answers["runs"][model]["command"])


def test_a_model_trains_further_on_new_data_and_its_own_checkpoint_then_wins(answers, succeed):
    pairs = [e for e in toy.translations(300, seed=5) if {*e[2:4]} == {"en", "es"}]
    Path("new.tsv").write_text("en\tes\n" + "".join(f"{e.source}\t{e.target}\n" for e in pairs))
    succeed("export", "--model=lm", "--output=out")
    before, new = weights("out"), "data.train=new.tsv train.init_from=out decode.judge="
    slowly = "optimizer.learning_rate=1e-4 optimizer.warmup_steps=0 optimizer.weight_decay=0"
    command = [*answers["runs"]["lm"]["command"], "--workdir=tuned", *flags(f"{new} {slowly}")]
    succeed(*command, "--config.train.steps=1")
    # The first step of a new Adam moves a weight by the rate, or not at all.
    moved = [np.abs(array - before[name]).max() for name, array in weights("tuned").items()]
    np.testing.assert_allclose(moved, 1e-4, rtol=0.01)
    assert Path("tuned/tokenizer.model").read_bytes() == Path("lm/tokenizer.model").read_bytes()
    assert describe("tuned")["examples"]["train"] <= 2 * len(pairs)

    shutil.rmtree("out"), shutil.rmtree("tuned/data")
    log = succeed(*command, "--config.train.steps=2", "--config.train.init_from=mcwgan").err
    assert (
        "Resuming from step 1" in log and describe("tuned")["config"]["train"]["init_from"] == "out"
    )


@pytest.mark.parametrize(
    "name", ["lm", "mcwgan", "nmt", "residual_lstm", "vae_svg", "adversarial_nmt"]
)
def test_every_method_starts_from_a_models_weights_with_a_new_optimiser(answers, name):
    tokenizer = Workdir("lm" if name in ("lm", "nmt") else "mcwgan").tokenizer()
    theirs = config.load(f"{name}:tiny")
    method = methods.build(theirs, tokenizer)
    params = randomised(
        jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), method.state_shapes.params)
    )
    named = checkpoints.by_name(params).items
    export(
        SavedModel(Workdir("in").root, theirs, tokenizer, named, "", ""),
        Workdir("out").root,
        include_judge=False,
    )

    ours = settling.settle(config.replace(theirs, {"train.init_from": "out"}), Workdir("new"))
    placed = sharding.state_shardings(method.state_shapes, sharding.local_mesh())
    state = first_state.completed(None, ours, method, placed)
    jax.tree.map(np.testing.assert_array_equal, state.params, params)
    moments = [a for key, a in checkpoints.by_name(state.optimizer).items() if "/mu/" in key]
    assert state.step == 0 and moments and not any(np.any(array) for array in moments)


@pytest.mark.parametrize(
    ("run", "settings", "messages"),
    [
        (
            "lm",
            "model.width=64 model.layers=3",
            ["model.width=32, not 64", "model.layers=1, not 3"],
        ),
        ("lm", "train.init_from=mcwgan", ["config.method='mcwgan', not 'lm'"]),
        ("mcwgan", "critic.growth=3 data.max_tokens=9", ["critic.growth=8", "max_tokens=12"]),
        ("lm", "data.languages=en,zh", ["has zh, but the model"]),
        ("lm", "train.init_from=nowhere", ["nowhere is not a work directory"]),
        ("lm", "train.init_from= decode.via=xx", ["config.decode.via is 'xx'"]),
        ("lm", "train.init_from= decode.via=ru data.languages=en,es", ["one of en, es"]),
        ("lm", "train.init_from= train.keep_best=ibleu", ["config.train.eval_sentences"]),
        ("mcwgan", "train.init_from= model.vectors=none.txt", ["there is no file none.txt"]),
    ],
)
def test_what_the_config_decides_is_refused_before_any_data_is_read(
    answers, refusal, run, settings, messages
):
    own = flags(f"train.init_from={run} decode.judge= data.store= {settings}")
    log = refusal(*answers["runs"][run]["command"], "--workdir=new", *own)
    assert [message for message in messages if message not in log] == []
    assert "Reading" not in log and not Path("new").exists()


def test_data_in_a_language_that_the_model_lacks_is_refused(answers, refusal):
    Path("new.tsv").write_text("en\tit\nThe dog runs.\tIl cane corre.\n")
    own = flags("train.init_from=lm decode.judge= data.train=new.tsv")
    log = refusal(*answers["runs"]["lm"]["command"], "--workdir=new", *own)
    assert "has it, but the model of config.train.init_from knows only de, en, es, fr" in log


@pytest.mark.slow
def test_a_later_stages_keys_change_until_it_starts_as_if_they_had_always_been_so(
    answers, succeed, refusal
):
    command = [
        *answers["runs"]["mcwgan"]["command"],
        *flags("train.likelihood_steps=2 optimizer.name=adamw"),
    ]
    later = flags("critic.steps=2 critic.mlp_width=5 critic_optimizer.b1=0.1 train.steps=2")
    succeed(*command, "--workdir=branch", "--config.train.steps=0")
    shutil.copytree("branch", "cut")
    assert "Resuming from step 2" in succeed(*command, "--workdir=branch", *later).err
    succeed(*command, "--workdir=whole", *later)
    assert describe("branch")["state_sha256"] == describe("whole")["state_sha256"]

    # A kill can leave the new config beside the old checkpoint.
    shutil.copy("branch/run.json", "cut/run.json")
    assert succeed("generate", "--model=cut", "--raw", "--n=1", "--temperature=0", TEXT).out
    succeed(*command, "--workdir=cut", *later)
    assert describe("cut")["state_sha256"] == describe("whole")["state_sha256"]

    changes = "critic.steps=1 critic.growth=4 seed=1 model.hidden=8 gumbel.temperature=2"
    log = refusal(*command, "--workdir=branch", *later, *flags(changes))
    assert [c for c in changes.split() if f"config.{c.partition('=')[0]}=" not in log] == []


def test_a_remembered_digest_is_the_stored_states_and_hides_no_damage(answers, succeed, refusal):
    succeed(*answers["runs"]["residual_lstm"]["command"], "--config.train.steps=402")
    known = Path("residual_lstm/state_sha256.json")
    (remembered,) = json.loads(known.read_text()).values()
    known.write_text(known.read_text().replace(remembered, "remembered"))
    assert describe("residual_lstm")["state_sha256"] == "remembered"
    files = list(Path("residual_lstm/checkpoints/402/params").rglob("d/*"))
    largest = max(files, key=lambda file: file.stat().st_size)
    content = largest.read_bytes()
    largest.write_bytes(content)
    assert describe("residual_lstm")["state_sha256"] == remembered
    largest.write_bytes(content[: len(content) // 2])
    assert "402 cannot be read" in refusal("inspect", "residual_lstm")


def test_weights_that_do_not_fit_their_config_are_refused(answers, refusal):
    record = Path("lm/run.json")
    record.write_text(record.read_text().replace('"inner_width": 48', '"inner_width": 40'))
    for command in (["generate", TEXT], ["export", "--output=out"]):
        assert "mlp/down/kernel does not fit its config" in refusal(*command, "--model=lm")


def test_an_export_replaces_no_file(answers, succeed, refusal):
    Path("out").mkdir()
    Path("out/weights.safetensors").write_text("mine")
    assert "out exists" in refusal("export", "--model=lm", "--output=out")
    assert Path("out/weights.safetensors").read_text() == "mine"
    Path("out/weights.safetensors").unlink()
    succeed("export", "--model=lm", "--output=out", "--include-judge")
    assert describe("out")["judge"].endswith("out/judge")
    record = json.loads(Path("out/model.json").read_text())
    record["config"]["decode"]["judge"] = "another"
    Path("out/model.json").write_text(json.dumps(record))
    assert describe("out")["judge"] == "another"


def test_best_weights_need_no_checkpoint_but_do_not_outlive_a_fresh_start(answers, succeed):
    assert describe("lm/best") == describe("lm")
    shutil.rmtree("lm/checkpoints")
    assert weights("lm/best")
    succeed(*answers["runs"]["lm"]["command"], *flags("train.steps=1 train.keep_best=none"))
    assert not Path("lm/best").exists() and list(Path("lm").glob("earlier-best-*/3"))
    assert succeed("generate", "--model=lm", TEXT).out  # Its copy of the judge still serves.
