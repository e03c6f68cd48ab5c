"""Lays the outputs for one input out as a tree, so that a shared beginning is read only once.

An input's beams and their corrections mostly differ in a word or two, so this takes about a
third of the tokens that a row for each would.

Shapes: B rows, L tokens read in a row, S outputs in a row, T tokens of an output.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Ids = tuple[int, ...]


class Choice(NamedTuple):
    """What was written for one prompt. Each output includes its end."""

    prompt: Ids
    right: Sequence[Ids]
    wrong: Sequence[Ids]

    @property
    def outputs(self) -> list[Ids]:
        return [*self.right, *self.wrong]

    def nodes(self) -> list[Ids]:
        """Each distinct run of tokens after which something is predicted, and its beginnings."""
        whole = [self.prompt + output for output in self.outputs]
        return list(dict.fromkeys(ids[:end] for ids in whole for end in range(1, len(ids))))


class Size(NamedTuple):
    tokens: int = 256
    outputs: int = 48
    output_tokens: int = 66


class Row(NamedTuple):
    token_L: Any
    position_L: Any
    sees_LxL: Any
    place_SxT: Any  # Where each token of an output is predicted.
    label_SxT: Any
    real_SxT: Any
    right_S: Any
    choice_S: Any  # The number of the choice that an output is in, or -1.


def packed(choices: Iterable[Choice], size: Size) -> list[list[Choice]]:
    """Puts each choice in the first row that has room. One that fits no row is left out."""
    rows: list[list[Choice]] = []
    rooms: list[np.ndarray] = []
    for choice in choices:
        need = np.array([len(choice.nodes()), len(choice.outputs)])
        if (need > size[:2]).any() or max(map(len, choice.outputs)) > size.output_tokens:
            continue
        index = next((i for i, room in enumerate(rooms) if (need <= room).all()), len(rows))
        if index == len(rows):
            rows.append([])
            rooms.append(np.array(size[:2]))
        rows[index].append(choice)
        rooms[index] -= need
    return rows


def laid_out(choices: Sequence[Choice], size: Size) -> Row:
    token_L, position_L = np.zeros((2, size.tokens), np.int32)
    sees_LxL = np.eye(size.tokens, dtype=bool)
    place_SxT, label_SxT = np.zeros((2, size.outputs, size.output_tokens), np.int32)
    real_SxT, right_S = np.zeros(place_SxT.shape, bool), np.zeros(size.outputs, bool)
    choice_S = np.full(size.outputs, -1, np.int32)
    first_place = slot = 0
    for number, choice in enumerate(choices):
        places = {node: first_place + i for i, node in enumerate(choice.nodes())}
        for node, place in places.items():
            token_L[place], position_L[place] = node[-1], len(node) - 1
            if len(node) > 1:
                sees_LxL[place] |= sees_LxL[places[node[:-1]]]
        for i, output in enumerate(choice.outputs):
            steps = range(len(output))
            place_SxT[slot, steps] = [places[choice.prompt + output[:step]] for step in steps]
            label_SxT[slot, steps], real_SxT[slot, steps] = output, True
            right_S[slot], choice_S[slot] = i < len(choice.right), number
            slot += 1
        first_place += len(places)
    return Row(token_L, position_L, sees_LxL, place_SxT, label_SxT, real_SxT, right_S, choice_S)


def log_probs(logits_LxV: jax.Array, row: Row) -> jax.Array:
    """Of each output, given its prompt."""
    each_SxT = logits_LxV[row.place_SxT, row.label_SxT]
    each_SxT -= jax.nn.logsumexp(logits_LxV, axis=-1)[row.place_SxT]
    return jnp.sum(each_SxT, axis=1, where=row.real_SxT)
