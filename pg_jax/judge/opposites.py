"""Notices a common English word that a rewrite swaps for its opposite."""

import itertools

import regex

from pg_jax.judge.word_classes import is_content, stem
from pg_jax.text.words import words

# A model finds a word's opposite about as likely as the word, so ranking does not catch these.
_OPPOSITES = [
    pair.split("/")
    for pair in """
    open/close open/shut start/stop start/end start/finish begin/end before/after early/late
    first/last buy/sell lend/borrow send/receive win/lose won/lost gain/lose increase/decrease
    increase/reduce rise/fall rose/fell up/down high/low more/less more/fewer most/least
    big/small large/small long/short fast/slow hot/cold warm/cool old/new old/young good/bad
    best/worst better/worse easy/hard easy/difficult cheap/expensive rich/poor strong/weak
    safe/dangerous true/false right/wrong left/right love/hate accept/reject allow/forbid
    add/remove enter/exit arrive/leave inside/outside above/below on/off day/night
    morning/evening today/tomorrow today/yesterday tomorrow/yesterday always/sometimes
    all/some same/different sit/stand push/pull remember/forget black/white
    man/woman men/women boy/girl he/she mother/father husband/wife brother/sister son/daughter
    """.split()  # noqa: SIM905
]


def _forms(word: str) -> set[str]:
    stems, endings = (word.removesuffix("e"), word + word[-1]), ("ed", "ing", "er", "est")
    return {word, f"{word}s", *(stem + end for stem in stems for end in endings if len(word) > 2)}


_BASE_OF = {form: word for pair in _OPPOSITES for word in pair for form in _forms(word)}


_RELATIONS = ({"before", "after"}, {"above", "below"})
_POINTS_BACK = regex.compile(r"\b(?:before|after) (?:which|that|this|then)\b")
_COMPARATIVE = regex.compile(r"more|less|worse|\w+er")
_CLAUSE_END = regex.compile(r"[,;:!?]\s|\.\s|\b(?:but|yet|although|though|while|and)\b")
# Elsewhere "on" is a plain preposition, and "off" the end of a verb such as "pay off".
_SWITCH = regex.compile(
    r"\b(?:(?:turn|switch|power|toggl|log|sign)\w*|set|leave|left|keep|kept|stays?|is|are|was|were"
    r"|be|get|got|put)\b(?: \S+){0,5}? on\b(?! (?:a|an|\w+days?|\d+)\b)|\bon\b(?! [\w{<\[$%])"
)


def changes_to_an_opposite(source: str, output: str) -> bool:
    """Whether the output loses a word and gains its opposite, and does not make up for that."""
    texts = source.casefold(), output.casefold()
    before, after = ({_BASE_OF.get(word) for word in words(text)} for text in texts)
    lost, gained = before - after, after - before
    swaps = [
        (old, new)
        for pair in _OPPOSITES
        for old, new in (pair, pair[::-1])
        if old in lost and new in gained and not _is_harmless(old, new, *texts)
    ]
    return len(swaps) > 1 or any(not _is_converse(*swap, *texts) for swap in swaps)


def _is_harmless(old: str, new: str, source: str, output: str) -> bool:
    if "on" in (old, new):
        with_on, with_off = (source, output) if old == "on" else (output, source)
        verbs = set(regex.findall(r"(\w+) on\b", with_on))
        same_verb = verbs.intersection(regex.findall(r"(\w+) off\b", with_off))
        return not same_verb and not _SWITCH.search(with_on)
    # "Cheaper" is "less expensive".
    return any(
        f"less {word}" in text and not {"less", "more"} & set(words(other))
        for word, text, other in ((old, source, output), (new, output, source))
    )


def _is_converse(old: str, new: str, source: str, output: str) -> bool:
    """Whether the two sides trade places too, as "A before B" does in "B after A"."""
    if _POINTS_BACK.search(source) or _POINTS_BACK.search(output):
        return False
    if {old, new} in _RELATIONS:
        pivots = old, new
    elif _compares(old, source) and _compares(new, output):
        pivots = "than", "than"
    else:
        return False
    (first, second), (new_first, new_second) = map(_sides, (source, output), pivots)
    stayed = len(second & new_second)
    return len(second & new_first) > stayed and len(first & new_second) > stayed


def _compares(base: str, text: str) -> bool:
    found = words(text)
    return found.count("than") == 1 and any(
        _BASE_OF.get(word) == base and (before == "more" or _COMPARATIVE.fullmatch(word))
        for before, word in itertools.pairwise(["", *found])
    )


def _sides(text: str, pivot: str) -> tuple[set[str], set[str]]:
    """The stems that only the main clause has, and those that only the pivot's own clause has."""
    start, rest = [*regex.split(rf"\b{pivot}\b", text, maxsplit=1), ""][:2]
    own, end = [*_CLAUSE_END.split(rest, maxsplit=1), ""][:2]
    first, second = ({stem(w) for w in words(t) if is_content(w)} for t in (f"{start} {end}", own))
    return first - second, second - first
