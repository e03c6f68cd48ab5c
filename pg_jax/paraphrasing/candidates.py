"""One sentence's outputs: those that wait for the judge, those kept, and why others were not."""

import dataclasses
from collections import Counter
from typing import NamedTuple

from pg_jax.paraphrasing.confidence import Fit, Thresholds
from pg_jax.paraphrasing.drawing import Source
from pg_jax.paraphrasing.results import Paraphrase, Result
from pg_jax.text.folding import fold


class Candidate(NamedTuple):
    """An output that has passed the word checks, and whose meaning is yet to be weighed."""

    text: str
    ids: list[int]
    score: float
    drawn: float  # Its log-probability, as the decoder found it.
    before_the_judge: float = 0.0  # Its likelihoods' part of the log odds that it is right.


@dataclasses.dataclass
class Sentence:
    source: Source
    candidates: list[Candidate] = dataclasses.field(default_factory=list)  # The best is last.
    kept: list[Paraphrase] = dataclasses.field(default_factory=list)
    rejection_if_repeated: dict[str, str] = dataclasses.field(default_factory=dict)
    rejected: Counter[str] = dataclasses.field(default_factory=Counter)

    def next_to_judge(self, fit: Fit, least: Thresholds, n: int) -> list[Candidate]:
        """Takes the best that there is room for. It rejects those that no verdict would save."""
        needed, room = least.first, n - len(self.kept)
        if self.kept:
            needed = min(least.later, self.kept[0].confidence or 0)
        elif least.later > least.first:
            room = 1  # If it passes, the others will need more.
        taken: list[Candidate] = []
        while self.candidates and len(taken) < room:
            if fit.could_reach(needed, (candidate := self.candidates.pop()).before_the_judge):
                taken.append(candidate)
            else:
                self._reject(candidate.text)
        return taken

    def offer(self, judged: Paraphrase, least: Thresholds) -> None:
        """It may take the first place, and the output that had it may then fall short."""
        ranked, self.kept = _best_first([*self.kept, judged]), []
        for output in ranked:
            if (output.confidence or 0) >= (least.later if self.kept else least.first):
                self.kept.append(output)
            else:
                self._reject(output.text)

    def result(self, n: int) -> Result:
        best, note = _best_first(self.kept)[:n], None
        if len(best) < n:
            counts = ", ".join(f"{why} {count}" for why, count in self.rejected.most_common())
            note = f"{'the other' if best else 'all'} samples were rejected ({counts})"
            if not best and self.rejected["meaning"]:
                note += "; a lower --min-confidence lets less certain ones through"
        return Result(self.source.text, best, note, self.rejected)

    def _reject(self, text: str) -> None:
        self.rejected["meaning"] += 1
        self.rejection_if_repeated[fold(text)] = "meaning"


def _best_first(outputs: list[Paraphrase]) -> list[Paraphrase]:
    return sorted(outputs, key=lambda output: -output.score)
