"""Samples from transformers' Llama, with random weights and all prompts in one batch."""

from collections.abc import Callable

import torch
import transformers
from serving import serve
from torch_device import DEVICE


def prepare(
    sizes: dict[str, int],
    prompts: list[list[int]],
    steps: int,
    top_k: int,
    temperature: float,
    bfloat16: bool,
) -> Callable[[], dict[str, float]]:
    with torch.device(DEVICE):
        settings = transformers.LlamaConfig(**sizes, tie_word_embeddings=True, eos_token_id=None)
        model, inputs = transformers.LlamaForCausalLM(settings), torch.tensor(prompts)
    model = model.to(torch.bfloat16 if bfloat16 else torch.float32).eval()
    how = {"do_sample": True, "top_k": top_k, "temperature": temperature, "max_new_tokens": steps}

    def run() -> dict[str, float]:
        outputs = model.generate(inputs, attention_mask=torch.ones_like(inputs), **how).cpu()
        return {"tokens": outputs.numel() - inputs.numel()}

    return run


if __name__ == "__main__":
    serve(prepare)
