"""The one rule that keeps markup, formulas and control characters out of a paraphrase."""

from collections import Counter

import regex

# Stops, commas, quotation marks and dashes, in any script. Some scripts spell with joiners.
_PLAIN = r"\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Pd}¿¡…·・《》\u200c\u200d"
SYMBOL = rf"[[\p{{P}}\p{{S}}\p{{C}}\p{{Zl}}\p{{Zp}}]--[{_PLAIN}]]"

_SYMBOL = regex.compile(SYMBOL, regex.V1)
_SIDE_BY_SIDE = regex.compile(rf"[{SYMBOL}&&[!-~]]{{2}}", regex.V1)  # As `](` is in a link.
# A formula's sign with its word; a bullet or another mark that stands alone; a list's number.
_OPENING = regex.compile(
    r"\s*+\K(?:[-=+@\uff0d\uff1d\uff0b\uff20][^\s,:]*|[!-/:-@|•]++\s|\d++[.)]\s)|"
)
_NARROW = str.maketrans("\uff08\uff09\uff05", "()%")  # A translation changes their width.


def adds_symbols(source: str, output: str) -> bool:
    """Whether it has a symbol more often than its source, or newly opens as a formula or a list."""
    if _OPENING.match(output)[0] not in ("", _OPENING.match(source)[0]):
        return True
    return bool(_symbols(output) - _symbols(source))


def _symbols(text: str) -> Counter[str]:
    text = text.translate(_NARROW)
    return Counter(_SYMBOL.findall(text) + _SIDE_BY_SIDE.findall(text, overlapped=True))
