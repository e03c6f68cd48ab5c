"""Takes the tokenizer that a run is given, or learns one from a sample of its sentences."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pg_jax.data.ordering import scramble
from pg_jax.data.preparing.corpus import Corpus
from pg_jax.data.preparing.prepared import Recipe
from pg_jax.text.languages import require_known
from pg_jax.text.tokenizers import KINDS, Tokenizer

log = logging.getLogger(__name__)


def learn(recipe: Recipe, corpora: Sequence[Corpus], languages: list[str]) -> Tokenizer:
    kind, size = KINDS[recipe.tokenizer.kind], recipe.tokenizer.vocab_size
    if recipe.given_tokenizer:
        tokenizer = kind(recipe.given_tokenizer)
        require_known(languages, tokenizer.languages)
        return tokenizer
    if recipe.pretrained_vocabulary:
        return kind.adopt(recipe.pretrained_vocabulary, languages, size)
    counts: Counter[str] = Counter()
    for corpus in corpora:
        for (a, b, _), count in corpus.counts().items():
            counts.update({a: count})
            counts.update({b: count})
    weights = {language: n ** (1 / recipe.data.temperature) for language, n in counts.items()}
    scale = recipe.tokenizer.sample / sum(weights.values())
    chances = {language: scale * weights[language] / n for language, n in counts.items()}
    sample = dict.fromkeys(s for corpus in corpora for s in _sample(corpus, chances) if s)
    log.info(f"Learning a vocabulary from {len(sample):,} sentences.")
    return kind.train(sample, languages, size)


def _sample(corpus: Corpus, chances: dict[str, float]) -> list[str]:
    """Each example's sides are drawn by their place, so a frequent sentence is more likely in."""
    chance_Kx2 = np.array([[chances.get(a, 0), chances.get(b, 0)] for a, b, _ in corpus.kinds])
    sample = []
    for sentences_Nx2, kind_N in corpus.blocks() if corpus.kinds else ():
        drawn = scramble(sentences_Nx2.astype(np.uint64)) / 2.0**64 < chance_Kx2[kind_N]
        # SentencePiece skips longer ones.
        sample += [sentence[:1000] for sentence in corpus.sentences(sentences_Nx2[drawn])]
    return sample
