"""A text with terms that it alone must keep, such as its slots' values."""

import dataclasses
from typing import NamedTuple

from pg_jax.paraphrasing.options import Options


class Passage(NamedTuple):
    text: str
    keep: tuple[str, ...] = ()

    def options(self, shared: Options) -> Options:
        """The options of the whole job, with this text's terms added."""
        if not self.keep or shared.raw or "protected text" in shared.skip_checks:
            return shared
        return dataclasses.replace(shared, keep=(*shared.keep, *self.keep))
