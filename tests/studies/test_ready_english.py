import jax
import numpy as np
import pytest

from pg_jax import methods
from pg_jax.lm.model import LanguageModel
from pg_jax.saved.model import open_model
from studies.labels import Labelled
from studies.ready_english import mistakes, public_pairs, trees
from tests.helpers import make_pairs
from tests.saved.bases import write_llama
from tests.saved.test_lora import train

SIZE = trees.Size(tokens=96, outputs=8, output_tokens=16)
LABELLED = [
    Labelled("Shut it.", "Close it.", "good"),
    Labelled("Shut it.", "Clean it.", "bad", "Close it up."),
    Labelled("Shut it.", "Shut it!", "trivial"),
    Labelled("Go on.", "Go off.", "bad", "Continue."),
    Labelled("Stop.", "Step.", "bad"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    return open_model(train(folder / "run", write_llama(folder / "base"), {"train.steps": 1}))


def one_row_each(model, choice, source):
    """The log-probabilities of a choice's outputs, by the method's own scorer."""
    merged = model.merged()
    method = methods.build(merged.config, merged.tokenizer)
    shapes = method.state_shapes.params
    params = jax.tree.unflatten(jax.tree.structure(shapes), [x for _, x in merged.weights()])
    (ids,) = model.tokenizer.encode([source])
    rows = [(ids, 0, list(output[:-1]), 0) for output in choice.outputs]
    return np.asarray(jax.jit(method.log_prob)(params, make_pairs(rows, 16))), params


def test_a_tree_gives_each_output_the_probability_that_it_has_alone(model):
    shut, go = mistakes.choices(LABELLED, model, 0.1)
    alone, params = one_row_each(model, shut, "Shut it.")
    assert trees.packed([go, shut], SIZE._replace(tokens=128)) == [[go, shut]]
    row = trees.laid_out([go, shut], SIZE._replace(tokens=128))
    assert len(shut.nodes()) < sum(len(shut.prompt + output) for output in shut.outputs) / 2

    lm = LanguageModel(model.merged().config, model.tokenizer)
    batch = row.token_L[None], row.position_L[None], 0 * row.token_L[None], row.sees_LxL[None]
    states = jax.jit(lm.model.apply)({"params": params}, *batch)
    features, output = lm.readout(params, states, 0 * batch[0])
    together = trees.log_probs(features[0] @ output.T, row)
    np.testing.assert_allclose(together[row.choice_S == 1], alone, rtol=1e-4)


def test_the_loss_weighs_each_wrong_output_against_its_own_inputs_right_ones():
    one, two = trees.Choice((1,), [(2,), (3,)], [(4,)]), trees.Choice((5,), [(6,)], [(7,), (8,)])
    chances = np.array([0.1, 0.3, 0.2, 0.5, 0.25, 0.05, 1, 1])

    def against(wrong, right):
        return np.log1p(np.exp(2) * wrong / right)

    expected = against(0.2, 0.4) + (against(0.25, 0.5) + against(0.05, 0.5)) / 2
    expected -= 0.3 * (np.log(0.1 * 0.3) / 2 + np.log(0.5))
    found = mistakes.loss(np.log(chances), trees.laid_out([one, two], SIZE))
    assert float(found) == pytest.approx(expected, rel=1e-5)


def test_tuning_widens_the_lead_of_right_outputs_over_wrong_ones(model):
    shut, _ = found = mistakes.choices(LABELLED, model, 0.1)
    assert (len(shut.right), len(shut.wrong)) == (2, 2)
    before, _ = one_row_each(model, shut, "Shut it.")
    after, _ = one_row_each(mistakes.tuned(model, found * 8, SIZE), shut, "Shut it.")
    assert (after - before)[:2].mean() > max((after - before)[2:].mean(), 0)


def test_only_public_pairs_that_change_a_word_and_keep_the_meaning_are_chosen(tmp_path):
    (file := tmp_path / "pairs.en.tsv").write_text(
        "source\ttarget\tlabel\n"
        "In 2004 , the shop shut .\tIn 2004 , the shop closed .\t1\n"
        "It isn't cold.\tIt's not cold.\t1\n"
        "He sold 3 big cars.\tHe sold 4 large cars.\t1\n"
        "She began to sing.\tShe refused to sing.\t0\n"
        "I think that it's begun.\tI think that it's started.\t1\n"
    )
    found = public_pairs.chosen(str(file), 10, excluded=["I think it has begun."])
    assert found == [("In 2004, the shop shut.", "In 2004, the shop closed.")]
