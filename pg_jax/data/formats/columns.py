"""What a table's columns or a record's keys stand for, and the examples that its rows make."""

import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pg_jax.config import split_list
from pg_jax.data import labels
from pg_jax.data.examples import MAX_LANGUAGES, POSITIVE, Example
from pg_jax.data.formats import UNSTATED, Found, Reading, Skip
from pg_jax.errors import UserError
from pg_jax.text import languages

OPTION = "--columns (config.data.columns)"
UNKNOWN_LANGUAGE = "a language is not a code such as en"
NO_LABEL = "label=none"  # In the option, it says that no unread column is a label.
Rows = Iterable[tuple[int, Sequence[str]]]  # Each with its line or record number.
Roles = list[tuple[str, int]]  # A role or a language, and the index of its column.

_NAMES = {
    "source": "source src input original question1 sentence1 sent1 text1 texta 1string "
    "sourcesentence sourcetext",
    "target": "target tgt trg output paraphrase question2 sentence2 sent2 text2 textb 2string "
    "targetsentence targettext",
    "label": "label isduplicate quality",
    "source_lang": "sourcelang srclang sourcelanguage",
    "target_lang": "targetlang tgtlang trglang targetlanguage",
    "language": "language lang",
    "image_id": "imageid image",
    "caption": "caption",
    "text": "text sentence",
}
_ROLE_OF = {name: role for role, names in _NAMES.items() for name in names.split()}
_ROLES_USED = {  # By each kind of table.
    "pairs": ("source", "target", "label", "source_lang", "target_lang", "language", "image_id"),
    "captions": ("image_id", "caption", "language"),
    "text": ("text", "language"),
}
_NAMES_SHOWN = 10
_ROWS_SEEN = 100
_COUNTER = re.compile(r"|\d*(q?id|idx|index|no|nr)\d*|unnamed\d+|testid")

log = logging.getLogger(__name__)


class Side(NamedTuple):
    text: str
    language: str


def plain(name: str) -> str:
    """Drops the case, spacing and punctuation of a column's name."""
    return re.sub(r"[\W_]", "", name.lower())


def parse_option(option: str) -> list[tuple[str, str]]:
    """Returns each role and the name of its column, from `a,b[,label]` or `ROLE=NAME,...`."""
    pairs = []
    for index, item in enumerate(item for item in split_list(option) if item != NO_LABEL):
        role, named, name = item.partition("=")
        if not named:
            role, name = ("source", "target", "label", "")[min(index, 3)], item
        if not (known := role if role in _NAMES else languages.code(role)):
            raise UserError(f"{OPTION} has {item!r}; a role is a language or {', '.join(_NAMES)}.")
        pairs.append((known, name.strip()))
    if pairs and not kind_of(pairs):
        raise UserError(f"{OPTION} must name a source and a target, as in q1,q2 or en=1,es=2.")
    return pairs


def roles_of(names: Sequence[str], option: str = "") -> Roles | None:
    """Returns the columns' roles, or None if the names are of no table that we can read."""
    plains = list(map(plain, names))
    wanted = [(role, plain(name)) for role, name in parse_option(option) if not name.isdecimal()]
    if any(name in plains for _, name in wanted):
        found = [(role, plains.index(name)) for role, name in wanted if name in plains]
        return found if len(found) == len(wanted) and kind_of(found) else None
    roles = [(_ROLE_OF[name], i) for i, name in enumerate(plains) if name in _ROLE_OF]
    if "paraphrase" in plains and "source" not in dict(roles):  # It is one of the text.
        roles = [("source" if role == "text" else role, i) for role, i in roles]
    codes = [(code, i) for i, name in enumerate(names) if (code := languages.code(name))]
    codes = [(code, i) for code, i in codes if plains[i] not in (*_ROLE_OF, "idx")]
    common = [(code, i) for code, i in codes if len(code) == 2]
    if len(common) > 1 or len(codes) < sum(map(bool, plains)):  # Then `url` is no rare language.
        codes = common
    kind = kind_of(roles)
    if kind not in ("pairs", "captions") and len({plains[i] for _, i in codes}) > 1:
        english = [(code, i) for code, i in codes if code == "en"]
        return english + sorted(column for column in codes if column[0] != "en")
    return roles if kind else None


def kind_of(roles: Sequence[tuple[str, int | str]] | None) -> str | None:
    """Returns what a table with these roles holds: pairs, captions, languages or text."""
    names = [role for role, _ in roles or ()]
    if "source" in names and "target" in names:
        return "pairs"
    if "image_id" in names and "caption" in names:
        return "captions"
    if len(names) > 1 and _NAMES.keys().isdisjoint(names):
        return "languages"
    return "text" if "text" in names else None


def examples(
    name: str,
    header: Sequence[str],
    roles: Roles,
    rows: Rows,
    reading: Reading,
    default_languages: Sequence[str],
    skip: Skip,
) -> Found:
    rows = iter(rows)
    first = list(itertools.islice(rows, _ROWS_SEEN))
    rows, names = itertools.chain(first, rows), [role for role, _ in roles]
    kind = kind_of(roles)
    if kind == "languages":  # `id` and `no` are codes too.
        named_as_ids = {i for _, i in roles if len(roles) > 2 and _is_counter(header[i])}
        roles = [
            (c, i)
            for c, i in roles
            if not _holds_ids([cells[i] for _, cells in first[:20]], i in named_as_ids)
        ]
        if not 2 <= len(roles) <= MAX_LANGUAGES:
            count = "fewer than two" if len(roles) < 2 else f"over {MAX_LANGUAGES}"
            raise UserError(f"{name} has {count} columns of text. Give {OPTION}.")
    elif len(set(names)) < len(roles):
        raise UserError(
            f"{name} has two columns for the {max(names, key=names.count)}. Give {OPTION}."
        )
    used = {i for role, i in roles if role in _ROLES_USED.get(kind or "", (role,))}
    unused = [i for i in range(len(header)) if i not in used]
    if kind == "pairs" and "label" not in names and NO_LABEL not in split_list(reading.columns):
        for i in unused:
            cells = [cells[i] for _, cells in first]
            if not _is_counter(header[i]) and labels.may_be_labels(header[i], cells):
                raise _question_about_label(name, header, dict(roles), i)
    if not reading.other_columns:
        _warn_of_ignored(name, [header[i] for i in unused], kind)
        yield from _examples(rows, roles, default_languages, skip)
        return
    if reading.label_threshold:  # It turns the grades into 0 and 1.
        unused += [i for role, i in roles if role == "label" and i in used]
    column_of = _other_columns(header, unused, used, kind)
    others: dict[int, tuple[tuple[str, str], ...]] = {}

    def noting_others() -> Rows:
        for number, cells in rows:
            if kind != "captions":  # Only those are paired after all rows are read.
                others.clear()
            others[number] = tuple((key, cells[i]) for key, i in column_of.items())
            yield number, cells

    for number, example in _examples(noting_others(), roles, default_languages, skip):
        yield number, example._replace(others=others[number])


def _examples(rows: Rows, roles: Roles, default_languages: Sequence[str], skip: Skip) -> Found:
    kind, column_of = kind_of(roles), dict(roles)
    if kind == "languages":
        for number, cells in rows:
            yield from translations(number, [Side(cells[i], code) for code, i in roles], skip)
    elif kind == "pairs":
        yield from _pairs(rows, column_of, default_languages, skip)
    else:
        captions_in, column = defaultdict(list), column_of.get("language")
        for number, cells in rows:
            code = default_languages[-1] if column is None else languages.code(cells[column])
            if not code:
                skip(UNKNOWN_LANGUAGE, number)
            elif kind == "captions":
                image, caption = cells[column_of["image_id"]], cells[column_of["caption"]]
                captions_in[code].append((number, image, caption))
            else:
                yield number, Example("", cells[column_of["text"]], code, code)
        for code, found in captions_in.items():
            yield from captions(found, code, skip)


def translations(number: int, sides: Sequence[Side], skip: Skip) -> Found:
    """Yields an example for every two sides that are not blank.

    Among translations, two varieties of a language, such as zh-CN and zh-TW, are not a pair.
    """
    if len(sides) > MAX_LANGUAGES:
        skip(f"it has over {MAX_LANGUAGES} sides", number)
        return
    pairs = list(itertools.combinations([side for side in sides if side.text.strip()], 2))
    if len(sides) > 2 and len({side.language for side in sides}.difference(UNSTATED)) > 1:
        pairs = [(a, b) for a, b in pairs if a.language != b.language]
    if not pairs:
        skip("a side is empty", number)
    for source, target in pairs:
        yield number, Example(source.text, target.text, source.language, target.language)


def captions(rows: Iterable[tuple[int, str, str]], language: str, skip: Skip) -> Found:
    """Pairs each caption with the next one of its image, in a ring."""
    by_image = defaultdict(list)
    for number, image, caption in rows:
        if image.strip() and caption.strip():
            by_image[image.strip()].append((number, caption))
        else:
            skip("the image or the caption is empty", number)
    for image, found in by_image.items():
        for (number, source), (_, target) in itertools.pairwise(found + found[:1]):
            if len(found) == 1:
                skip("an image has only one caption", number)
            else:
                yield number, Example(source, target, language, language, POSITIVE, image)


def _is_counter(name: str) -> bool:
    return bool(plain(name) and _COUNTER.fullmatch(plain(name)))


def _question_about_label(
    name: str, header: Sequence[str], column_of: dict[str, int], index: int
) -> UserError:
    named = [f"{role}={header[i] or i + 1}" for role, i in column_of.items()]
    column = header[index] or index + 1
    if any(header) and not header[index]:
        remedy = "name it label in the header"
    else:
        remedy = f"give {OPTION} as {','.join(named)},label={column}"
    return UserError(
        f"{name}: does the column {column!r} say which pairs are paraphrases? If so, {remedy}. "
        f"If every pair is one, give {OPTION} as {','.join(named)},{NO_LABEL}."
    )


def _other_columns(
    header: Sequence[str], indices: Sequence[int], used: set[int], kind: str | None
) -> dict[str, int]:
    """Names them so that none is taken for the source, the label or the like in a new table."""
    column_of: dict[str, int] = {}
    for i in indices:
        name, role = header[i] or f"column_{i + 1}", _ROLE_OF.get(plain(header[i]))
        if i in used or (role and (kind, role) != ("text", "label")):
            name = f"original_{name}"
        while name in column_of:
            name += f"_{i + 1}"
        column_of[name] = i
    return column_of


def _warn_of_ignored(name: str, unused: Sequence[str], kind: str | None) -> None:
    if ignored := [cell[:30] for cell in unused if not _COUNTER.fullmatch(plain(cell))]:
        more = len(ignored) - _NAMES_SHOWN
        text = f"{name}: ignoring the columns {ignored[:_NAMES_SHOWN]}"
        text += f" and {more:,} more." if more > 0 else "."
        if kind == "text":
            text += f" It is read as plain text. If it holds pairs, give {OPTION}."
        log.warning(text)


def _pairs(rows: Rows, column_of: dict[str, int], default: Sequence[str], skip: Skip) -> Found:
    first, second = (
        column_of.get(f"{side}_lang", column_of.get("language")) for side in ("source", "target")
    )
    for number, cells in rows:
        source, target = cells[column_of["source"]], cells[column_of["target"]]
        a = default[0] if first is None else languages.code(cells[first])
        b = default[-1] if second is None else languages.code(cells[second])
        label = " ".join(cells[column_of["label"]].split()) if "label" in column_of else POSITIVE
        image = cells[column_of["image_id"]].strip() if "image_id" in column_of else ""
        if not source.strip() or not target.strip():
            skip("a side is empty", number)
        elif not a or not b:
            skip(UNKNOWN_LANGUAGE, number)
        elif not label:
            skip("the label is empty", number)
        else:
            yield number, Example(source, target, a, b, labels.standard(label), image)


def _holds_ids(cells: Sequence[str], named_as_id: bool) -> bool:
    """Returns whether a column holds row numbers or identifiers, and no sentences."""
    pattern = r"[\w.-]+" if named_as_id else r"[\w-]*\d[\w-]*"
    filled = [cell.strip() for cell in cells if cell.strip()]
    return bool(filled) and all(len(c) < 100 and re.fullmatch(pattern, c) for c in filled)
