"""Tells prose from commands, names and settings, by whether it is written as a sentence."""

import regex

_CAPITAL = regex.compile(r"\W*+(?:\p{Lu}[\p{Ll}\p{M}]*+\b(?![-/]\p{Lu})|\p{Lo})")
_MARKUP_FIRST = regex.compile(r"[{%*_\[`<]\S|# ")  # A placeholder, a link or a style.
_CLOSED = regex.compile(r"(?r)[^\s=./]\p{Sentence_Terminal}$")
_ANY_ENDING = regex.compile(r"(?r)[\p{Sentence_Terminal}…:\uff1a][\p{Quotation_Mark})]*$")
_COMMON_WORD = regex.compile(r"(?<![,:]) \p{Ll}[\p{Ll}\p{M}'\u2019]*+(?![\w=(/-]|[.:]\S)|\p{Lo}{2}")
_MARKED_AS_CODE = regex.compile(r"`[^`]*+`|\{[^{}]*+\}")
_CODE = regex.compile(r"=|&&| [*|] | --?\p{L}|^[\p{Ll}_]+: ")


def is_prose(text: str, source: str, may_be_a_setting: bool) -> bool:
    """It needs two of these: a sentence's opening, a closing mark, and no sign of code.

    `text` is how its `source` reads. A setting, such as "In progress", opens as a sentence
    does, so there only an ending tells them apart.
    """
    opens = bool(_CAPITAL.match(text) or _MARKUP_FIRST.match(source))
    closes = bool(_CLOSED.search(text))
    words = _MARKED_AS_CODE.sub("0", text)
    is_wordy = bool(_COMMON_WORD.search(words)) and not _CODE.search(words)
    if may_be_a_setting and not (is_wordy and _ANY_ENDING.search(text)):
        return False
    return opens + closes + is_wordy >= 2 and is_balanced(words)


def is_balanced(text: str) -> bool:
    """Whether each of its brackets and double quotation marks has a partner."""
    quotes = sum(map(text.count, '"“”„«»'))
    return quotes % 2 == 0 and all(text.count(a) == text.count(b) for a, b in ("()", "{}"))
