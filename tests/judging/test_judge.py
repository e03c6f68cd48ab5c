import json
import shutil
import subprocess

import numpy as np
import pytest
from etils import epath
from safetensors.numpy import load_file, save_file

from pg_jax import Paraphraser, UserError, config, methods
from pg_jax.judge import confidence
from pg_jax.judge.encoder import embed
from pg_jax.judge.judge import MULTILINGUAL, Judge
from pg_jax.pretrained import hub
from pg_jax.saved.model import export, open_model
from pg_jax.saved.workdir import Workdir
from pg_jax.train import train_run
from tests.helpers import ROOT, write_byte_tokenizer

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


def load(name):
    return Judge(str(name))


@pytest.mark.slow
def test_the_chances_equal_those_of_transformers():
    name = config.load("lm:quickstart").decode.judge
    pairs = [
        ("The lift is broken.", "The lift is out of order."),
        ("Ann paid Bo $5 at the café.", "Bo paid Ann $5 at the café."),
        ("A brown dog runs.", "A dog is running."),
    ]
    subprocess.run([ROOT / "benchmarks/peers/install.sh"], check=True)
    peer = [ROOT / ".venv-peers/bin/python", ROOT / "benchmarks/peers/entailment.py", name]
    both_ways = json.dumps([side for pair in pairs for side in (pair, pair[::-1])])
    theirs = json.loads(subprocess.check_output(peer, input=both_ways, text=True))
    ours = load(name).agreement(pairs, 4)
    np.testing.assert_allclose(ours, np.reshape(theirs, (-1, 2)).min(axis=1), atol=1e-4)
    assert ours[0] > 0.5 > ours[2]


def test_agreement_is_mutual_and_none_is_given_to_text_that_was_not_read_whole(folder):
    pairs = [("one", "two"), ("two", "one"), ("one", "three"), ("one", "long " * 30)]
    there, back, other, too_long = load(folder).agreement(pairs, 4)
    assert 0 < there == back != other and too_long == 0
    assert load(folder).agreement([], 4) == []


def test_confidence_is_the_agreement_until_weights_are_fitted_for_that_judge(folder, monkeypatch):
    fit = confidence.Fit(1.0, {"entailment_lesser": 2.0})
    monkeypatch.setattr(confidence, "shipped", lambda: {"fitted": fit})
    pairs = [("one", "two"), ("one", "long " * 30)]
    (agreement, unfitted), _ = load(folder).verdicts(pairs, 4)
    judge, odds = Judge(str(folder), copy_of="fitted"), np.e * (agreement / (1 - agreement)) ** 2
    assert judge.verdicts(pairs, 4) == [(agreement, pytest.approx(odds / (1 + odds))), (0, 0)]
    assert judge.verdicts(pairs, 4, language="de")[0].confidence == unfitted == agreement
    fits = {confidence.with_pivots("it"): confidence.Fit(0.0, {"meaning_gain": np.log(3)})}
    monkeypatch.setattr(confidence, "shipped", lambda: fits)
    judge, of_pivots = Judge(str(folder), copy_of="it"), [{"meaning_gain": 1.0}] * 2
    found = judge.verdicts(pairs, 4, language="de", of_pivots=of_pivots)
    assert found == [(agreement, pytest.approx(0.75)), (0, 0)]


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
    model = Paraphraser.load(copy)  # Translations and raw samples need no judge.
    assert model.paraphrase([TEXT], n=1, to="fr")[0] and model.paraphrase([TEXT], raw=True)[0]
    monkeypatch.chdir(folder.parent)
    train_run(strict, str(copy))  # Nor does training, once the judge has been checked.


def test_the_judge_rejects_and_ranks(tiny_run):
    class LikesFathers:
        def verdicts(self, pairs, batch_size, least, language, of_pivots):
            found = [0.9999 if "father" in o else 0.91 if "dad" in o else 0.89 for _, o in pairs]
            return [(chance, chance) for chance in found]

    workdir = Workdir(tiny_run)
    settings, tokenizer = workdir.config(), workdir.tokenizer()
    method, params = methods.build(settings, tokenizer), Paraphraser.load(tiny_run).params
    model = Paraphraser(settings, tokenizer, method, params, LikesFathers)
    (result,) = model.generate([TEXT], n=30)
    subjects = ["father" if "father" in p.text else "dad" for p in result.paraphrases]
    assert subjects == sorted(subjects, reverse=True) and set(subjects) == {"father", "dad"}
    assert all("father" in p.text or "dad" in p.text for p in result.paraphrases)


def test_min_confidence_takes_the_place_of_the_models_threshold(tiny_run):
    class DoubtsDads:
        def verdicts(self, pairs, batch_size, least, language, of_pivots):
            return [(0.95, 0.4) if "dad" in output else (0.5, 0.7) for _, output in pairs]

    def confidences(text=TEXT, **options):
        # Beams can all share one subject, and which it is depends on the processor.
        (result,) = model.generate([text], n=30, **options)
        return {paraphrase.confidence for paraphrase in result.paraphrases}

    workdir = Workdir(tiny_run)
    settings = config.replace(workdir.config(), {"decode.judge": MULTILINGUAL})
    method, params = methods.build(settings, workdir.tokenizer()), Paraphraser.load(tiny_run).params
    model = Paraphraser(settings, workdir.tokenizer(), method, params, DoubtsDads)
    assert confidences() == {0.4} and confidences(min_confidence=0.6) == {0.7}
    assert confidences(min_confidence=0.3) == confidences(skip_checks=["meaning"]) == {0.4, 0.7}
    assert max(confidences(f"{TEXT} {TEXT}", min_confidence=0.6)) == pytest.approx(0.49)
    assert confidences(raw=True) == {None}

    settings = config.replace(settings, {"decode.min_confidence": 0.6})
    model = Paraphraser(settings, workdir.tokenizer(), method, model.params, DoubtsDads)
    assert confidences() == {0.7} and confidences(raw=True) == {None}
    assert confidences(min_confidence=0) == confidences(skip_checks=["meaning"]) == {0.4, 0.7}
