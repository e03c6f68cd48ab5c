"""Samples from a pretrained model with transformers or CTranslate2."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import ctranslate2
import torch
import transformers
from serving import serve

Draw = Callable[[list[list[int]]], list[int]]  # Prompts -> each sample's length, with its end.


def with_transformers(name: str, n: int, steps: int, eos: int, **sampling: Any) -> Draw:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def draw(prompts: list[list[int]]) -> list[int]:
        width = max(map(len, prompts))
        padded = torch.tensor([[-1] * (width - len(ids)) + ids for ids in prompts])
        outputs = model.generate(
            padded.clamp(0),
            attention_mask=padded >= 0,
            do_sample=True,
            num_return_sequences=n,
            min_new_tokens=1,
            max_new_tokens=steps,
            eos_token_id=eos,
            pad_token_id=eos,
            **sampling,
        )
        return ((outputs[:, width:] != eos).sum(1) + 1).clamp(max=steps).tolist()

    return draw


def with_ctranslate2(name: str, kind: str, n: int, steps: int, eos: int, **sampling: Any) -> Draw:
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        threads = len(os.sched_getaffinity(0))
        model = ctranslate2.Generator(folder, compute_type=kind, intra_threads=threads)
    spell = transformers.AutoTokenizer.from_pretrained(name).convert_ids_to_tokens

    def draw(prompts: list[list[int]]) -> list[int]:
        results = model.generate_batch(
            list(map(spell, prompts)),
            num_hypotheses=n,
            min_length=1,
            max_length=steps,
            end_token=[eos],
            return_end_token=True,
            include_prompt_in_result=False,  # Prompts are then read in one pass, in part.
            sampling_topk=sampling["top_k"],
            sampling_temperature=sampling["temperature"],
        )
        return [len(ids) for result in results for ids in result.sequences_ids]

    return draw


def prepare(
    prompts: list[list[int]], batch: int, kind: str | None = None, **settings: Any
) -> Callable[[], dict[str, float]]:
    """`kind` is CTranslate2's compute type. `batch` counts prompts."""
    draw = with_ctranslate2(kind=kind, **settings) if kind else with_transformers(**settings)

    warming = [prompts[:2]]  # They compile nothing, so the untimed first run can be short.

    def run() -> dict[str, float]:
        ordered = warming.pop() if warming else sorted(prompts, key=len)
        lengths = [n for i in range(0, len(ordered), batch) for n in draw(ordered[i : i + batch])]
        return {"sentences": len(ordered), "tokens": sum(lengths)}

    return run


if __name__ == "__main__":
    serve(prepare)
