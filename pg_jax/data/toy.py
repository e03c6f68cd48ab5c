"""Seeded toy corpora, so that the `tiny` configs need no data.

A sentence is "subject verb object [time]". Each phrase has two wordings in each language, chosen
independently, so a model that has learned to translate has also met every paraphrase.
All languages share that order: a model this small finds phrases by their place, and fails to
paraphrase a language whose order no other has. The phrases are model-written.
"""

import itertools
import random
from collections.abc import Iterator

from pg_jax.data.examples import Example

LANGUAGES = ("en", "es", "fr", "de")

# One meaning a line: languages are split by ";" and wordings by "/".
SUBJECTS = """
the doctor/the physician; el médico/el doctor; le médecin/le docteur; der Arzt/der Mediziner
the child/the kid; el niño/el chico; l'enfant/le gamin; das Kind/der Kleine
the teacher/the tutor; el maestro/el profesor; le professeur/l'enseignant; der Lehrer/der Dozent
my father/my dad; mi padre/mi papá; mon père/mon papa; mein Vater/mein Papa
my mother/my mum; mi madre/mi mamá; ma mère/ma maman; meine Mutter/meine Mama
the boss/the manager; el jefe/el gerente; le patron/le chef; der Chef/der Leiter
the author/the writer; el autor/el escritor; l'auteur/l'écrivain; der Autor/der Schriftsteller
the pupil/the student; el alumno/el estudiante; l'élève/l'étudiant; der Schüler/der Student
"""
VERBS = """
buys/purchases; compra/adquiere; achète/acquiert; kauft/erwirbt
fixes/repairs; arregla/repara; répare/retape; repariert/flickt
wants/desires; quiere/desea; veut/désire; will/möchte
needs/requires; necesita/precisa; exige/réclame; braucht/benötigt
picks/chooses; elige/escoge; choisit/sélectionne; wählt/nimmt
hides/conceals; esconde/oculta; cache/dissimule; versteckt/verbirgt
"""
OBJECTS = """
a car/an automobile; un coche/un carro; une voiture/une auto; ein Auto/einen Wagen
a bike/a bicycle; una bici/una bicicleta; un vélo/une bicyclette; ein Rad/ein Fahrrad
a sofa/a couch; un sofá/un diván; un canapé/un divan; ein Sofa/eine Couch
a gift/a present; un regalo/un obsequio; un cadeau/un présent; ein Geschenk/ein Präsent
a photo/a picture; una foto/una imagen; une photo/une image; ein Foto/ein Bild
a rug/a carpet; una alfombra/un tapete; un tapis/une carpette; einen Teppich/einen Läufer
a boat/a ship; un barco/una nave; un bateau/un navire; ein Boot/ein Schiff
a phone/a mobile; un teléfono/un móvil; un téléphone/un portable; ein Telefon/ein Handy
"""
TIMES = """
every day/daily; cada día/a diario; chaque jour/quotidiennement; jeden Tag/täglich
at once/immediately; enseguida/de inmediato; tout de suite/immédiatement; sofort/umgehend
again/once more; otra vez/de nuevo; encore/à nouveau; wieder/erneut
at last/finally; por fin/finalmente; enfin/finalement; endlich/schließlich
"""


def translations(count: int = 20_000, seed: int = 0) -> Iterator[Example]:
    """Pairs in two different languages, never in one."""
    rng = random.Random(seed)
    slots = [parse(table) for table in (SUBJECTS, VERBS, OBJECTS, TIMES)]
    language_pairs = list(itertools.combinations(LANGUAGES, 2))
    for _ in range(count):
        meaning = [rng.choice(slot) for slot in slots[: 4 if rng.random() < 0.8 else 3]]
        a, b = rng.choice(language_pairs)
        yield Example(_say(meaning, a, rng), _say(meaning, b, rng), a, b)


def pairs(count: int = 20_000, seed: int = 0) -> Iterator[Example]:
    """English pairs. Label 1 is a paraphrase; in label 0, every phrase has another meaning."""
    rng = random.Random(seed)
    slots = [parse(table) for table in (SUBJECTS, VERBS, OBJECTS, TIMES)]
    for _ in range(count):
        meaning = [rng.choice(slot) for slot in slots]
        other, label = list(meaning), rng.choice("01")
        if label == "0":
            other = [rng.choice([p for p in slot if p not in meaning]) for slot in slots]
        yield Example(_say(meaning, "en", rng), _say(other, "en", rng), "en", "en", label)


CORPORA = {"toy:translations": translations, "toy:pairs": pairs}


def parse(table: str) -> list[dict[str, list[str]]]:
    """For each meaning, its wordings by language."""
    return [
        dict(zip(LANGUAGES, (cell.split("/") for cell in line.split("; ")), strict=True))
        for line in table.strip().splitlines()
    ]


def _say(meaning: list[dict[str, list[str]]], language: str, rng: random.Random) -> str:
    sentence = " ".join(rng.choice(wordings[language]) for wordings in meaning)
    return f"{sentence[0].upper()}{sentence[1:]}."
