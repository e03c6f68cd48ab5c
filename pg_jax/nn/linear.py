"""The linear layer of every model."""

import flax.linen as nn
import jax

from pg_jax.nn import lora, quantization
from pg_jax.nn.precision import matmul
from pg_jax.nn.scan import kept

INIT = nn.initializers.normal(0.02)
FAN_IN_INIT = nn.initializers.lecun_normal()


class Linear(nn.Module):
    """By default it is a Transformer's, whose matrix may be quantized or have a LoRA adapter."""

    features: int
    biased: bool = True
    lora_rank: int = 0
    large_bias: bool = False  # It is then added in float32.
    inputs_first: bool = False  # The matrix is inputs by outputs, and starts at `FAN_IN_INIT`.
    bfloat16: bool = False  # With `inputs_first`, this rounds the operands even of a float32 input.

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.inputs_first:
            kernel = self.param("kernel", FAN_IN_INIT, (x.shape[-1], self.features))
            y = matmul(x, kernel, self.bfloat16)
        else:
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


def dense(features: int, bfloat16: bool = False, name: str | None = None) -> Linear:
    """A `Linear` as the GAN and the recurrent baselines store it. Its result is float32."""
    return Linear(features, large_bias=True, inputs_first=True, bfloat16=bfloat16, name=name)
