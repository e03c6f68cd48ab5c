"""What site generators read as code or commands, though CommonMark reads it as text."""

from collections import Counter
from collections.abc import Iterator

import regex

from pg_jax.text.spans import Span, joined

_NAME = r"[A-Za-z][\w.-]*+"
# Each finds what opens or closes a stretch, and its name. With no name, it closes the latest.
_PAIRS = [
    regex.compile(pattern, regex.M)
    for pattern in (
        r"\{(?P<open>)|\}(?P<close>)",  # A template's tag or comment, or MDX's JavaScript.
        r"= ?`(?P<open>)|`;?(?P<close>)\r?$",  # A string in that JavaScript.
        rf"\{{(?:%-?|\{{[<%#]?) *+(?:(?:end|/)(?P<close>{_NAME})|(?P<open>{_NAME}))",
        rf"<(?P<open>{_NAME})|</(?P<close>{_NAME})>|/>(?P<close>)",
        rf"(?::::|///)(?<=^[ \t>]*...)[:/]*+[ {{.]*+(?:(?P<open>{_NAME})|(?P<close>)\r?$)",
    )
]
# Blocks that are known to hold prose. Any other could hold code, a diagram or a program's output.
_PROSE_BLOCKS = frozenset(
    """
    if unless for block note tip info hint important warning caution danger attention seealso
    admonition alert aside callout notice blockquote details accordion card step steps
    tab tabs tabitem tab-item tab-set div section
    """.split()  # noqa: SIM905
)
_STARTS_A_LINE = regex.compile(r"(?<=(?:\A|[\r\n])[ \t>]{0,99})")
_ENDS_A_LINE = regex.compile(r"[ \t]*+(?:[\r\n]|\Z)")
COMMAND = regex.compile(
    # MDX's imports, and a fence that is too far indented, run to the paragraph's end.
    r"\A(?:import|export)\s(?s:.*)|(?:^|(?<=\r))[ \t>]*+\K(?:(?:```|~~~)(?s:.*)"
    r"|(?::::|:[\w-]++:(?!\S)|[:%] |!!!|\?\?\?|===|///|<<<|--8<|\||\*\[|\[!\w)(?:[ \t]*+\S)*)"
    r"|(?<= )\{ ?[:.#][^{}]*+\}(?![^\r\n])",  # A block's attributes.
    regex.M,
)


def stretches(text: str) -> list[Span]:
    """Each tag, and all that lies between a pair of tags, in order. Blank the code out first."""
    return joined(span for pattern in _PAIRS for span in _between(pattern, text))


def fills_its_lines(text: str, place: Span) -> bool:
    return bool(_STARTS_A_LINE.match(text, place.start) and _ENDS_A_LINE.match(text, place.end))


def _between(pattern: regex.Pattern[str], text: str) -> Iterator[Span]:
    opened: list[tuple[str, int]] = []
    names = Counter[str]()
    for tag in pattern.finditer(text):
        if tag["open"] is not None:
            opened.append((tag["open"], tag.start()))
            names[tag["open"]] += 1
        elif opened and (not tag["close"] or names[tag["close"]]):
            name, wanted = None, tag["close"] or opened[-1][0]
            while name != wanted:  # Those in between have no closing tags.
                name, start = opened.pop()
                names[name] -= 1
            is_a_block = all(_STARTS_A_LINE.match(text, at) for at in (start, tag.start()))
            if not (is_a_block and tag[0] != "/>" and wanted.lower() in _PROSE_BLOCKS):
                yield Span(start, tag.end())
