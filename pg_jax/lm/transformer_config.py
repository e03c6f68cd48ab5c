"""The sizes of a Transformer, and the traits in which the families of models differ."""

import dataclasses
from typing import Any, NamedTuple

from pg_jax.errors import UserError


class Traits(NamedTuple):
    """The defaults are Llama's."""

    rotary: bool = True  # Otherwise positions have a learned embedding.
    rms_norm: bool = True  # Otherwise LayerNorm.
    gated: bool = True  # The MLP multiplies its activation by a second projection.
    gelu: bool = False  # Otherwise SiLU.
    biased: tuple[str, ...] = ()  # The projections that have a bias.
    query_key_norm: bool = False  # Each head's queries and keys are normalised.
    output_norms: bool = False  # So is what attention and the MLP add to the state.
    scaled_embedding: bool = False  # Tokens are multiplied by the root of the width.
    # Rounding a key would lose all but its bias, so attention and its cache stay in float32.
    large_biases: bool = False


_QKV = ("query", "key", "value")
BLOCKS = {
    "gpt2": Traits(
        rotary=False, rms_norm=False, gated=False, gelu=True, biased=(*_QKV, "output", "up", "down")
    ),
    "llama": Traits(),
    "mistral": Traits(),
    "qwen2": Traits(biased=_QKV, large_biases=True),
    "qwen3": Traits(query_key_norm=True),
    "gemma3": Traits(gelu=True, query_key_norm=True, output_norms=True, scaled_embedding=True),
}


@dataclasses.dataclass(frozen=True)
class TransformerConfig:
    vocab_size: int
    languages: int
    blocks: str  # One of BLOCKS.
    layers: int
    width: int
    heads: int
    inner_width: int
    max_length: int
    kv_heads: int = 0  # 0 means as many as `heads`.
    head_width: int = 0  # 0 means `width / heads`.
    attention_scale: float = 0.0  # Of the scores. 0 means one over the root of the head's width.
    tied_output: bool = True  # The token embedding also makes the logits.
    window: int = 0  # The most tokens that one attends to, itself included. 0 means all.
    global_every: int = 0  # Every so many layers, one has no window.
    rotary_base: float = 10_000.0
    rotary_scaling: float = 1.0  # Rotations are this many times slower.
    rotary_trained_length: int = 0  # With this, only the slow ones are, as in Llama 3.
    window_rotary_base: float = 0.0  # With this, layers with a window use it, and no scaling.
    norm_epsilon: float = 1e-5
    dropout: float = 0.0
    language_width: int = 0  # Of a in Eq. 5; 0 leaves it out.
    language_at_input: bool = False
    lora_rank: int = 0
    bfloat16: bool = False  # The type of the activations. Weights stay in float32.
    remat: bool = False  # Keep only each block's input for the backward pass.
    fused_attention: bool = False  # Only without a cache.

    @property
    def traits(self) -> Traits:
        return BLOCKS[self.blocks]

    @property
    def key_width(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def layer_kinds(self) -> list["TransformerConfig"]:
        """The settings of most layers, and then those of the layers with no window, if any."""
        usual = self
        if self.window and self.window_rotary_base:
            usual = dataclasses.replace(self, rotary_base=self.window_rotary_base, rotary_scaling=1)
        return [usual, dataclasses.replace(self, window=0)] if self.global_every else [usual]

    def kind_of(self, layer: int) -> int:
        return int(self.global_every > 0 and (layer + 1) % self.global_every == 0)

    def training_flops(self, tokens: Any, squared_lengths: Any) -> Any:
        """6 for each weight in a product, plus attention (Chowdhery et al. 2022, appendix B).

        A frozen weight has no gradient, and so costs 4. The adapters' few are left out. Attention
        counts within each pair, so it takes the sum of the squares of their lengths.
        """
        attention = 2 * self.width * (self.heads + self.key_heads) * self.key_width
        mlp = (3 if self.traits.gated else 2) * self.width * self.inner_width
        output = (self.width + self.language_width) * self.vocab_size
        products = (4.0 if self.lora_rank else 6.0) * (self.layers * (attention + mlp) + output)
        scores = 12.0 * self.layers * self.heads * self.key_width
        return products * tokens + scores * squared_lengths


def check_heads(blocks: str, width: int, heads: int, head_width: int = 0) -> None:
    paired = 2 if BLOCKS[blocks].rotary else 1  # Rotation takes features in pairs.
    if head_width % paired:
        raise UserError(f"config.model.head_width is {head_width}, but must be even.")
    if not head_width and width % (heads * paired):
        raise UserError(
            f"config.model.width is {width}, but with config.model.heads={heads} "
            f"must be a multiple of {heads * paired}."
        )
