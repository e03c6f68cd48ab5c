"""One module for each kind of file. `readers` chooses among them."""

import dataclasses
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from pg_jax.config import Config
from pg_jax.config.keys import number
from pg_jax.data.examples import Example
from pg_jax.errors import UserError
from pg_jax.text import languages

Found = Iterator[tuple[int, Example]]  # With its line or record number, and not yet tidied.
Skip = Callable[[str, int], None]  # Takes a reason and that number.

# Stand-ins for a source's and a target's language where a file has none. See `assumed_language`.
UNSTATED = ("source?", "target?")

_LINES_SHOWN = 5

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Reading:
    """The options that settle an ambiguous file. Each is a flag, and a key of `config.data`."""

    default_language: str = "en"
    columns: str = ""
    encoding: str = ""
    delimiter: str = ""
    quoting: str = "auto"
    label_threshold: float | None = None
    # This one is no flag. It is for writing the rows again, whole.
    other_columns: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        option = "--default-language (config.data.default_language)"
        object.__setattr__(
            self, "default_language", languages.required(self.default_language, option)
        )
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if len(self.delimiter) > 1 or self.delimiter in ('"', "\n", "\r"):
            raise UserError("--delimiter (config.data.delimiter) must be one character, or tab.")
        if need := number(0)(self.label_threshold or 0):
            raise UserError(f"--label-threshold must be {need}.")

    @classmethod
    def of(cls, data: Config) -> "Reading":
        return cls(*(data[field.name] for field in dataclasses.fields(cls) if not field.kw_only))


class Skipped:
    """Counts a source's rows that gave no example, by reason, and keeps their first lines."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, list[int]] = defaultdict(list)

    def __call__(self, reason: str, number: int) -> None:
        if number not in (first := self._first[reason]):
            self.counts[reason] += 1
            if len(first) < _LINES_SHOWN:
                first.append(number)

    def report(self, name: str) -> None:
        for reason, count in self.counts.items():
            where = ", ".join(map(str, self._first[reason])) + ", ..." * (count > _LINES_SHOWN)
            log.warning(f"{name}: skipped {count:,} where {reason} (line {where}).")
