"""Finds a change of person, gender, number or tense, which a shared translation can hide.

"You are tired." is "Estás cansado.", "Está cansada." and "Estáis cansados." alike.
"""

from pg_jax.text.words import words

# Within a line, one pronoun may stand for another.
_PERSONS = {
    "en": "he him his | she her hers",
    "es": "tú ti te tu tus contigo vos | usted | ustedes | vosotros os vuestro vuestra | vosotras"
    " | él | ella | ellos | ellas | nosotros | nosotras",
    "fr": "tu te toi ton ta tes | vous votre vos | ils | elles | elle",
    "de": "du dich dir dein deine deinen deinem deiner | ihr euch euer eure euren eurem eurer"
    " | sie ihnen | er ihn ihm",
    "ru": "ты тебя тебе тобой | вы вас вам вами | он | она",
}
_LONGEST_ENDING, _SHORTEST_STEM = 4, 3


def disagrees(source: str, target: str, language: str) -> bool:
    old, new = set(words(source)), set(words(target))
    persons = [set(forms.split()) for forms in _PERSONS.get(language, "").split("|")]
    if any(forms.isdisjoint(old) != forms.isdisjoint(new) for forms in persons):
        return True
    # English inflects little, and mostly because the structure around the word has changed.
    return language != "en" and any(_inflects(a, b) for a in old - new for b in new - old)


def _inflects(one: str, other: str) -> bool:
    stem = max(len(one) - _LONGEST_ENDING, len(other) - _LONGEST_ENDING, _SHORTEST_STEM)
    return one[:stem] == other[:stem]
