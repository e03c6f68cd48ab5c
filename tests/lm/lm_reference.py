"""Guo et al.'s equations in NumPy: one sentence, one position and one head at a time."""

import jax
import numpy as np
from scipy.special import expit, log_softmax, softmax


def norm(x, p):
    if "bias" not in p:
        return x / np.sqrt(np.mean(x**2) + 1e-5) * p["scale"]
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * p["scale"] + p["bias"]


def linear(x, p):
    return x @ p["kernel"].T + p.get("bias", 0)


def rotated(x, position):
    half = len(x) // 2
    z = (x[:half] + 1j * x[half:]) * np.exp(1j * position / 10_000 ** (np.arange(half) / half))
    return np.concatenate([z.real, z.imag])


def attention(xs, p, model, visible):
    size, shared = model.width // model.heads, model.heads // (model.kv_heads or model.heads)

    def head(name, i, h):
        vector = linear(xs[i], p[name])[h * size : (h + 1) * size]
        return rotated(vector, i) if model.blocks == "llama" and name != "value" else vector

    for i in range(len(xs)):
        seen, heads = range(max(i + 1, visible)), []
        for h in range(model.heads):
            scores = [head("query", i, h) @ head("key", j, h // shared) / size**0.5 for j in seen]
            heads.append(softmax(scores) @ [head("value", j, h // shared) for j in seen])
        yield linear(np.concatenate(heads), p["output"])


def mlp(x, p):
    u = linear(x, p["up"])
    if "gate" in p:
        return linear(u * linear(x, p["gate"]) * expit(linear(x, p["gate"])), p["down"])
    return linear(0.5 * u * (1 + np.tanh((2 / np.pi) ** 0.5 * (u + 0.044715 * u**3))), p["down"])


def log_probs(params, model, tokens, prompt_length, source_lang, target_lang):
    """Eq. 2 and 5: row i is the distribution of the token after `tokens[i]`."""
    p = jax.tree.map(lambda array: np.asarray(array, np.float64), params)
    xs = p["token_embedding"][tokens]
    if model.blocks == "gpt2":
        xs += p["position_embedding"][: len(tokens)]
    if model.language_at_input:
        xs[prompt_length - 1 :] += p["target_embedding"][target_lang]
    for layer in range(model.layers):
        b, visible = p[f"block_{layer}"], prompt_length * model.visible_source
        normed = [norm(x, b["attention_norm"]) for x in xs]
        xs = xs + list(attention(normed, b["attention"], model, visible))
        xs = xs + np.array([mlp(norm(x, b["mlp_norm"]), b["mlp"]) for x in xs])
    rows = []
    for i, x in enumerate(xs):
        logits = p["token_embedding"] @ norm(x, p["final_norm"])
        if model.language_width:
            language = target_lang if i + 1 >= prompt_length else source_lang
            logits += p["language_output"] @ p["language_embedding"][language]
        rows.append(log_softmax(logits))
    return np.array(rows)


def sums(params, model, tokenizer, row, parallel=True):
    """The two sums of Eq. 3; or, for monolingual text, 0 and Eq. 1."""
    source, a, target, b = row
    prompt = tokenizer.opening(tokenizer.languages[a]) + source
    prompt += tokenizer.turn(tokenizer.languages[b]) if parallel else []
    tokens = [*prompt, *target, tokenizer.eos]
    table = log_probs(params, model, tokens[:-1], len(prompt), a, b)
    each = [0, *(table[i, token] for i, token in enumerate(tokens[1:]))]
    return sum(each[2 : 2 + len(source)]), sum(each[len(prompt) :])
