from pg_jax.paraphrasing.mining.candidates import Candidate, Link
from pg_jax.paraphrasing.mining.substitutions import with_swaps

PAIRS = [
    Candidate("Veo el auto.", "Veo el coche.", "es", 1),
    Candidate("Lavo el coche.", "Lavo el auto.", "es", 1),
    Candidate("Vendo el barco.", "Vendo el navío.", "es", 1),
]
CORPUS = {
    "Compro el coche.": "I buy the car.",
    "Pinto el auto.": "I paint the car.",
    "Firmo el auto.": "I sign the ruling.",
    "Tengo un auto.": "I have a car.",
    "Pinto el barco.": "I paint the ship.",
    "Compro el navío.": "I buy the ship.",
    **{f"Frase {n}.": f"I buy, paint, sign or have the thing {n}." for n in range(60)},
}


def test_a_recurring_swap_is_repeated_only_in_its_sense_and_among_its_known_neighbours():
    links = (Link(text, other, "es", "en") for text, other in CORPUS.items())
    found = list(with_swaps(iter(PAIRS), links, iter))
    assert found[:3] == PAIRS
    assert {pair[:2] for pair in found[3:]} == {
        ("Compro el coche.", "Compro el auto."),
        ("Pinto el auto.", "Pinto el coche."),
    }
