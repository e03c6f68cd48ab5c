"""The four baselines: decoding against teacher forcing, their own equations, and learning."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from scipy import integrate, stats

from pg_jax import Paraphraser, UserError, config, methods
from pg_jax.baselines.adversarial_nmt import AdversarialNmt, advantages
from pg_jax.baselines.residual_lstm import Lstm
from pg_jax.baselines.vae_svg import kl_from_prior
from pg_jax.data import readers
from tests.helpers import (
    first_logits,
    make_pairs,
    next_logits,
    randomised,
    read_events,
    toy_tokenizer,
    train_fully,
)
from tests.lm.test_lm_learns import meaning

NAMES = ["residual_lstm", "vae_svg", "adversarial_nmt", "nmt"]
ROWS = [([400, 410, 411], 0, [420, 421, 422, 423], 1), ([401], 1, [430, 431], 2)]
KEY = jax.random.key(0)


def tiny(name, **overrides):
    given = {key.replace("__", "."): str(value) for key, value in overrides.items()}
    return config.load(f"{name}:tiny", {"train.precision": "float32"} | given)


@pytest.mark.parametrize("name", NAMES)
def test_decoding_step_by_step_equals_teacher_forcing_whatever_the_padding(name):
    method = methods.build(tiny(name), tokenizer := toy_tokenizer())
    params = randomised(jax.jit(method.init)(KEY).params)
    if name == "vae_svg":  # Teacher forcing takes z = 0, so cut z's way in.
        params["decoder_0"]["input"]["kernel"] = (
            params["decoder_0"]["input"]["kernel"].at[-4:].set(0)
        )
    forced = jax.jit(method.log_prob)(params, make_pairs(ROWS, 9))

    keys = jax.random.split(KEY, (2, 1))
    logits, cache = jax.jit(first_logits, static_argnums=(0, 4))(
        method.decoder, params, make_pairs(ROWS, 4), keys, 5
    )
    advance, chances = jax.jit(next_logits, static_argnums=0), []
    targets = np.array([[*row[2], *[tokenizer.eos] * 5][:5] for row in ROWS])
    for step, tokens in enumerate(targets.T):
        chances.append(jax.nn.log_softmax(logits)[[0, 1], tokens])
        logits, cache = advance(method.decoder, params, cache, tokens, step)
    stepwise = [np.sum(np.array(chances)[: len(row[2]) + 1, i]) for i, row in enumerate(ROWS)]
    np.testing.assert_allclose(stepwise, forced, rtol=1e-4)


def test_the_lstm_equals_flaxs_cell():
    x = jax.random.normal(KEY, (2, 5, 3))
    params = randomised(Lstm(4).init(KEY, x)["params"])
    theirs = {}
    for i, gate in enumerate("ifgo"):
        own = slice(4 * i, 4 * i + 4)
        theirs[f"i{gate}"] = {"kernel": params["input"]["kernel"][:, own]}
        bias = params["input"]["bias"][own] + (gate == "f")
        theirs[f"h{gate}"] = {"kernel": params["kernel"][:, own], "bias": bias}
    expected = nn.RNN(nn.LSTMCell(4)).apply({"params": {"cell": theirs}}, x)
    np.testing.assert_allclose(Lstm(4).apply({"params": params}, x)[0], expected, atol=1e-5)


def test_the_kl_term_equals_its_integral():
    def integral(mean, variance):
        q = stats.norm(mean, variance**0.5)
        return integrate.quad(lambda z: q.pdf(z) * (q.logpdf(z) - stats.norm.logpdf(z)), -20, 20)[0]

    ours = kl_from_prior(jnp.array([[0.5, -2.0]]), jnp.log(jnp.array([[0.3, 4.0]])))
    assert ours[0] == pytest.approx(integral(0.5, 0.3) + integral(-2, 4), rel=1e-5)


def test_reinforce_follows_the_gradient_of_the_expected_reward():
    """Over every target of up to two tokens from three, a cut-off one included."""
    game = AdversarialNmt(
        tiny("adversarial_nmt", data__max_tokens=2, train__row_multiple=2), toy_tokenizer()
    )
    generator, eos = game.generator, toy_tokenizer().eos
    params = randomised(jax.jit(generator.init)(KEY).params)
    params["word_bias"] = jnp.full_like(params["word_bias"], -1e4).at[np.r_[eos, 420, 421]].set(0)
    targets = [[420], [421], *map(list, itertools.product([420, 421], repeat=2))]
    pairs = make_pairs([([400, 410], 0, target, 0) for target in targets], 2)
    ended, rewards = np.arange(6) < 2, jnp.array([0.3, 2.0, 1.0, 0.1, 0.7, 3.0])

    def chances(params):
        logits, state = generator.prefill(params, pairs, jax.random.split(KEY, (6, 1)), 2)
        rows, first = np.arange(6), pairs.target_BxT[:, 0]
        second = np.where(ended, eos, pairs.target_BxT[:, 1])
        later, _ = generator.next_logits(params, state, first, 0)
        return jax.nn.softmax(logits)[rows, first] * jax.nn.softmax(later)[rows, second]

    @jax.jit
    def gradients(params):
        batch = pairs, ended, chances(params) * rewards
        ours = jax.grad(lambda p: -game.weighted_loss(p, batch, None)[0])(params)
        return ours, jax.grad(lambda p: chances(p) @ rewards)(params)

    for ours, exact in zip(*map(jax.tree.leaves, gradients(params)), strict=True):
        np.testing.assert_allclose(ours, exact, atol=1e-3 * np.abs(exact).max() + 1e-7)


def test_the_reward_is_minus_log_of_one_minus_d():
    d = np.array([0.1, 0.5, 0.9])
    reward = -np.log(1 - d)
    np.testing.assert_allclose(advantages(np.log(d / (1 - d))), reward - reward.mean(), rtol=1e-5)


@pytest.mark.slow
def test_the_adversary_spots_a_bad_generator_whose_reward_then_rises_by_reinforce_alone():
    settings = tiny(
        "adversarial_nmt",
        loss__likelihood_share=0,
        data__max_tokens=4,
        generator_optimizer__learning_rate=0.03,
    )
    game = AdversarialNmt(settings, toy_tokenizer())
    pairs = make_pairs([([400 + i, 410], 0, [420, 421], 0) for i in range(32)], 4)
    state, step = jax.jit(game.init)(KEY), jax.jit(game.adversary_step)
    for key in jax.random.split(KEY, 40):
        state, metrics = step(state, pairs, key)
    assert metrics["adversary_accuracy"].compute() > 0.9

    step, adversary, rewards = jax.jit(game.adversarial_step), state.params["adversary"], []
    for key in jax.random.split(KEY, 60):
        state, metrics = step(
            state._replace(params=state.params | {"adversary": adversary}), pairs, key
        )
        rewards.append(metrics["reward"].compute())
    assert np.mean(rewards[-20:]) > 1.5 * rewards[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_tiny_learns_to_paraphrase_held_out_sentences(name, tmp_path):
    train_fully(f"{name}:tiny", tmp_path)
    held_out = readers.read(str(tmp_path / "data/validation.tsv"))
    inputs = sorted({e.source for e in held_out if e.source_lang == "en"})
    outputs = Paraphraser.load(tmp_path).paraphrase(inputs, n=3, raw=True)
    pairs = [(text, out) for text, drawn in zip(inputs, outputs, strict=True) for out in drawn]
    assert len(pairs) == 3 * len(inputs) > 100
    assert np.mean([meaning(out, "en") == meaning(text, "en") for text, out in pairs]) > 0.85
    assert np.mean([out.lower() == text.lower() for text, out in pairs]) < 0.3
    assert np.mean([len(set(drawn)) for drawn in outputs]) > 1.5  # The VAE's come from z alone.
    assert max(read_events(tmp_path)["validation/bleu"].values()) > 25


def test_a_round_trip_needs_two_languages_and_pairs():
    with pytest.raises(UserError, match="must be auto or one of de, en, es, fr"):
        methods.build(tiny("nmt", decode__via="ru"), toy_tokenizer())
    with pytest.raises(UserError, match="nmt learns from pairs only"):
        methods.validate(tiny("nmt", data__monolingual="text.txt"))
