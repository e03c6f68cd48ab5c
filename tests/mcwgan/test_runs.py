import numpy as np
import pytest

from pg_jax import Paraphraser, UserError, config
from pg_jax.data import readers
from pg_jax.saved.description import describe
from pg_jax.saved.workdir import Workdir
from pg_jax.train import train_run
from studies.adversarial.classes import critic_area
from tests.helpers import read_events, run_pg_jax, train_fully
from tests.lm.test_lm_learns import meaning


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """mcwgan:tiny, trained as shipped."""
    workdir = tmp_path_factory.mktemp("gan")
    train_fully("mcwgan:tiny", workdir)
    return workdir


@pytest.mark.slow
def test_tiny_paraphrases_held_out_sentences_and_z_matters(run):
    inputs = sorted({e.source for e in readers.read(str(run / "data/validation.tsv"))})
    outputs = Paraphraser.load(run).paraphrase(inputs, n=5, raw=True)
    pairs = zip(inputs, outputs, strict=True)
    assert (
        np.mean([meaning(o, "en") == meaning(text, "en") for text, out in pairs for o in out])
        > 0.85
    )
    assert np.mean([len(set(drawn)) for drawn in outputs]) >= 2


@pytest.mark.slow
def test_tinys_critic_separates_the_classes(run):
    assert critic_area(run) > 0.7  # Chance gives 0.5, give or take 0.03.


@pytest.mark.slow
def test_a_trained_reencoding_critic_marks_down_shuffled_words_but_not_the_reference(tmp_path):
    """It learns word order from the generator's mistakes, so the generator must still make some."""
    keys = {"train.likelihood_steps": 150, "critic.warmup_steps": 99, "train.steps": 100}
    keys |= {"critic.reencode": True, "train.eval_sentences": 0, "train.sample_sentences": 0}
    train_run(config.load("mcwgan:tiny", {k: str(v) for k, v in keys.items()}), str(tmp_path))
    events = read_events(tmp_path)
    reference, shuffled = (
        events[f"validation/gap/{name}"][250] for name in ("reference", "shuffled")
    )
    assert abs(reference) < 1e-3 and shuffled > 1


@pytest.mark.slow
def test_tensorboard_shows_the_game(run):
    events = read_events(run)
    names = "wasserstein/positive wasserstein/negative penalty critic_input_gradient_norm"
    names += " hinge_active reconstruction_loss weight_norm/critic update_norm/generator"
    last = describe(str(run))["step"]
    assert all(np.isfinite(events[f"train/{name}"][last]) for name in names.split())
    assert (
        events["validation/distinct_outputs"][last] >= 2 and b"Draw 3" in events["samples/en"][last]
    )


@pytest.mark.slow
def test_1_and_8_devices_agree_hinge_included(tmp_path):
    """Alpha is near a new critic's gap, so the hinge differs from device to device."""
    (tmp_path / "v.txt").write_text("doctor 1 2 3\n")
    settings = "likelihood_steps=2 steps=6 log_every=1 precision=float32 sharding=fully_sharded"
    settings += " eval_sentences=0 sample_sentences=0"
    flags = [f"--config.train.{setting}" for setting in settings.split()]
    flags += [
        "--config=mcwgan:tiny",
        "--config.loss.alpha=0.16",
        f"--config.model.vectors={tmp_path}/v.txt",
    ]
    for devices in (1, 8):
        done = run_pg_jax("train", *flags, f"--workdir={tmp_path}/{devices}", devices=devices)
        assert done.returncode == 0 and f"on {devices} x cpu" in done.stderr, done.stderr
    one, eight = read_events(tmp_path / "1"), read_events(tmp_path / "8")
    assert set(one["train/hinge_active"].values()) == {0, 1}
    for tag in one:
        if tag.startswith("train/"):
            first = min(one[tag])  # Adam magnifies rounding from there on.
            assert eight[tag][first] == pytest.approx(one[tag][first], rel=2e-4, abs=2e-4), tag
            assert eight[tag] == pytest.approx(one[tag], rel=5e-3, abs=5e-3), tag
    doctor = Workdir(tmp_path / "8").tokenizer().word_ids["doctor"]
    embedding = Paraphraser.load(tmp_path / "8").params["generator"]["embedding"]
    np.testing.assert_allclose(embedding[doctor, :3], [1, 2, 3], atol=0.05)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"critic.labels": "1"}, "two or more labels"),
        ({"train.batch_size": "30"}, "such as 24 or 32"),
        ({"critic.steps": "5", "train.steps": "4"}, "never move"),
        ({"train.likelihood_steps": "0", "train.steps": "0"}, "both 0"),
        ({"data.monolingual": "a.txt"}, "pairs only"),
        ({"data.max_tokens": "3"}, "at least 4"),
        ({"tokenizer.kind": "subwords", "model.vectors": "v.txt"}, "kind=words"),
        ({"data.train": "toy:translations"}, "learns one language"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        train_run(config.load("mcwgan:tiny", overrides), str(tmp_path))
