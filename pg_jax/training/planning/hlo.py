"""Reads one device's compiled program from its HLO text, `compiled.as_text()`.

XLA's own cost analysis takes each loop once, and jaxlib's instructions do not give their shapes
or attributes except as text.
"""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*\{\n((?:  .*\n)*)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"%(\S+) = (.*?) ([a-z][a-z\d-]*)\((.*?)\)(, .*|$)", re.MULTILINE)
_ARRAY = re.compile(r"\b(pred|[a-z]+\d\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([^\s,}]+)")
_CALLED = re.compile(r", (calls|to_apply|body|condition|\w+_computations?)=(\{.*?\}|[^\s,]+)")
COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_UNKNOWN_TRIPS = 8  # The one loop that ends early is the cross-entropy's, over eight chunks.


class Array(NamedTuple):
    dtype: str  # As XLA spells it: f32, bf16, pred.
    shape: tuple[int, ...]


@dataclasses.dataclass(eq=False, repr=False)
class Instruction:
    opcode: str
    results: list[Array]
    operands: list["Instruction"]
    literal: str  # What stands in its brackets.
    attributes: str
    called: dict[str, list["Instruction"]]  # The computations that its attributes name.

    def find(self, pattern: str) -> str:
        """The pattern's first group in the attributes, or nothing."""
        match = re.search(pattern, self.attributes)
        return match[1] if match else ""


class Collective(NamedTuple):
    kind: str  # One of COLLECTIVES.
    arrays: list[Array]  # What one device holds after it.
    times: int  # In one run of the program.


def size(arrays: Iterable[Array]) -> int:
    """In bytes."""
    bits = 0
    for dtype, shape in arrays:
        width = re.search(r"\d+", dtype)
        bits += math.prod(shape) * (int(width[0]) if width else 8)
    return bits // 8


def kernels(text: str) -> list[tuple[Instruction, int]]:
    """Each instruction and how often it runs. Loops and calls are opened, but fusions are not."""
    return list(_unrolled(_parse(text), 1))


def fused(kernel: Instruction) -> Iterator[Instruction]:
    """The kernel, and all that is inside it. Of a choice, that is every branch."""
    yield kernel
    for body in kernel.called.values():
        for step in body:
            yield from fused(step)


def collectives(text: str) -> list[Collective]:
    """Works on programs for CPUs, GPUs and TPUs."""
    found, channels = [], set()
    for kernel, times in kernels(text):
        for step in fused(kernel):
            if (kind := step.opcode.removesuffix("-start")) not in COLLECTIVES:
                continue
            # A TPU's compiler spreads an overlapped collective over several fusions.
            if kernel.opcode == "fusion" and (channel := step.find(r"channel_id=(\d+)")):
                if channel in channels:
                    continue
                channels.add(channel)
            arrays, count = step.results, len(step.operands)
            if len(arrays) > count and kind != step.opcode:  # A start lists its operands first.
                arrays = arrays[count : 2 * count]
            found.append(Collective(kind, arrays, times))
    return found


def _parse(text: str) -> list[Instruction]:
    """Returns the entry computation. The text defines each name before it uses it."""
    computations: dict[str, list[Instruction]] = {}
    for is_entry, name, lines in _COMPUTATION.findall(text):
        body: dict[str, Instruction] = {}
        for value, type_, opcode, literal, attributes in _INSTRUCTION.findall(lines):
            results = [
                Array(dtype, tuple(map(int, re.findall(r"\d+", shape))))
                for dtype, shape in _ARRAY.findall(type_)
            ]
            called = {
                key: [step for callee in _NAME.findall(names) for step in computations[callee]]
                for key, names in _CALLED.findall(attributes)
            }
            operands = [body[operand] for operand in _NAME.findall(literal)]
            body[value] = Instruction(opcode, results, operands, literal, attributes, called)
        computations["ENTRY" if is_entry else name] = list(body.values())
    return computations["ENTRY"]


def _unrolled(body: list[Instruction], times: int) -> Iterator[tuple[Instruction, int]]:
    for step in body:
        if step.opcode == "while":
            yield from _unrolled(step.called["body"], times * _trips(step))
        elif step.opcode.endswith(("-done", "async-update")):
            continue
        elif step.opcode in ("call", "call-start"):
            yield from _unrolled(step.called["to_apply"], times)
        elif "calls" in step.called and step.opcode != "fusion":  # It runs beside other work.
            yield from _unrolled(step.called["calls"], times)
        else:
            yield step, times


def _trips(loop: Instruction) -> int:
    """A TPU's compiler does not note the count, but its loops count up from 0 to a constant."""
    if known := loop.find(r'known_trip_count":\{"n":"(\d+)"'):
        return int(known)
    for test in loop.called["condition"]:
        if test.find(r"direction=(\w+)") == "LT" and test.operands[1].opcode == "constant":
            counter, bound = test.operands
            if index := counter.find(r", index=(\d+)"):
                terms = loop.called["body"][-1].operands[int(index)].operands
                strides = [int(term.literal) for term in terms if term.opcode == "constant"]
                return math.ceil(int(bound.literal) / max(strides, default=1))
    return _UNKNOWN_TRIPS
