"""The GAN's steps in plain PyTorch, from pg-jax's weights, batch and noise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from serving import serve
from torch import Tensor, nn
from torch.nn import functional as fn
from torch.nn.utils import rnn
from torch_device import DEVICE


class Gan:
    def __init__(self, config: dict[str, Any], arrays: dict[str, Tensor], eos: int):
        self.config, self.eos, self.bag = config, eos, config["model"]["bag_of_words"]
        self.weights = {name: nn.Parameter(array) for name, array in arrays.items()}
        layers = range(config["model"]["encoder_layers"])
        self.grus = {name: self.gru(name, layers) for name in ("encoder", "transcoder")}
        for name in [name for name in arrays if name.startswith("critic/block") and "kern" in name]:
            kernel = arrays[name].permute(3, 2, 0, 1)
            self.weights[name] = nn.Parameter(kernel.contiguous(memory_format=torch.channels_last))

    def gru(self, name: str, layers: range) -> nn.GRU:
        width, gates = self.weights[f"generator/{name}/forward_0/input_kernel"].shape
        gru = nn.GRU(width, gates // 3, len(layers), batch_first=True, bidirectional=True)
        gru.to(DEVICE)
        names = {"weight_ih": "input_kernel", "weight_hh": "kernel", "bias_ih": "bias"}
        for layer in layers:
            for way, suffix in {"forward": "", "backward": "_reverse"}.items():
                getattr(gru, f"bias_hh_l{layer}{suffix}").requires_grad_(False).zero_()
                for theirs, ours in names.items():
                    path = f"generator/{name}/{way}_{layer}/{ours}"
                    weight = getattr(gru, f"{theirs}_l{layer}{suffix}")
                    weight.data.copy_(self.weights[path].data.t())
                    self.weights[path] = weight
        return gru

    def of(self, player: str) -> list[Tensor]:
        return [weight for name, weight in self.weights.items() if name.startswith(player)]

    def own(self, name: str) -> Tensor:
        return self.weights[f"generator/{name}"]

    def dense(self, name: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{name}/kernel"] + self.weights[f"{name}/bias"]

    def encode(self, tokens: Tensor, lengths: Tensor, z: Tensor | None = None) -> list[Tensor]:
        """The code, and the bag of words."""
        name, width = "encoder" if z is None else "transcoder", tokens.shape[1]
        real = (torch.arange(width, device=DEVICE) < lengths[:, None])[..., None]
        x = words = fn.embedding(tokens, self.own("embedding")) * real
        if z is not None:
            x = torch.cat([words, z[:, None].expand(-1, width, -1)], -1)
        packed = rnn.pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False)
        x = rnn.pad_packed_sequence(self.grus[name](packed)[0], True, total_length=width)[0]
        keys = self.dense(f"generator/{name}/attention_state", x)
        mean = self.dense(f"generator/{name}/attention_mean", x.sum(1) / lengths[:, None])
        scores = torch.tanh(keys + mean[:, None]) @ self.own(f"{name}/attention_query")
        return [(scores[..., None].masked_fill(~real, -1e30).softmax(1) * x).sum(1), words.sum(1)]

    def decode(self, code: list[Tensor], steps: int, read: Callable) -> tuple[Tensor, Tensor]:
        """States and features. `read(step, features)` gives the next word's embedding."""
        vector, unsaid = code
        hidden = torch.tanh(self.dense("generator/decoder/first_state", vector))
        fixed = self.dense("generator/decoder/code_gates", vector) + self.own("decoder/gru/bias")
        word, states, all_features = torch.zeros_like(unsaid), [], []
        for step in range(steps):
            unsaid = unsaid - word
            x = torch.cat([word, unsaid], -1) if self.bag else word
            given = (x @ self.own("decoder/gru/input_kernel") + fixed).chunk(3, -1)
            held = (hidden @ self.own("decoder/gru/kernel")).chunk(3, -1)
            reset, update = torch.sigmoid(given[0] + held[0]), torch.sigmoid(given[1] + held[1])
            hidden = update * hidden + (1 - update) * torch.tanh(given[2] + reset * held[2])
            features = hidden @ self.own("decoder/kernel")
            if self.bag:
                features, gate = features.chunk(2, -1)
                features = features + 2 * torch.sigmoid(gate) * unsaid
            states.append(hidden)
            all_features.append(features * 2 / math.sqrt(features.shape[-1]))
            word = read(step, all_features[-1])
        return torch.stack(states, 1), torch.stack(all_features, 1)

    def logits(self, features: Tensor) -> Tensor:
        return fn.linear(features, self.own("embedding"), self.own("word_bias"))

    def critic(self, source: Tensor, candidate: Tensor) -> Tensor:
        """Each class's rows are together. Returns their own class's scores, a class a row."""
        rows, columns = torch.broadcast_tensors(source[:, :, None], candidate[:, None])
        x = torch.cat([rows, columns, (rows - columns).abs(), rows * columns], -1)
        x, sizes = self.dense("critic/interaction", x).permute(0, 3, 1, 2), self.config["critic"]
        for block in range(sizes["blocks"]):
            for layer in range(sizes["block_layers"]):
                name = f"critic/block_{block}_{layer}"
                kernel, bias = self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"]
                x = torch.cat([x, fn.leaky_relu(fn.conv2d(x, kernel, bias, padding=1), 0.2)], 1)
            x = self.dense(f"critic/transition_{block}", x.permute(0, 2, 3, 1))
            x = fn.max_pool2d(x.permute(0, 3, 1, 2), 2)
        x = fn.leaky_relu(self.dense("critic/mlp", x.permute(0, 2, 3, 1).flatten(1)), 0.2)
        scores = self.dense("critic/scores", x)
        return torch.einsum("nbn->nb", scores.view(scores.shape[1], -1, scores.shape[1]))

    def losses(self, tokens: Tensor, lengths: Tensor, noise: dict[str, Tensor]) -> list[Tensor]:
        """The generator's and the critic's. `tokens` has the axes side, class, row and time.

        With one class it is the likelihood stage, which has no critic.
        """
        (_, classes, rows, width), loss = tokens.shape, self.config["loss"]
        places = torch.arange(width + 1, device=DEVICE)
        said, sizes = tokens.flatten(0, 2), lengths.flatten()
        code, weights = self.encode(said, sizes), [1 / classes] * len(sizes)
        if loss["likelihood_weight"]:
            target = slice(classes * rows, (classes + 1) * rows)
            hint = (code[0][target] - code[0][:rows]) @ self.own("pattern/kernel")
            hint = loss["pattern_hint"] * hint * torch.rsqrt((hint**2).mean(1, True) + 1e-6)
            z = hint + math.sqrt(1 - loss["pattern_hint"] ** 2) * noise["hinted"]
            hinted = self.encode(said[:rows], sizes[:rows], z)
            code = list(map(torch.cat, zip(code, hinted, strict=True)))
            said, sizes = torch.cat([said, said[target]]), torch.cat([sizes, sizes[target]])
            weights += [loss["likelihood_weight"]] * rows
        labels = fn.pad(said, (0, 1)).masked_fill(places == sizes[:, None], self.eos)
        words, real = (
            fn.embedding(labels, self.own("embedding")).unbind(1),
            places <= sizes[:, None],
        )
        states, features = self.decode(code, width + 1, lambda step, _: words[step])
        each = fn.cross_entropy(self.logits(features[real]), labels[real], reduction="none")
        likelihood = each @ torch.tensor(weights, device=DEVICE).repeat_interleave(sizes + 1) / rows
        if classes == 1:
            return [likelihood]
        states = (states * real[..., None])[: 2 * classes * rows, :width]
        sources, targets = states.detach().chunk(2)

        chosen, gumbel = [], self.config["gumbel"]

        def sample(step: int, features: Tensor) -> Tensor:
            logits = self.logits(features).view(-1, rows, len(self.own("word_bias")))
            soft = ((logits + noise["gumbel"][step]) / gumbel["temperature"]).softmax(-1)
            chosen.append((best := soft.argmax(-1, keepdim=True)).flatten())
            if gumbel["straight_through"]:
                soft = torch.zeros_like(soft).scatter_(-1, best, 1) + (soft - soft.detach())
            return soft.flatten(0, 1) @ self.own("embedding")

        own = classes if self.config["critic"]["own_source"] else 1
        code = self.encode(said[: own * rows], sizes[: own * rows], noise["z"].repeat(own, 1))
        made = self.decode(code, width, sample)[0]
        length = ((torch.stack(chosen, 1) == self.eos).cumsum(1) == 0).sum(1, keepdim=True)
        made = (made * (places[:width] <= length)[..., None]).repeat(classes // own, 1, 1)

        distances = (self.critic(sources, targets) - self.critic(sources, made)).mean(1)
        mixed = torch.lerp(made.detach(), targets, noise["mix"].T.reshape(-1, 1, 1))
        scores = self.critic(sources, mixed.requires_grad_())
        (slope,) = torch.autograd.grad(scores.sum(), mixed, create_graph=True)
        penalties = ((slope.square().sum((1, 2)) + 1e-12).sqrt() - 1).square().view(classes, rows)
        hinge = fn.relu(distances[0] - distances[1:] + loss["alpha"]).mean()
        return [
            (1 - loss["beta"]) * distances[0] + loss["beta"] * hinge + likelihood,
            (loss["penalty_weight"] * penalties.mean(1) - distances).sum(),
        ]


def prepare(
    config: dict[str, Any], file: str, eos: int, bfloat16: bool = False
) -> Callable[[], dict[str, float]]:
    """The first step takes the given noise. Later ones draw their own."""
    arrays = {name: torch.tensor(array, device=DEVICE) for name, array in np.load(file).items()}
    tokens, lengths = arrays.pop("tokens").long(), arrays.pop("lengths").long()
    noise = {name: arrays.pop(name) for name in ("z", "hinted", "mix", "gumbel")}
    gan, given = Gan(config, arrays, eos), [noise]
    players = {player: gan.of(player) for player in ("generator", "critic")[: tokens.shape[1]]}
    optimizers = [torch.optim.Adam(own, 1e-4, (0.5, 0.9), fused=True) for own in players.values()]

    def fresh() -> dict[str, Tensor]:
        drawn = {name: torch.randn_like(noise[name]) for name in ("z", "hinted")}
        if len(players) == 1:
            return drawn
        gumbel = -torch.rand_like(noise["gumbel"]).clamp_(1e-30).log_().neg_().log_()
        return drawn | {"mix": torch.rand_like(noise["mix"]), "gumbel": gumbel}

    def run() -> dict[str, float]:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=bfloat16):
            losses = gan.losses(tokens, lengths, given.pop() if given else fresh())
        found = dict(zip(("loss", "critic_loss"), losses, strict=False))
        for loss, (player, own) in zip(losses, players.items(), strict=True):
            loss.backward(inputs=own, retain_graph=loss is not losses[-1])
            found[f"gradient_norm/{player}"] = nn.utils.get_total_norm([w.grad for w in own])
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return {name: value.item() for name, value in found.items()} | {"examples": tokens.shape[2]}

    return run


if __name__ == "__main__":
    serve(prepare)
