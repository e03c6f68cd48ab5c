"""The model card of an export. It holds no path of the machine that trained the model."""

import json
from typing import Any

from pg_jax.saved import sharing
from pg_jax.saved.model import SavedModel

_CARD = """---
{front_matter}
---

# A paraphrase generator

{origin} with pg-jax, in a run of {steps:,} steps on these data:

{data}

Its terms are those of the data{and_base}.
Add its licence and your own measurements before you share it.

## Use

```python
from transformers import AutoModelForCausalLM, AutoTokenizer

folder = "."
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(folder)
messages = [{{"role": "user", "content": "The lift is broken."}}]
prompt = tokenizer.apply_chat_template(messages, return_dict=True, return_tensors="pt")
output = model.generate(**prompt)[0, prompt["input_ids"].shape[1] :]
print(tokenizer.decode(output, skip_special_tokens=True).strip())
```

Give it one sentence on one line, of at most {max_tokens} tokens.
The chat template lays it out as in training:

    {layout}

Its languages are: {languages}.{choosing}{tagged}

## Limits

This is the model alone. It can copy its input or change the meaning, a number or a name.
`pg-jax generate` steers away from copies and checks each output, and none of that is here.
`pg-jax check` applies the checks to any outputs.
"""
_CHOOSING = """ `apply_chat_template` takes `source_lang` and `target_lang`.
The same language on both sides asks for a paraphrase, and two for a translation."""
_TAGGED = """
To choose how far the wording moves, give it `difference="close"`, `"free"` or `"bold"`."""
_EARLIER = "\n\nThat run started from a model that was trained on:\n\n"


def text(model: SavedModel, layout: str) -> str:
    config, languages = model.config, model.tokenizer.languages
    base, rank = config.model.pretrained, config.model.lora_rank
    facts = {"library_name": "transformers", "pipeline_tag": "text-generation"}
    front = facts | {"language": list(languages), "tags": ["paraphrase", "pg-jax"]}
    if "/" in base and sharing.can_be_named(base):
        front["base_model"] = base
    adapter = f" by a merged adapter of rank {rank}" if rank else ""
    return _CARD.format(
        front_matter="\n".join(f"{key}: {json.dumps(value)}" for key, value in front.items()),
        origin=f"Tuned from a pretrained model{adapter}" if base else "Trained from nothing",
        steps=config.train.steps,
        data=_EARLIER.join(map(_data, model.lineage)),
        and_base=" and of its base model" if base else "",
        max_tokens=config.data.max_tokens,
        layout=json.dumps(layout, ensure_ascii=False),
        languages=", ".join(languages),
        tagged=_TAGGED if config.model.learned_difference else "",
        choosing=_CHOOSING if len(languages) > 1 else "",
    )


def _data(training: dict[str, Any]) -> str:
    """Indented as code, so that no name becomes markup."""
    lines = [json.dumps(training["data"], ensure_ascii=False), *training["credit"].splitlines()]
    return "\n".join(f"    {line}" for line in lines)
