import json
import shutil
import subprocess

import numpy as np
import pytest
from etils import epath
from safetensors.numpy import load_file, save_file

from pg_jax import Paraphraser, UserError, config, methods
from pg_jax.judge.encoder import embed
from pg_jax.judge.judge import Judge, chance
from pg_jax.pretrained import hub
from pg_jax.saved.model import export, open_model
from pg_jax.saved.workdir import Workdir
from pg_jax.train import train_run
from tests.helpers import ROOT, write_byte_tokenizer
from tests.judges import FakeJudge

TEXT = "My dad buys a boat again."
ROBERTA = {
    "model_type": "roberta",
    "hidden_act": "gelu",
    "vocab_size": 300,
    "max_position_embeddings": 130,
    "num_hidden_layers": 1,
    "hidden_size": 8,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "layer_norm_eps": 1e-5,
    "id2label": {"0": "CONTRADICTION", "1": "ENTAILMENT"},
    "bos_token_id": 257,
    "eos_token_id": 256,
}


@pytest.fixture
def folder(tmp_path):
    """A made-up RoBERTa whose tokens are single bytes."""
    layer = "roberta.encoder.layer.0"
    dense = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
    dense += [f"{part}.dense" for part in (f"{layer}.intermediate", "classifier")]
    outputs = [f"{layer}.attention.output", f"{layer}.output"]
    shapes = dict.fromkeys(dense + [f"{part}.dense" for part in outputs], (8, 8))
    shapes |= {f"{part}.LayerNorm": (8,) for part in ["roberta.embeddings", *outputs]}
    shapes |= {"classifier.out_proj": (2, 8)}
    for name, rows in {"word": 300, "position": 130, "token_type": 1}.items():
        shapes[f"roberta.embeddings.{name}_embeddings"] = (rows, 8)
    rng, folder = np.random.default_rng(0), tmp_path / "roberta"
    weights = {f"{k}.weight": rng.standard_normal(s, np.float32) / 2 for k, s in shapes.items()}
    weights |= {f"{k}.bias": np.zeros(s[0], np.float32) for k, s in shapes.items()}
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(ROBERTA))
    write_byte_tokenizer(folder)
    return folder


def agreement(name, pairs):
    return chance(Judge(str(name)).log_odds(pairs, 4)).tolist()


@pytest.mark.slow
def test_the_chances_equal_those_of_transformers():
    name = "cross-encoder/nli-MiniLM2-L6-H768"
    pairs = [
        ("The lift is broken.", "The lift is out of order."),
        ("Ann paid Bo $5 at the café.", "Bo paid Ann $5 at the café."),
        ("A brown dog runs.", "A dog is running."),
    ]
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    peer = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers/entailment.py", name]
    both_ways = json.dumps([side for pair in pairs for side in (pair, pair[::-1])])
    theirs = json.loads(subprocess.check_output(peer, input=both_ways, text=True))
    ours = agreement(name, pairs)
    np.testing.assert_allclose(ours, np.reshape(theirs, (-1, 2)).min(axis=1), atol=1e-4)
    assert ours[0] > 0.5 > ours[2]


def test_agreement_is_mutual_and_none_is_given_to_text_that_was_not_read_whole(folder):
    pairs = [("one", "two"), ("two", "one"), ("one", "three"), ("one", "long " * 30)]
    there, back, other, too_long = agreement(folder, pairs)
    assert 0 < there == back != other and too_long == 0
    assert agreement(folder, []) == []


def test_an_encoders_norms_may_be_named_gamma_and_beta(folder, tmp_path):
    old = shutil.copytree(folder, tmp_path / "old")
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in load_file(folder / "model.safetensors").items()
    }
    save_file(weights, old / "model.safetensors")
    np.testing.assert_array_equal(embed(str(old), [TEXT])[0], embed(str(folder), [TEXT])[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "bert"}, "architecture 'bert'"),
        ({"id2label": {"0": "no", "1": "yes"}}, "lacks 'entailment'"),
        ({"intermediate_size": 16}, "has the shape"),
    ],
)
def test_another_kind_of_model_is_refused_before_any_work(folder, tmp_path, change, message):
    (folder / "config.json").write_text(json.dumps(ROBERTA | change))
    with pytest.raises(UserError, match=message):
        judged = config.load("lm:tiny", {"decode.judge": str(folder)})
        train_run(judged, str(tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_a_run_names_its_judge_and_an_export_holds_a_local_one(
    tiny_run, folder, tmp_path, monkeypatch
):
    def is_judged(path):
        (result,) = Paraphraser.load(path).generate([TEXT], n=1)
        return not result.paraphrases and "meaning" in result.note

    copy = shutil.copytree(tiny_run, tmp_path / "run")
    assert not is_judged(copy)
    monkeypatch.chdir(folder.parent)
    strict = config.load("lm:tiny", {"decode.judge": folder.name, "decode.min_agreement": "1"})
    train_run(strict, str(copy))
    monkeypatch.chdir(copy)
    assert is_judged(copy) and not (copy / "judge").exists()
    export(open_model(copy), epath.Path(tmp_path / "offline"), include_judge=False)
    assert str(folder.parent) not in (tmp_path / "offline/model.json").read_text()

    shutil.rmtree(folder)
    hub.find.cache_clear()
    assert is_judged(tmp_path / "offline")
    with pytest.raises(UserError, match="roberta is neither a folder nor"):
        is_judged(copy)
    model = Paraphraser.load(copy)  # A plain judge sees no translations, nor any raw samples.
    assert model.paraphrase([TEXT], n=1, to="fr")[0] and model.paraphrase([TEXT], raw=True)[0]
    monkeypatch.chdir(folder.parent)
    train_run(strict, str(copy))  # Nor does training, once the judge has been checked.


def judged_by(run, judge, keys=None, confidence=None):
    workdir = Workdir(run)
    settings = config.replace(workdir.config(), {"decode.judge": "fake"} | (keys or {}))
    method, params = methods.build(settings, workdir.tokenizer()), Paraphraser.load(run).params
    parts = settings, workdir.tokenizer(), method, params
    return Paraphraser(*parts, lambda: judge, confidence=confidence)


def confidences(model, text=TEXT, **options):
    # Beams can all share one subject, and which it is depends on the processor.
    (result,) = model.generate([text], n=30, **options)
    return {p.confidence and round(p.confidence, 4) for p in result.paraphrases}


def test_the_judge_rejects_and_ranks(tiny_run):
    judge = FakeJudge(lambda o: 0.9999 if "father" in o else 0.51 if "dad" in o else 0.49)
    (result,) = judged_by(tiny_run, judge).generate([TEXT], n=30)
    subjects = ["father" if "father" in p.text else "dad" for p in result.paraphrases]
    assert subjects == sorted(subjects, reverse=True) and set(subjects) == {"father", "dad"}
    assert all("father" in p.text or "dad" in p.text for p in result.paraphrases)


def test_the_threshold_is_the_callers_or_else_the_models_or_else_the_judges(tiny_run):
    judge = FakeJudge(lambda output: 0.4 if "dad" in output else 0.7)
    model = judged_by(tiny_run, judge)
    assert confidences(model) == {0.7} and confidences(model, raw=True) == {None}
    both = confidences(model, min_confidence=0.3)
    assert both == confidences(model, skip_checks=["meaning"]) == {0.4, 0.7}
    assert max(confidences(model, f"{TEXT} {TEXT}")) == 0.49

    judge.min_confidence = 0.3
    assert confidences(model) == both
    model = judged_by(tiny_run, judge, {"decode.min_confidence": 0.6})
    assert confidences(model) == {0.7} and confidences(model, min_confidence=0) == both

    # A model that was saved with a plain judge and a low threshold still needs its agreement.
    judge.is_tuned = False
    assert not confidences(model)
    judge.reads = lambda language: False
    assert confidences(model) == {None}
    with pytest.raises(UserError, match="a judge that reads en"):
        confidences(model, min_confidence=0.5)


def test_a_language_can_have_its_own_threshold(tiny_run):
    keys = {"decode.min_confidence": 0.6, "decode.min_confidence_by_language": "eng=0.8, fr=0.1"}
    model = judged_by(tiny_run, FakeJudge(lambda _: 0.7), keys)
    assert not confidences(model) and confidences(model, min_confidence=0.6) == {0.7}
    spanish = model.paraphrase([TEXT], n=1, to="es")[0][0]
    assert confidences(model, spanish, lang="es") == {0.7}
    with pytest.raises(UserError, match=r"as in en=0\.85"):
        methods.validate(config.load("lm:tiny", {"decode.min_confidence_by_language": "en=85"}))
    with pytest.raises(UserError, match=r"min_confidence_by_language.*qq"):
        confidences(judged_by(tiny_run, None, {"decode.min_confidence_by_language": "qq=0.5"}))


def test_a_translation_gets_the_judges_own_confidence_and_threshold(tiny_run):
    judge, fit = FakeJudge(lambda _: 0.7), {"intercept": -9.0, "judge_sha256": "fake"}
    keys = {"decode.min_confidence": 0.9, "decode.min_later_confidence": 0.9}
    model = judged_by(tiny_run, judge, keys, fit)
    assert confidences(model, to="es") == {0.7}
    assert len(model.paraphrase([TEXT], n=2, to="es", beams=4)[0]) == 2
    judge.chance_of = lambda _: 0.4
    assert not confidences(model, to="es")
    judge.reads = lambda language: language == "en"
    assert confidences(model, to="es") == {None}


def test_a_paragraph_is_translated_whole_or_not_at_all(tiny_run):
    judge, other = FakeJudge(lambda _: 0.9), "The kid wants a car."
    model = judged_by(tiny_run, judge)
    (passing,) = model.paraphrase([TEXT], to="es", beams=4)
    assert model.paraphrase([f"{TEXT} {other}"], to="es", beams=4)[0]
    judge.chance_of = lambda output: 0.9 if output in passing else 0.1
    (result,) = model.generate([f"{TEXT} {other}"], to="es", beams=4)
    assert not result.paraphrases and result.note.startswith("sentence 2 has no translation")


def test_a_models_own_weights_combine_the_judge_with_its_likelihoods(tiny_run):
    judge = FakeJudge(lambda _: 0.75)
    fit = {"intercept": 1.0, "judge": 2.0, "likelihoods": {"forward": 0.5}, "judge_sha256": "fake"}
    model = judged_by(tiny_run, judge, confidence=fit)
    (best,) = next(model.generate([TEXT], n=1, beams=4, min_confidence=0)).paraphrases
    raw = dict(next(model.generate([TEXT], n=8, beams=8, raw=True)).paraphrases)
    (tokens,) = Workdir(tiny_run).tokenizer().encode([best.text])
    odds = np.exp(1 + 0.5 * raw[best.text] * (len(tokens) + 1)) * 3**2
    assert best.confidence == pytest.approx(odds / (1 + odds), abs=1e-3)
    assert confidences(judged_by(tiny_run, judge, {"decode.pivots": 1}, fit)) == {0.75}
    judge.sha256 = "another"
    assert confidences(model) == {0.75}
