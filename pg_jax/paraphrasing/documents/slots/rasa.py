"""Reads the examples of a Rasa NLU file, and writes it again with more. Every other line stays."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import yaml
from etils import epath

from pg_jax.data import files
from pg_jax.errors import UserError
from pg_jax.paraphrasing.documents.tables import Row

SUFFIXES = (".yml", ".yaml")
MAX_CHARACTERS = 10_000_000
_LISTED = re.compile(r"( *- +)(\S.*)", re.DOTALL)
_LINE_END = re.compile(r"\r\n?|\n")
_ANCHOR_OR_ALIAS = re.compile(r"(?:^|[\s\[{,])[&*]\w")

log = logging.getLogger(__name__)


class _Example(NamedTuple):
    start: int  # These two bound its whole lines in the file.
    end: int
    text: str
    before: str  # These two are what its lines have around the text.
    after: str
    quoted: bool


class _Loader(yaml.SafeLoader):
    """Only an anchor's first alias repeats it, so the work grows no faster than the file."""

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent) and event.anchor:
            self.anchors[event.anchor] = yaml.ScalarNode("", "", node.start_mark, node.start_mark)
        return node


class RasaFile:
    """Offers its intents' examples as a `Table` offers its rows."""

    kind, field, columns = "yaml", "text", ("text",)

    def __init__(self, path: epath.Path, encoding: str, is_input: bool = True):
        self._path, lines, size = path, [], 0
        for line in files.undamaged_lines(path, files.encoding_of(path, encoding)):
            lines.append(line)
            if (size := size + len(line)) > MAX_CHARACTERS and is_input:
                raise UserError(f"{path} is over {MAX_CHARACTERS:,} characters. Split it.")
        self._source = "".join(lines)
        self._line_end = "\r\n" if "\r\n" in self._source else "\n"
        sections = [n for n in _values(self._parse(), "nlu") if isinstance(n, yaml.SequenceNode)]
        blocks = [block for section in sections for block in section.value]
        # An alias gives the same node again, and its examples are written only once.
        lists = {n: None for b in blocks if _values(b, "intent") for n in _values(b, "examples")}
        self._examples = sorted({example for node in lists for example in self._read(node)})
        if not self._examples and is_input:
            raise UserError(
                f"{path} has no `intent:` with `examples: |` under `nlu:`, as Rasa's do."
            )
        self.digest = hashlib.sha256(self._source.encode()).hexdigest()[:12]

    def rows(self) -> Iterator[Row]:
        return ({self.field: example.text} for example in self._examples)

    def read_back(self, output: epath.Path) -> Iterator[Row]:
        return RasaFile(output, "utf-8", is_input=False).rows()

    def header(self, added: Sequence[str]) -> str:
        return self._source[: self._examples[0].start]

    def lines(self, number: int, rows: Sequence[Row]) -> str:
        """Example `number` and its paraphrases, or none, and then all up to the next example."""
        example = self._examples[number - 1]
        text = self._source[example.start : example.end] if rows else ""
        for row in rows[1:]:
            new = row[self.field]
            if example.quoted:
                new = json.dumps(new, ensure_ascii=False)
            text += "" if text.endswith(("\n", "\r")) else self._line_end
            text += example.before + new + example.after
        stop = self._examples[number].start if number < len(self._examples) else None
        return text + self._source[example.end : stop]

    def _parse(self) -> yaml.Node | None:
        try:
            return yaml.compose(self._source, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = error.problem
        except yaml.reader.ReaderError as error:
            line = self._source.count("\n", 0, error.position) + 1
            problem = "it has a control character or a damaged byte"
        except (RecursionError, ValueError, OverflowError):
            raise UserError(f"{self._path} is nested too deeply, or has a broken escape.") from None
        raise UserError(f"{self._path}:{line}: this is not YAML: {problem}. Correct that line.")

    def _read(self, node: yaml.Node) -> Iterator[_Example]:
        if isinstance(node, yaml.ScalarNode) and node.style == "|":
            yield from self._listed(node)
        elif isinstance(node, yaml.SequenceNode) and not node.flow_style:
            for entry in node.value:
                if example := self._with_metadata(entry):
                    yield example
                else:
                    self._warn(entry.start_mark.line)
        elif node.value:
            self._warn(node.start_mark.line)

    def _listed(self, node: yaml.ScalarNode) -> Iterator[_Example]:
        """The `- example` lines of a block of text."""
        lines = self._source[node.start_mark.index : node.end_mark.index].splitlines(keepends=True)
        start = node.start_mark.index + len(lines[0])
        for number, line in enumerate(lines[1:], node.start_mark.line + 1):
            if match := _LISTED.fullmatch(line.rstrip()):
                yield _Example(start, start + len(line), match[2], match[1], self._line_end, False)
            elif line.strip() and not line.lstrip().startswith("#"):
                self._warn(number)
            start += len(line)

    def _with_metadata(self, entry: yaml.Node) -> _Example | None:
        """An entry `- text: example`. Its other keys are copied for each paraphrase."""
        texts = _values(entry, "text")
        if len(texts) != 1 or not isinstance(text := texts[0], yaml.ScalarNode):
            return None
        start = entry.start_mark.index - entry.start_mark.column
        text_end = self._end_of(text)
        line_end = _LINE_END.search(self._source, self._end_of(entry))
        end = line_end.end() if line_end else len(self._source)
        before, after = self._source[start : text.start_mark.index], self._source[text_end:end]
        own = self._source[text.start_mark.index : text_end]
        can_be_copied = (
            re.match(r" *- ", before)
            and not _ANCHOR_OR_ALIAS.search(before + own[:2] + after)
            and len(text.value.strip().splitlines()) == 1
        )
        return (
            _Example(start, end, text.value.strip(), before, after, True) if can_be_copied else None
        )

    def _end_of(self, node: yaml.Node) -> int:
        """Where its last value ends. A block's own end lies past the comments that follow it."""
        while isinstance(node, yaml.CollectionNode) and not node.flow_style:
            last = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
            if last.start_mark.index <= node.start_mark.index:  # It is an alias.
                break
            node = last
        start = node.start_mark.index
        return start + len(self._source[start : node.end_mark.index].rstrip())

    def _warn(self, line: int) -> None:
        log.warning(
            f"{self._path}:{line + 1} gets no paraphrases. Write `examples: |`, and under it one "
            "`- example` a line."
        )


def _values(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [value for name, value in pairs if name.value == key]
