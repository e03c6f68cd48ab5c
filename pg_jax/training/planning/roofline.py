"""A compiled program's arithmetic, and a lower bound on its time on an H100."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pg_jax.training.planning import hlo
from pg_jax.training.planning.hlo import Instruction, size

# These three are rates that an H100 reaches, which are below its data sheet's.
_BYTES_A_SECOND, _BFLOAT16_FLOPS, _FLOAT32_FLOPS = 3.0e12, 790e12, 395e12
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_FREE |= {"partition-id", "replica-id", "opt-barrier"}


def flops(text: str) -> int:
    """Of one device, in matrix products and convolutions."""
    return sum(
        times * _flops(step) for kernel, times in hlo.kernels(text) for step in hlo.fused(kernel)
    )


def seconds_on_an_h100(text: str) -> float:
    """Each kernel takes the longer of its arithmetic and its memory traffic.

    Collectives and the launching of kernels take no time here, so no step is this fast.
    """
    seconds = 0.0
    for kernel, times in hlo.kernels(text):
        steps = list(hlo.fused(kernel))
        if kernel.opcode in _FREE or any(s.opcode.startswith(hlo.COLLECTIVES) for s in steps):
            continue
        arithmetic = sum(_flops(step) / _rate(step) for step in steps if _flops(step))
        seconds += times * max(arithmetic, _traffic(kernel) / _BYTES_A_SECOND)
    return seconds


def _rate(product: Instruction) -> float:
    return _BFLOAT16_FLOPS if product.operands[0].results[0].dtype == "bf16" else _FLOAT32_FLOPS


def _is_cublas(step: Instruction) -> bool:
    return step.opcode == "custom-call" and "cublas" in step.attributes


def _flops(step: Instruction) -> int:
    if step.opcode == "convolution":  # A TPU's compiler writes every product as one.
        return _convolution_flops(step)
    if step.opcode != "dot" and not _is_cublas(step):
        return 0
    axes = re.findall(r"\d+", step.find(r"lhs_contracting_dim[^{[]*[{[](.*?)[]}]"))
    depth = math.prod(step.operands[0].results[0].shape[int(axis)] for axis in axes)
    return 2 * math.prod(step.results[0].shape) * depth


def _convolution_flops(step: Instruction) -> int:
    labels = re.split("_|->", step.find(r"dim_labels=([^\s,]+)"))
    inputs, kernel, outputs = (
        dict(zip(axes, source.results[0].shape, strict=True))
        for axes, source in zip(labels, (*step.operands, step), strict=True)
    )
    window = dict(part.split("=") for part in step.find(r"window=\{(.*?)\}").split())
    products = outputs["b"] * outputs["f"] * kernel["i"]
    for axis in filter(str.isdecimal, labels[0]):
        settings = (
            int(window[key].split("x")[int(axis)].split("_")[0]) if key in window else default
            for key, default in [("stride", 1), ("pad", 0), ("lhs_dilate", 1), ("rhs_dilate", 1)]
        )
        products *= _taps(inputs[axis], kernel[axis], outputs[axis], *settings)
    return 2 * products


@functools.cache
def _taps(
    inputs: int, kernel: int, outputs: int, stride: int, pad: int, spread: int, kernel_spread: int
) -> int:
    """Counts the pairs of an output and a kernel place that meet neither padding nor a hole."""
    places = np.arange(outputs)[:, None] * stride + np.arange(kernel) * kernel_spread - pad
    return int(np.sum((places >= 0) & (places < inputs * spread) & (places % spread == 0)))


def _traffic(kernel: Instruction) -> int:
    """The bytes that it reads and writes."""
    if kernel.opcode == "fusion":
        return max(size(kernel.results) + sum(_bytes_read(kernel.called["calls"])), 0)
    if kernel.opcode == "dynamic-update-slice":
        return 2 * size(kernel.operands[1].results)
    written = kernel.results[:1] if _is_cublas(kernel) else kernel.results  # Then comes scratch.
    return size(written) + sum(size(operand.results) for operand in kernel.operands)


def _bytes_read(fusion: list[Instruction]) -> Iterator[int]:
    """A parameter that is only sliced, or updated in place, counts for that part alone."""
    uses = defaultdict(list)
    for step in fusion:
        for place, operand in enumerate(step.operands if step.opcode != "bitcast" else []):
            while operand.opcode == "bitcast":
                operand = operand.operands[0]
            uses[operand].append((step.opcode if place == 0 else "other", step))
    for parameter in (step for step in fusion if step.opcode == "parameter"):
        whole, kinds = size(parameter.results), {kind for kind, _ in uses[parameter]}
        if kinds and kinds <= {"dynamic-update-slice", "scatter"}:
            kind, user = uses[parameter][0]
            # The whole was counted among the results, but is not written.
            yield size(user.operands[2 if kind == "scatter" else 1].results) - whole
        elif kinds and kinds <= {"slice", "dynamic-slice", "gather"}:
            yield min(whole, sum(size(user.results) for _, user in uses[parameter]))
        else:
            yield whole
