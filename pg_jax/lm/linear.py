"""The Transformer's linear layer. Its matrix may be quantized, and may have a LoRA adapter."""

import flax.linen as nn
import jax

from pg_jax.lm.transformer_config import TransformerConfig
from pg_jax.nn import lora, quantization
from pg_jax.nn.scan import kept

INIT = nn.initializers.normal(0.02)


class Linear(nn.Module):
    config: TransformerConfig
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        # Outputs by inputs: a CPU multiplies a few rows by this layout faster.
        kernel = quantization.weight(self, "kernel", INIT, (self.features, x.shape[-1]))
        y = quantization.project(x, kernel)
        if self.config.lora_rank:
            y += lora.correction(self, x, self.features, self.config.lora_rank)
        y = kept(y)
        if self.name in self.config.traits.biased:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            y += bias if self.config.traits.large_biases else bias.astype(y.dtype)
        return y
