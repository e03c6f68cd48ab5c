"""The Transformers' linear layer. Its matrix may be quantized, and may have a LoRA adapter."""

import flax.linen as nn
import jax

from pg_jax.nn import lora, quantization
from pg_jax.nn.scan import kept

INIT = nn.initializers.normal(0.02)


class Linear(nn.Module):
    features: int
    biased: bool = True
    lora_rank: int = 0
    large_bias: bool = False  # It is then added in float32.

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        # Outputs by inputs: a CPU multiplies a few rows by this layout faster.
        kernel = quantization.weight(self, "kernel", INIT, (self.features, x.shape[-1]))
        y = quantization.project(x, kernel)
        if self.lora_rank:
            y += lora.correction(self, x, self.features, self.lora_rank)
        y = kept(y)
        if self.biased:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            y += bias if self.large_bias else bias.astype(y.dtype)
        return y
