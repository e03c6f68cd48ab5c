"""Estimates one chip's arithmetic and temporary memory from a traced step, with no compiler.

The CPU's compiler cannot stand in for an accelerator's: it widens bfloat16 weights to float32, and
undoes rematerialisation. So this follows the step's operations in order, and holds each array from
the operation that makes it to the last that reads it, unless a compiler would fuse it away.
"""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import Jaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
# These read and write whole arrays. The others can be computed inside whatever reads them.
_KERNELS = ("dot_general", "conv_general", "scatter", "sort", "cum", "random_bits")
# A result is computed again for each reader if it comes from little more than its own size.
_MOST_TO_READ_AGAIN = 1.5

BytesOnAChip = Callable[[Any], int]


class Needs(NamedTuple):
    flops: int  # In matrix products and convolutions.
    temporary_bytes: int  # At the peak, beside the arguments and the results.


@dataclasses.dataclass(eq=False)
class _Array:
    shape_and_type: Any


class _Operation(NamedTuple):
    equation: JaxprEqn
    inputs: list[_Array]
    outputs: list[_Array]

    @property
    def is_kernel(self) -> bool:
        return self.equation.primitive.name.startswith(_KERNELS)

    @property
    def can_fuse(self) -> bool:
        return not self.is_kernel and not _bodies(self.equation)


def of_step(step: Jaxpr, bytes_on_a_chip: BytesOnAChip) -> Needs:
    """The results take no room of their own, as a step writes its new state over the old."""
    live_part, _ = dce_jaxpr(step, [True] * len(step.outvars))
    return _needs(live_part, bytes_on_a_chip)


def whole_bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def _needs(program: Jaxpr, bytes_on_a_chip: BytesOnAChip) -> Needs:
    operations: list[_Operation] = []
    results = _inline(program, [_Array(v.aval) for v in program.invars], operations)
    sources = _stored_sources(operations, set(results), bytes_on_a_chip)
    fused = {array for array, stored in sources.items() if array not in stored}
    first_use, last_use, flops, passing = dict[_Array, int](), dict[_Array, int](), 0, []
    for time, operation in enumerate(operations):
        arrays = [*operation.inputs, *operation.outputs]
        for stored in itertools.chain.from_iterable(sources.get(a, ()) for a in arrays):
            first_use.setdefault(stored, time)
            last_use[stored] = time
        inner = [_needs(body, bytes_on_a_chip) for body in _bodies(operation.equation)]
        flops += _flops(operation.equation, [needs.flops for needs in inner])
        passing.append(max((needs.temporary_bytes for needs in inner), default=0))
        if operation.is_kernel:  # For a moment its arrays are written out, and gathered.
            for array in set(arrays):
                held = 0 if array in fused else bytes_on_a_chip(array.shape_and_type)
                passing[-1] += whole_bytes(array.shape_and_type) - held
    changes = [0] * (len(operations) + 1)
    for array, time in first_use.items():
        changes[time] += (size := bytes_on_a_chip(array.shape_and_type))
        changes[last_use[array] + 1] -= size
    totals = map(sum, zip(itertools.accumulate(changes), [*passing, 0], strict=True))
    return Needs(flops, max(totals))


def _inline(
    program: Jaxpr, arguments: Sequence[_Array], operations: list[_Operation]
) -> list[_Array]:
    """Appends the program's operations and those of the functions it calls. Returns its results."""
    arrays: dict[Any, _Array] = dict(zip(program.invars, arguments, strict=True))

    def array_of(variable: Any) -> _Array:
        is_constant = isinstance(variable, Literal) or variable not in arrays
        return _Array(variable.aval) if is_constant else arrays[variable]

    for equation in program.eqns:
        inputs = list(map(array_of, equation.invars))
        if equation.primitive.name in _CALLS:
            outputs = _inline(_bodies(equation)[0], inputs, operations)
        elif equation.params.get("branches_platforms"):  # The last is for all but the CPU.
            outputs = _inline(_bodies(equation)[-1], inputs[1:], operations)
        else:
            outputs = [_Array(variable.aval) for variable in equation.outvars]
            operations.append(_Operation(equation, inputs, outputs))
        arrays.update(zip(equation.outvars, outputs, strict=True))
    return list(map(array_of, program.outvars))


def _stored_sources(
    operations: Sequence[_Operation], results: set[_Array], bytes_on_a_chip: BytesOnAChip
) -> dict[_Array, set[_Array]]:
    """For each temporary array: itself if it is stored, or else those it is computed from."""
    readers = defaultdict(list)
    for operation in operations:
        for array in set(operation.inputs):
            readers[array].append(operation)
    sources: dict[_Array, set[_Array]] = {}
    for operation in operations:
        stored = {source for array in operation.inputs for source in sources.get(array, ())}
        size = sum(bytes_on_a_chip(source.shape_and_type) for source in stored)
        reduces = operation.equation.primitive.name.startswith(("reduce_", "arg"))
        for array in set(operation.outputs) - results:
            is_cheap = size <= _MOST_TO_READ_AGAIN * bytes_on_a_chip(array.shape_and_type)
            has_one_fused_reader = [reader.can_fuse for reader in readers[array]] == [True]
            is_fused = operation.can_fuse and not reduces and (is_cheap or has_one_fused_reader)
            sources[array] = stored if is_fused else {array}
    return sources


def _bodies(equation: JaxprEqn) -> list[Jaxpr]:
    """The programs inside a call, a loop, a choice or a rematerialised block."""
    names = "jaxpr", "call_jaxpr", "body_jaxpr"
    found = [equation.params[name] for name in names if name in equation.params]
    return [getattr(body, "jaxpr", body) for body in equation.params.get("branches", found)]


def _flops(equation: JaxprEqn, inner: Sequence[int]) -> int:
    """Of a choice, the cheapest branch counts, as the time that follows is a lower bound."""
    name, params = equation.primitive.name, equation.params
    shapes = [variable.aval.shape for variable in (*equation.invars, *equation.outvars)]  # type: ignore[attr-defined]
    if name == "dot_general":
        (summed_axes, _), _ = params["dimension_numbers"]
        return 2 * math.prod(shapes[-1]) * math.prod(shapes[0][axis] for axis in summed_axes)
    if name == "conv_general_dilated":
        _, kernel, result = shapes
        taps = math.prod(kernel) // kernel[params["dimension_numbers"].rhs_spec[0]]
        return 2 * math.prod(result) * taps // math.prod(params["lhs_dilation"])
    if name == "while":
        return next(_constant_bounds(params["cond_jaxpr"]), 1) * inner[0]
    return (params["length"] if name == "scan" else 1) * min(inner, default=0)


def _constant_bounds(condition: Jaxpr) -> Iterator[int]:
    """Our loops count up from 0 to a constant."""
    for test in condition.eqns:
        if test.primitive.name == "lt" and isinstance(bound := test.invars[1], Literal):
            yield int(bound.val)
