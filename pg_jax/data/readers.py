"""Reads TSV and plain text into examples."""

import hashlib
import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Iterator

from etils import epath

from pg_jax.data import toy
from pg_jax.data.examples import POSITIVE, Example
from pg_jax.data.files import expand, read_lines
from pg_jax.errors import UserError

LANGUAGE = re.compile(r"[a-z]{2,3}([-_][A-Za-z]{2,4})?")
_SIDES = ("source", "target")
_PAIR_COLUMNS = (*_SIDES, "source_lang", "target_lang", "label")
_COLUMN_ALIASES = {
    "src": "source",
    "tgt": "target",
    "trg": "target",
    "src_lang": "source_lang",
    "tgt_lang": "target_lang",
    "trg_lang": "target_lang",
    "is_duplicate": "label",
}
_LABEL_ALIASES = {"1.0": "1", "true": "1", "0.0": "0", "false": "0"}

Row = tuple[int, list[str]]  # A line's number and its fields.

log = logging.getLogger(__name__)


def read_pairs(spec: str, default_language: str) -> Iterator[Example]:
    """Reads comma-separated TSV files or globs, or a built-in toy corpus."""
    if spec in toy.CORPORA:
        yield from toy.CORPORA[spec]()
        return
    for path in expand(spec):
        log.info(f"Reading {path}.")
        yield from _read_tsv(path, _languages_in_name(path) or [default_language])


def read_text(spec: str, default_language: str) -> Iterator[Example]:
    """Reads comma-separated text files or globs, one sentence a line."""
    for path in expand(spec):
        language = (_languages_in_name(path) or [default_language])[-1]
        log.info(f"Reading {path} as {language}.")
        for _, line in read_lines(path):
            if sentence := " ".join(line.split()):
                yield Example("", sentence, language, language)


def fingerprint(spec: str) -> str:
    """A digest of what the files hold and the languages in their names, to notice a change."""
    digest = hashlib.sha256()
    for path in [] if spec in toy.CORPORA else expand(spec):
        digest.update(repr(_languages_in_name(path)).encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _languages_in_name(path: epath.Path) -> list[str]:
    """The `es` of `news.es.txt.gz` or `news.es`; both of `news.en-es.tsv`."""
    name = re.sub(r"(\.txt|\.tsv)?(\.gz)?$", "", path.name)
    match = re.search(r"\.([a-z]{2})(?:[-.]([a-z]{2}))?$", name)
    return [language for language in match.groups() if language] if match else []


def _read_tsv(path: epath.Path, languages: list[str]) -> Iterator[Example]:
    rows = _rows(path)
    number, header = next(rows, (0, []))
    if not header:
        raise UserError(f"{path} is empty.")
    names = [_COLUMN_ALIASES.get(name, name) for name in header]
    if all(side in names for side in _SIDES):
        examples = _pair_columns(path, names, rows, languages)
    elif "image_id" in names and "caption" in names:
        examples = _caption_columns(names, rows, languages[-1])
    elif len(names) >= 2 and all(LANGUAGE.fullmatch(name) for name in names):
        examples = _language_columns(path, names, rows)
    else:
        raise UserError(
            f"{path}:{number}: the header must name tab-separated columns, either languages "
            f"(en, es), source and target, or image_id and caption, "
            f"but reads {' '.join(header)[:60]!r}. Plain text goes in config.data.monolingual."
        )
    incomplete = []
    for number, of_row in examples:
        yield from of_row
        if not of_row:
            incomplete.append(number)
    if incomplete:
        first = ", ".join(map(str, incomplete[:5]))
        log.warning(f"{path}: skipped {len(incomplete):,} rows that make no pair (line {first}).")


def _rows(path: epath.Path) -> Iterator[Row]:
    width = 0
    for number, line in read_lines(path):
        if line.strip():
            fields = [" ".join(field.split()) for field in line.split("\t")]
            if len(fields) != (width := width or len(fields)):
                raise UserError(
                    f"{path}:{number}: {len(fields)} tab-separated fields, "
                    f"but the header has {width}. Mend or remove the line."
                )
            yield number, fields


def _pair_columns(
    path: epath.Path, names: list[str], rows: Iterator[Row], languages: list[str]
) -> Iterator[tuple[int, list[Example]]]:
    if ignored := [name for name in names if name not in _PAIR_COLUMNS]:
        log.warning(f"{path}: ignoring the columns {ignored}. A label's column is named label.")
    defaults = {"source_lang": languages[0], "target_lang": languages[-1], "label": POSITIVE}
    for number, fields in rows:
        row = defaults | dict(zip(names, fields, strict=True))
        row["label"] = _LABEL_ALIASES.get(row["label"].lower(), row["label"])
        example = Example(*(row[name] for name in _PAIR_COLUMNS))
        for language in (example.source_lang, example.target_lang):
            if language and not LANGUAGE.fullmatch(language):
                raise UserError(f"{path}:{number}: {language!r} is not a language code such as en.")
        yield number, [example] if all(example) else []


def _caption_columns(
    names: list[str], rows: Iterator[Row], language: str
) -> Iterator[tuple[int, list[Example]]]:
    """Pairs each caption with the next one of its image, in a ring."""
    by_image = defaultdict(list)
    for number, fields in rows:
        image, caption = fields[names.index("image_id")], fields[names.index("caption")]
        if image and caption:
            by_image[image].append((number, caption))
        else:
            yield number, []
    for captions in by_image.values():
        for (number, source), (_, target) in itertools.pairwise(captions + captions[:1]):
            yield number, [Example(source, target, language, language)] if captions[1:] else []


def _language_columns(
    path: epath.Path, names: list[str], rows: Iterator[Row]
) -> Iterator[tuple[int, list[Example]]]:
    first_rows = list(itertools.islice(rows, 20))
    for i, name in enumerate(names):  # `id` and `no` are language codes too.
        if first_rows and all(fields[i].isdigit() for _, fields in first_rows):
            raise UserError(
                f"{path}: the column {name!r} holds numbers, not a language. Remove it."
            )
    for number, fields in itertools.chain(first_rows, rows):
        present = [side for side in zip(fields, names, strict=True) if side[0]]
        pairs = itertools.combinations(present, 2)
        yield number, [Example(source, target, a, b) for (source, a), (target, b) in pairs]
