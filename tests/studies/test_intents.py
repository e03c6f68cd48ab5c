import pytest

from studies import intent_learners, intents

ROW = {
    "text": "play Let It Be on Spotify.",
    "entities": [
        {"start": 5, "end": 15, "label": "song"},
        {"start": 18, "end": 25, "label": "app"},
    ],
}


def test_a_slot_is_right_only_with_its_label_and_both_ends():
    tags = ["O", "B-song", "I-song", "I-song", "O", "B-app", "O"]
    answer = {(5, 14, "song"), (18, 25, "app")}
    assert intent_learners.tags(ROW) == tags
    assert intent_learners.from_tags(ROW["text"], tags) == intent_learners.slots(ROW) == answer
    guess = {(5, 11, "song"), (18, 25, "app"), (5, 14, "app")}
    assert intent_learners.f1([guess], [answer]) == pytest.approx(40)


def test_word_edits_keep_slots_aligned_and_copied_offsets_do_not():
    edited = intents.around_slots(ROW, lambda text: [text.removeprefix("play ")])
    assert edited["text"] == "Let It Be on Spotify."
    assert intents.aligned_slots([ROW], [[edited]]) == (2, 2)
    assert intents.aligned_slots([ROW], [[ROW | {"text": edited["text"]}]])[0] == 0


def test_a_seed_trains_only_on_its_own_examples_and_their_additions():
    pool = [{"intent": i % 2, "id": i} for i in range(30)]
    added = [[row | {"added": True}] for row in pool]
    rows = intents.training_rows(pool, added, 5, seed=0)
    assert [row["intent"] for row in rows] == [0] * 10 + [1] * 10
    assert [row["id"] for row in rows[::2]] == [row["id"] for row in rows[1::2]]
    assert rows != intents.training_rows(pool, added, 5, seed=1)
