import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from etils import epath
from safetensors.numpy import load_file

from pg_jax import Paraphraser, UserError, cli, config, methods
from pg_jax.lm.model import LanguageModel
from pg_jax.parallel import sharding
from pg_jax.saved import quantized, stored_arrays
from pg_jax.saved.description import describe
from pg_jax.saved.huggingface import folder as huggingface
from pg_jax.saved.model import SavedModel, open_model
from pg_jax.saved.workdir import Workdir
from pg_jax.train import train_run
from pg_jax.training import first_state, settling
from tests.helpers import make_pairs, tiny_config, toy_tokenizer
from tests.saved.bases import write_llama

SETTINGS = {
    "data.train": "sample:paraphrases",
    "data.holdout": 0,
    "data.max_tokens": 32,
    "decode.judge": "",
    "model.lora_rank": 2,
    "optimizer.learning_rate": 0.01,
    "train.batch_tokens": 512,
    "train.real_token_share": 0,
    "train.steps": 4,
    "train.sample_sentences": 0,
    "train.checkpoint_every": 2,
    "train.keep_checkpoints": 2,
    "train.precision": "float32",
}
PAIRS = make_pairs([([5, 6, 7], 0, [8, 9], 0), ([10, 11], 0, [12, 13, 14], 0)] * 4, 8)


def train(workdir, base, changes=None):
    settings = SETTINGS | {"model.pretrained": base} | (changes or {})
    train_run(config.load("lm:lora", {k: str(v) for k, v in settings.items()}), str(workdir))
    return workdir


def export(model, output, *flags):
    return cli.main(["export", f"--model={model}", f"--output={output}", *flags])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lora")
    return train(folder / "run", write_llama(folder / "base")), folder / "base"


def restored(run):
    workdir = Workdir(run)
    ours, method = workdir.config(), methods.build(workdir.config(), workdir.tokenizer())
    placed = sharding.state_shardings(method.state_shapes, sharding.local_mesh())
    state = first_state.restore(workdir.checkpoints, method, placed, seed=0)
    return LanguageModel(ours, workdir.tokenizer()), first_state.completed(
        state, ours, method, placed
    )


def test_only_the_adapter_has_an_optimiser_state_and_a_place_in_checkpoints(trained):
    run, _ = trained
    names = [
        n for item in ("params", "rest") for n in stored_arrays.shapes(run / "checkpoints/4", item)
    ]
    assert sum("lora_" in name for name in names) == 3 * 2 * 7
    assert all("lora_" in name or name.endswith(("step", "count")) for name in names)
    frozen = jax.tree.leaves(restored(run)[1].params["frozen"])
    assert {str(array.dtype) for array in frozen if array.ndim == 2} == {"bfloat16"}


def test_the_merged_model_has_the_adapters_loss_and_gradient(trained):
    lm, state = restored(trained[0])
    merged = Paraphraser.load(trained[0])
    plain = LanguageModel(open_model(trained[0]).merged().config, lm.tokenizer)
    row = lm.layout.rows(PAIRS, 64)
    (loss, by_adapter), (expected, by_weights) = (
        jax.jit(jax.value_and_grad(lambda p, m=model, rest=rest: m.loss(p | rest, row)[0]))(own)
        for model, own, rest in [
            (lm, {"adapter": state.params["adapter"]}, {"frozen": state.params["frozen"]}),
            (plain, merged.params, {}),
        ]
    )
    assert float(loss) == pytest.approx(float(expected), rel=1e-5)
    # By the chain rule through W + 32 / rank * up @ down, for the layer that is deepest back.
    own, found, by_kernel = (
        t["block_0"]["attention"]["value"]
        for t in (state.params["adapter"], by_adapter["adapter"], by_weights)
    )
    assert np.abs(own["lora_up"]).max() > 1e-3
    for name, chained in [
        ("lora_up", by_kernel["kernel"] @ own["lora_down"].T),
        ("lora_down", own["lora_up"].T @ by_kernel["kernel"]),
    ]:
        np.testing.assert_allclose(found[name], 16 * chained, rtol=1e-2, atol=1e-2)


def test_a_run_resumes_exactly_from_its_base_in_a_new_place_and_refuses_another(trained, tmp_path):
    run, base = trained
    copy = shutil.copytree(run, tmp_path / "run")
    shutil.rmtree(copy / "checkpoints/4")
    with pytest.raises(UserError, match="not the base that this adapter was trained on"):
        train(copy, write_llama(tmp_path / "other", seed=1))
    train(copy, moved := shutil.copytree(base, tmp_path / "moved"))
    assert describe(str(copy))["state_sha256"] == describe(str(run))["state_sha256"]
    write_llama(moved, seed=1)
    with pytest.raises(UserError, match="not the base that this adapter was trained on"):
        Paraphraser.load(copy)


def test_the_adapter_alone_and_the_merged_export_are_the_same_model(trained, tmp_path):
    run, base = trained
    (tmp_path / "base").symlink_to(base)
    assert export(run, tmp_path / "alone", "--adapter-only") == export(run, tmp_path / "whole") == 0
    alone, whole = (
        load_file(tmp_path / name / "weights.safetensors") for name in ("alone", "whole")
    )
    assert all("lora_" in name for name in alone) and not any("lora_" in name for name in whole)
    expected = Paraphraser.load(run).params
    for name in ("alone", "whole"):
        jax.tree.map(
            np.testing.assert_array_equal, Paraphraser.load(tmp_path / name).params, expected
        )
    assert export(tmp_path / "whole", tmp_path / "again", "--adapter-only") == 2


def test_int8_weights_are_kept_for_the_next_start_of_that_very_model(
    trained, tmp_path, monkeypatch
):
    monkeypatch.setattr(quantized, "cache_folder", lambda: str(tmp_path))
    saved = open_model(trained[0])
    method = methods.build(saved.merged().config, saved.tokenizer)

    def weights(factor):
        own = [(name, factor * array) for name, array in saved.weights()]
        scaled = dataclasses.replace(saved, weights=lambda: iter(own))
        found = dict(quantized.quantized_weights(scaled, method, "int8"))
        return np.concatenate([array.ravel() for array in jax.tree.leaves(found)])

    first = weights(1)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    np.testing.assert_array_equal(weights(1), first)
    with monkeypatch.context() as patch:
        patch.delattr(SavedModel, "merged")
        np.testing.assert_array_equal(weights(1), first)
    assert all((weights(factor) != first).any() for factor in (2, 3, 4))
    assert len(list(tmp_path.iterdir())) == 3 and not file.exists()


def test_training_goes_on_from_an_adapter_or_from_its_merged_weights(trained, tmp_path):
    run, base = trained
    for rank, expected in [(2, restored(run)[1].params), (0, Paraphraser.load(run).params)]:
        given = SETTINGS | {
            "model.pretrained": base,
            "train.init_from": run,
            "model.lora_rank": rank,
        }
        ours = config.load("lm:lora", {key: str(value) for key, value in given.items()})
        ours = settling.settle(ours, Workdir(tmp_path))
        method = methods.build(ours, Workdir(run).tokenizer())
        placed = sharding.state_shardings(method.state_shapes, sharding.local_mesh())
        state = first_state.completed(None, ours, method, placed)
        jax.tree.map(np.testing.assert_array_equal, state.params, expected)


def test_the_huggingface_card_names_no_path_of_this_machine(trained, tmp_path):
    assert export(trained[0], tmp_path / "hf", "--format=huggingface", "--dtype=bfloat16") == 0
    card = (tmp_path / "hf/README.md").read_text()
    assert "rank 2" in card and str(trained[1].parent) not in card
    assert {str(a.dtype) for a in load_file(tmp_path / "hf/model.safetensors").values()} == {
        "bfloat16"
    }
    assert json.loads((tmp_path / "hf/config.json").read_text())["torch_dtype"] == "bfloat16"


def test_exports_hold_no_path_and_name_the_data_of_every_earlier_run(trained, tmp_path):
    (secret := tmp_path / "secret").mkdir()
    base, pairs = shutil.copytree(trained[1], secret / "base"), secret / "mine.tsv"
    pairs.write_text("source\ttarget\n" + "".join(f"Buy {i}.\tGet {i}.\n" for i in range(99)))
    assert export(trained[0], secret / "first", "--adapter-only") == 0
    given = {"data.train": pairs, "data.store": secret / "store", "train.steps": 1}
    run = train(secret / "run", base, given | {"train.init_from": secret / "first"})
    shutil.rmtree(secret / "first")
    assert export(run, tmp_path / "alone", "--adapter-only") == export(run, tmp_path / "whole") == 0
    assert export(tmp_path / "whole", tmp_path / "hf", "--format=huggingface") == 0
    for file in (file for name in ("alone", "whole", "hf") for file in (tmp_path / name).iterdir()):
        assert b"secret" not in file.read_bytes(), file
    card = (tmp_path / "hf/README.md").read_text()
    assert 0 < card.index('["mine.tsv"]') < card.index('["sample:paraphrases"]')


@pytest.mark.parametrize(("asked", "tag"), [(0.0, "close"), (0.1, "free"), (0.5, "bold")])
def test_the_export_asks_for_the_models_own_wording(trained, tmp_path, asked, tag):
    model = open_model(trained[0]).merged()
    changes = {"model.learned_difference": True, "decode.difference": asked}
    tagged = dataclasses.replace(model, config=config.replace(model.config, changes))
    huggingface.export(tagged, epath.Path(tmp_path), "float32")
    assert f"default('{tag}')" in (tmp_path / "tokenizer_config.json").read_text()
    assert f"In other words: {tag}: TARGET" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("value", [True, 0, "none"])
def test_an_option_that_the_export_has_never_heard_of_is_refused(trained, tmp_path, value):
    model = open_model(trained[0])
    values = model.config.to_dict()
    values["model"]["experts"] = value
    with pytest.raises(UserError, match=f"config.model.experts={value}"):
        later = dataclasses.replace(model, config=config.Config(values))
        huggingface.export(later, epath.Path(tmp_path), "float32")


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model.language_width": 4}, "language_width=4"),
        ({"model.visible_source": True}, "visible_source=True"),
        ({"model.window": 8}, "window=8 has no equivalent in LlamaForCausalLM"),
        ({"model.blocks": "gpt2", "model.kv_heads": 2}, "kv_heads=2"),
    ],
)
def test_an_option_that_transformers_lacks_is_named(changes, named, tmp_path):
    plain = {
        "model.language_width": 0,
        "model.language_at_input": False,
        "model.visible_source": False,
    }
    model = SavedModel(epath.Path(), tiny_config(plain | changes), toy_tokenizer(), list, "", "")
    with pytest.raises(UserError, match=named):
        huggingface.export(model, epath.Path(tmp_path / "hf"), "float32")
    assert not (tmp_path / "hf").exists()
