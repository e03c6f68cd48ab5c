"""Tells a question from a statement, also where it was typed without its question mark."""

import regex

_MARK = regex.compile(r"[?¿\uff1f\u061f]")
_WH = r"(?:what|which|who|whose|why|how|where|when)"
_VERB = r"(?:am|is|are|was|were|does|did|has|can|could|should|would|shall|must)"
_ALSO_A_COMMAND = r"(?:do|have|will|may)"
_SUBJECT = r"(?:i|you|u|we|they)"
_WORDED_AS_ONE = {
    "en": rf"(?:^|, (?!who|which))"  # A clause opens with:
    rf"(?:{_VERB} (?!not\b|be\b)|{_ALSO_A_COMMAND} {_SUBJECT}\b"  # is it, do you,
    rf"|{_WH}(?:['\u2019]?s| to| {_VERB}| {_ALSO_A_COMMAND})\b"  # where is, how to,
    rf"|(?:what|which|who|why|how) (?!(?:an?|it|the|{_SUBJECT})\b))"  # which train,
    rf"|\b(?:can|could|should|would|{_WH} (?:{_VERB}|do)) {_SUBJECT}\b"  # or after a run-on.
    r"|\bis (?:it|there)\b",
    "de": r"^(?:was|wer|wen|wem|wie|wo|woher|wohin|wann|warum|wieso|welche\w?)\b",
    "es": r"^(?:\w+ )?(?:qué|quién|cuál|cómo|dónde|cuándo|cuánt[oa])(?:e?s)?\b",
    "fr": r"^(?:comment|pourquoi|où|combien|quel(?:le)?s?)\b|\best-ce\b",
}


def changes_a_question(source: str, output: str, language: str) -> bool:
    if _MARK.search(source):
        return not _MARK.search(output)
    if _asks(source, language):  # Its paraphrase may be as bare, but may not end as a statement.
        return not (_MARK.search(output) or output[-1:].isalnum())
    return _asks(output, language)


def _asks(text: str, language: str) -> bool:
    if _MARK.search(text):
        return True
    wording = _WORDED_AS_ONE.get(language)
    return bool(wording and text[-1:].isalnum() and regex.search(wording, text.casefold()))
