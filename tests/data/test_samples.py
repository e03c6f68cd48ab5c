from collections import Counter

import pytest

from pg_jax.data import readers
from pg_jax.text.folding import fold


@pytest.mark.parametrize(("name", "count"), [("english", 12_549), ("long_english", 12_754)])
def test_an_english_sample_reads_whole_and_holds_no_copy_or_repeat(name, count):
    skipped = Counter()
    pairs = list(readers.read(f"sample:{name}", skipped_in_all=skipped))
    assert len(pairs) == count and not skipped
    assert {(pair.source_lang, pair.target_lang) for pair in pairs} == {("en", "en")}
    folded = {(fold(pair.source), fold(pair.target)) for pair in pairs}
    assert len(folded) == len(pairs) and all(source != target for source, target in folded)
