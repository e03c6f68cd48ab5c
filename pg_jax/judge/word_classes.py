"""The few kinds of word whose loss or exchange nearly always changes a sentence's meaning."""

import functools
from collections import Counter

import regex

_CLAUSE = r"[^,;.!?]*"  # Where negatives agree, as in "no ... nunca", a clause counts once.
_NEGATIONS = {
    "en": r"\b(?:not|no|never|none|nobody|nothing|nowhere|neither|cannot|without|unable"
    r"|(?:do|does|did|is|are|was|were|ha(?:ve|s|d)|ca|wo|ai|[cw]ould|should|must)nt)\b"
    r"|n['\u2019]t\b",
    "de": r"\b(?:nicht|nichts|nie|niemals|niemand\w*|nirgend\w+|kein\w*|weder|ohne)\b",
    "es": rf"\b(?:no|nunca|jamás|nada|nadie|ning[uú]n\w*|tampoco|sin)\b{_CLAUSE}",
    "fr": rf"\b(?:n(?=['\u2019])|ne|pas|jamais|rien|aucune?|sans)\b{_CLAUSE}",
    "ru": rf"\b(?:не|нет|нельзя|никогда|никто|ничего|нигде|без)\b{_CLAUSE}",
    "zh": "[不没沒别別无無未]",
}
_NUMBER_WORDS = {
    "en": "zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|forty"
    "|(?:thir|four|fif|six|seven|eigh|nine)(?:teen|ty)|hundred|thousand|[mb]illion",
    "de": r"zwei|drei|vier|fünf|sechs|sieben|acht|neun|elf|zwölf"
    r"|\w*(?:zehn|(?:zwan|vier|fünf|sech|sieb|acht|neun)zig|dreissig|hundert|tausend)",
    "es": r"cero|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|once|doce|trece|catorce|quince"
    r"|dieci\w+|veint\w+|treinta|(?:cuar|cincu|ses|set|och|nov)enta|cien|\w+cient[oa]s|mil",
    "fr": "zéro|deux|trois|quatre|cinq|six|sept|huit|neuf(?= )|dix|onze|douze|treize"
    "|quatorze|quinze|seize|vingt|trente|(?:quar|cinqu|soix)ante|cent|mille",
}
_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those there here it its itself i me my myself we us our you your
    yourself he him his she her they them their one ones who whom whose which what how
    am is are was were be been being do does did done doing have has had having will would shall
    get gets got to of in on at by for from with into onto as and or but so than then also please
    s t d m ll re ve
    """.split()  # noqa: SIM905
)
_STEMMER = regex.compile(r"(?<=\w{3})(?:ie[sd]|y|e?s|ed|ing|e|ly)$")


def is_content(word: str) -> bool:
    """Whether an English word, in lower case, says something itself. "Not" and "unless" do."""
    return word not in _FUNCTION_WORDS


@functools.lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """A rough stem, which "stop", "stops" and "stopped" share."""
    return regex.sub(r"(\p{L})\1$", r"\1", _STEMMER.sub("", word, count=1))


def negations(text: str, language: str) -> int:
    return (
        len(regex.findall(_NEGATIONS[language], text.casefold())) if language in _NEGATIONS else 0
    )


def number_words(text: str, language: str) -> Counter[str]:
    if language not in _NUMBER_WORDS:
        return Counter()
    return Counter(regex.findall(rf"\b(?:{_NUMBER_WORDS[language]})\b", text.casefold()))
