import functools
import itertools
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from jax._src.ad_checkpoint import saved_residuals
from jax.flatten_util import ravel_pytree
from scipy.spatial import distance
from scipy.special import log_softmax

from pg_jax import config
from pg_jax.data.store import Sentences
from pg_jax.mcwgan import diagnosis, variants
from pg_jax.mcwgan.gan import Gan, class_names
from pg_jax.mcwgan.rows import HINTED_PATTERN
from pg_jax.mcwgan.steps import Steps
from pg_jax.text.tokenizers import Words
from tests.helpers import make_pairs, randomised

TOKENIZER = Words.train(["a b c d e f g h"], ["en"], 300)
KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 4)
# Algorithm 1 as published, for three classes, at the smallest size.
PAPER = {
    **dict.fromkeys(
        ["model.embedding_width", "model.hidden", "critic.mlp_width", "data.max_tokens"], 4
    ),
    **dict.fromkeys(["model.encoder_layers", "critic.blocks", "critic.block_layers"], 1),
    **{"model.pattern_width": 2, "critic.growth": 2, "critic.labels": "1,0,2"},
    **{"train.row_multiple": 2, "train.precision": "float32", "train.likelihood_steps": 0},
}


def batch(seed, padding=0):
    rng = np.random.default_rng(seed)
    sentences = [rng.integers(6, 14, rng.integers(1, 5)).tolist() for _ in range(8)]
    pairs = make_pairs([(sentences[i], 0, sentences[i + 4], 0) for i in range(4)], 4)
    filled = [np.where(tokens, tokens, padding) for tokens in (pairs.source_BxS, pairs.target_BxT)]
    return pairs._replace(source_BxS=filled[0], target_BxT=filled[1])


CLASSES = [batch(seed) for seed in range(3)]


def make(*changes):
    settings = config.load("mcwgan:paper", {k: str(v) for k, v in (PAPER | dict(changes)).items()})
    gan = Gan(settings, TOKENIZER)
    return gan, Steps(settings, gan)


@functools.cache
def build(*changes):
    gan, steps = make(*changes)
    state = jax.jit(steps.init)(KEY)
    return gan, steps, state._replace(params=randomised(state.params))


def moved(change):
    """The parts of the model in which a tree of changes is not all zero."""
    parts = change["generator"] | {"critic": change["critic"]}
    return {name for name, tree in parts.items() if any(x.any() for x in jax.tree.leaves(tree))}


def difference(new, old):
    return jax.tree.map(np.subtract, new.params, old.params)


def sentence_loss(gan, params, code, tokens, length):
    """-log P(sentence | code), by the decoding path, one word at a time."""
    logits, state = gan.run(params, "begin", code)
    total = 0
    for word in [*tokens[:length], TOKENIZER.eos]:
        total -= log_softmax(logits[0])[word]
        logits, state = gan.run(params, "advance", state, np.array([word]))
    return total


def test_the_auto_encoders_loss_is_equation_1_averaged_over_the_classes():
    gan, _, state = build()
    total, _, _ = jax.jit(lambda p: gan.likelihood(p, CLASSES[:2], KEYS, 0, True, 0))(state.params)
    encode = jax.jit(functools.partial(gan.run, state.params, "encode"))
    each = [
        sentence_loss(gan, state.params, encode(tokens[None], length[None]), tokens, length)
        for pairs in CLASSES[:2]
        for side in (pairs.source, pairs.target)
        for tokens, length in zip(*side, strict=True)
    ]
    assert total == pytest.approx(sum(each) / 4 / 2, rel=1e-5)


def test_log_prob_is_the_transcoders_at_z_zero():
    gan, _, state = build()
    first = jax.tree.map(lambda x: x[:1], CLASSES[0])
    source, target = first.source, first.target
    code = gan.run(state.params, "transcode", *source, np.zeros((1, 2)))
    expected = -sentence_loss(gan, state.params, code, target.tokens_BxT[0], target.length_B[0])
    assert jax.jit(gan.log_prob)(state.params, CLASSES[0])[0] == pytest.approx(expected, rel=1e-5)


def test_the_distances_are_real_less_generated_under_each_classs_own_output():
    gan, _, state = build()
    params = state.params
    distances, _, critic_loss, metrics = jax.jit(gan.adversarial_losses)(params, CLASSES, KEYS, 0.5)
    generated = jax.jit(gan.generated_states)(params, CLASSES, KEYS, 0.5)[::3]
    critic = jax.jit(functools.partial(gan.critic.apply, {"params": params["critic"]}))

    @jax.jit
    def states(side):
        code = gan.run(params, "encode", *side)
        hidden = gan.run(params, "teacher_force", code, side.tokens_BxT)[0]
        return hidden[:, :4] * (np.arange(4) <= side.length_B[:, None])[..., None]

    expected = []
    for i, pairs in enumerate(CLASSES):
        source, target = map(states, (pairs.source, pairs.target))
        expected.append(np.mean(critic(source, target)[:, i] - critic(source, generated)[:, i]))
    np.testing.assert_allclose(distances, expected, atol=1e-5)
    penalties = 10 * 3 * metrics["penalty"].compute()
    assert critic_loss == pytest.approx(float(penalties - sum(expected)), rel=1e-4)


def test_each_loss_moves_only_the_weights_that_algorithm_1_says():
    gan, _, state = build()

    def loss(params, weights):
        distances, reconstruction, critic, _ = gan.adversarial_losses(params, CLASSES, KEYS, 0.5)
        return weights[0] * distances.sum() + weights[1] * reconstruction + weights[2] * critic

    gradient, decoder = jax.jit(jax.grad(loss)), {"decoder", "embedding", "word_bias"}
    assert [moved(gradient(state.params, weights)) for weights in np.eye(3)] == [
        {"transcoder", *decoder},
        {"encoder", *decoder},
        {"critic"},
    ]


@pytest.mark.parametrize("own_source", [False, True])
def test_padding_changes_nothing_and_line_11_takes_the_source_asked_for(own_source):
    gan, _, state = build(("critic.own_source", own_source), ("model.bag_of_words", own_source))
    losses = jax.jit(lambda classes: gan.adversarial_losses(state.params, classes, KEYS, 0.5))
    junk = [batch(seed, padding=9) for seed in range(3)]
    for a, b in zip(*(jax.tree.leaves(losses(c)) for c in (CLASSES, junk)), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)
    # Only the paper's way does another class's distance depend on the positive pairs.
    with_other_positives = losses([batch(7), *CLASSES[1:]])[0]
    assert np.allclose(with_other_positives[1:], losses(CLASSES)[0][1:]) == own_source


def test_generated_states_are_zero_after_their_end():
    gan, _, state = build()
    generator = state.params["generator"]
    ending = generator | {"word_bias": generator["word_bias"].at[TOKENIZER.eos].set(99)}
    states = gan.generated_states({"generator": ending}, CLASSES, KEYS, 0.5)
    assert states[:, 0].all() and not states[:, 1:].any()


def test_the_likelihood_stage_moves_the_generator_alone():
    _, steps, state = build()
    new, _ = jax.jit(steps.likelihood_step)(state, CLASSES[0], KEY)
    assert moved(difference(new, state)) == set(state.params["generator"])


@pytest.mark.slow
def test_accumulation_takes_the_hinge_on_the_whole_batch():
    """Alpha is set so that a hinge is active on the whole batch and silent on one half."""
    gan, _, state = build()
    distances = jax.jit(lambda part: gan.adversarial_losses(state.params, *part, 0.5)[0])
    halves = [distances(jax.tree.map(lambda x, i=i: x[i::2], (CLASSES, KEYS))) for i in range(2)]
    gaps = [float(half[1] - half[0]) for half in halves]
    alpha = ("loss.alpha", 0.75 * max(gaps) + 0.25 * min(gaps))
    results = []
    for parts in (1, 2):
        own, steps = make(alpha, ("train.accumulate", parts))
        with mock.patch.object(own, "adversarial_losses", wraps=own.adversarial_losses) as spy:
            new, metrics = jax.jit(steps.adversarial_step)(state, CLASSES, KEY)
        assert {len(call.args[1][0].source_BxS) for call in spy.call_args_list} == {4 // parts}
        results.append([new.optimizer, {name: m.compute() for name, m in metrics.items()}])
    assert results[0][1]["hinge_active"] > 0
    for a, b in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5)


def test_the_critics_warm_up_its_extra_steps_and_annealing():
    turns = ("critic.warmup_steps", 2), ("critic.steps", 2), ("train.steps", 7)
    _, steps, state = build(*turns, ("gumbel.final_temperature", 0.125))
    step, generator_moved = jax.jit(steps.adversarial_step), []
    for _ in range(4):
        old, (state, metrics) = state, step(state, CLASSES, KEY)
        generator_moved.append(moved(difference(state, old)) - {"critic"})
        assert "critic" in moved(difference(state, old))
        for name in ("learning_rate", "update_norm", "weight_norm"):
            assert metrics[f"{name}/generator"].count == bool(generator_moved[-1])
    for network, weights in state.params.items():
        new, before = (ravel_pytree(tree)[0] for tree in (weights, old.params[network]))
        norms = [metrics[f"{name}_norm/{network}"].compute() for name in ("weight", "update")]
        assert norms == pytest.approx(np.linalg.norm([new, new - before], axis=1), rel=1e-2)
    assert generator_moved == [set(), set(), set(), set(state.params["generator"])]
    assert metrics["gumbel_temperature"].compute() == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ("1 0", "positive negative"),
        ("0 -1 2", "positive negative_-1 negative_2"),
        ("entailment neutral", "entailment neutral"),
    ],
)
def test_classes_are_named_in_words(labels, names):
    assert class_names(labels.split()) == names.split()


def test_with_no_adversarial_weight_nothing_in_algorithm_1_moves_the_transcoder():
    _, steps, state = build(("loss.adversarial_weight", 0))
    new, _ = jax.jit(steps.adversarial_step)(state, CLASSES, KEY)
    assert moved(difference(new, state)) == {"critic", *state.params["generator"]} - {"transcoder"}


@pytest.mark.parametrize("reencode", [False, True])
def test_only_the_reencoding_critic_is_blind_to_which_encoder_made_the_code(reencode):
    gan, _, state = build(("critic.reencode", reencode))
    metrics = jax.jit(functools.partial(diagnosis.evaluate, gan))(state.params, CLASSES[0])
    gaps = (abs(metrics[f"gap/{name}"].compute()) > 1e-6 for name in ("reference", "shuffled"))
    assert list(gaps) == [not reencode, True]


def test_the_cosine_is_between_what_the_distance_and_the_likelihood_ask_of_the_transcoder():
    gan, _, state = build(("critic.reencode", False))
    pairs = CLASSES[0]
    keys = jax.vmap(jax.random.key)(pairs.source_BxS.sum(axis=1))

    def losses(transcoder):
        params = state.params | {"generator": state.params["generator"] | transcoder}
        distances = gan.adversarial_losses(params, [pairs] * 3, keys, 0.5)[0]
        return distances[0], gan.likelihood(params, [pairs], keys, 1, True, 0)[0]

    gradients = jax.jit(jax.jacrev(losses))({"transcoder": state.params["generator"]["transcoder"]})
    expected = 1 - distance.cosine(*(ravel_pytree(gradient)[0] for gradient in gradients))
    metrics = jax.jit(functools.partial(diagnosis.evaluate, gan))(state.params, pairs)
    assert abs(expected) > 0.01
    assert metrics["gradient_cosine"].compute() == pytest.approx(expected, rel=1e-3)


def test_a_transcoder_that_starts_from_the_encoder_gives_its_code_whatever_z():
    gan, _, state = build()
    params = {"generator": variants.transcoder_from_encoder(state.params["generator"])}
    source = CLASSES[0].source
    transcoded = gan.run(params, "transcode", *source, np.ones((4, 2)))
    encoded = gan.run(state.params, "encode", *source)
    np.testing.assert_allclose(transcoded.vector_BxC, encoded.vector_BxC, atol=1e-6)


def test_code_matching_adds_the_squared_distance_to_the_targets_code():
    (plain, _, state), (matching, _) = build(), make(("loss.code_matching", 0.5))
    without, added = (
        jax.jit(lambda p, gan=gan: gan.likelihood(p, CLASSES[:1], KEYS, 1, True, 0)[0])(
            state.params
        )
        for gan in (plain, matching)
    )
    z = plain.draw_pattern(KEYS, HINTED_PATTERN)
    transcoded = plain.run(state.params, "transcode", *CLASSES[0].source, z).vector_BxC
    encoded = plain.run(state.params, "encode", *CLASSES[0].target).vector_BxC
    distances = np.linalg.norm(transcoded - encoded, axis=1)
    assert added - without == pytest.approx(0.5 * np.mean(distances**2), rel=1e-3)


def test_with_attention_and_less_reconstruction_the_transcoders_loss_is_that_of_decoding():
    gan, _, state = build(("model.attention_width", 6), ("loss.reconstruction_share", 0.5))
    _, _, metrics = jax.jit(lambda p: gan.likelihood(p, CLASSES[:1], KEYS, 1, True, 0))(
        state.params
    )
    source, target = CLASSES[0].source, CLASSES[0].target
    codes = gan.run(state.params, "transcode", *source, gan.draw_pattern(KEYS, HINTED_PATTERN))
    each = [
        sentence_loss(gan, state.params, jax.tree.map(lambda x, i=i: x[i, None], codes), *row)
        for i, row in enumerate(zip(*target, strict=True))
    ]
    expected = sum(each) / (target.length_B + 1).sum()
    assert metrics["transcoder_loss"].compute() == pytest.approx(expected, rel=1e-5)


def test_in_bfloat16_no_float32_logits_are_kept_and_decoding_gives_float32():
    gan, _ = make(("train.precision", "bfloat16"))
    params = jax.eval_shape(gan.init, KEY)
    params = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), params)
    kept = saved_residuals(lambda p: gan.generated_states(p, CLASSES, KEYS, 0.5), params)
    logits = [x for x, _ in kept if x.ndim == 3 and x.shape[-1] >= TOKENIZER.vocab_size]
    assert {x.dtype.name for x in logits} == {"bfloat16"}
    first, _ = jax.eval_shape(lambda p: gan.prefill(p, CLASSES[0], KEYS[:, None], 4), params)
    assert first.dtype == np.float32


@pytest.mark.slow
def test_the_generators_gradient_in_bfloat16_is_close_to_that_in_float32():
    aids = ("model.attention_width", 6), ("model.bag_of_words", True)
    exact, _, state = build(*aids)
    rounded, _ = make(*aids, ("train.precision", "bfloat16"))

    def gradient(gan):
        def loss(params):  # The transcoder's part runs free.
            return gan.likelihood(params, CLASSES[:1], KEYS, 1, False, 0)[0]

        return jax.jit(jax.grad(loss))(state.params)["generator"]

    ours, true = gradient(rounded), gradient(exact)
    for name in true:
        error = optax.tree.norm(optax.tree.sub(ours[name], true[name]))
        assert 0 < error < 0.03 * optax.tree.norm(true[name]), name


def test_a_shuffled_fake_is_an_order_of_the_targets_own_words():
    gan, _, state = build(("critic.reencode", True))
    params, target = state.params, CLASSES[0].target
    fakes = jax.jit(lambda p: gan.generated_states(p, CLASSES[:1], KEYS, 0.5, 1.0))(params)
    states, reordered = jax.jit(gan.autoencoded_states), False
    for fake, tokens, length in zip(fakes, *target, strict=True):
        orders = [[*order, *tokens[length:]] for order in itertools.permutations(tokens[:length])]
        every = Sentences(np.resize(orders, (24, 4)), np.full(24, length))
        matches = np.abs(states(params, every) - fake).max(axis=(1, 2)) < 1e-5
        assert matches.any()
        reordered |= not matches[0]
    assert reordered
