"""A tokenizer as `transformers` reads it, with a chat template that lays out our prompt."""

import json
from typing import Any, NamedTuple

import sentencepiece

from pg_jax.text.pretrained_tokenizer import Pretrained
from pg_jax.text.tokenizers import UNKNOWN, Tokenizer

Markers = dict[str, list[str]]  # For each language, the text of its opening and of its turn.

_TEMPLATE = (
    "{%- set markers = MARKERS -%}"
    "{{- markers[source_lang | default(LANGUAGE)][0] ~ ' ' ~ (messages[-1]['content'] | trim) -}}"
    "{{- markers[target_lang | default(source_lang | default(LANGUAGE))][1]LINE_BREAK -}}"
)
# Where nothing steers it, a model that is asked for close wording often copies its input.
_TAG_IN_ONE_LANGUAGE = (
    "{%- if (target_lang | default(source_lang | default(LANGUAGE))) == "
    "(source_lang | default(LANGUAGE)) -%}{{- ' ' ~ (difference | default('bold')) ~ ':' -}}"
    "{%- endif -%}"
)


class Vocabulary(NamedTuple):
    tokenizer: dict[str, Any]  # tokenizer.json
    settings: dict[str, Any]  # tokenizer_config.json
    bos: int | None
    layout: str  # A training row, for people to read.


def for_transformers(tokenizer: Tokenizer, tagged: bool) -> Vocabulary:
    if isinstance(tokenizer, Pretrained):
        theirs, bos = json.loads(tokenizer.model)["tokenizer"], next(iter(tokenizer.start), None)
        markers, end = _pretrained_markers(tokenizer), "\n"
        # Llama 3 and Qwen would join a line break to the full stop before it, which training never
        # did. As the end token, which each runtime spells in its own way, it stays apart.
        special = tokenizer.library.id_to_token(tokenizer.eos) if tokenizer.byte_level else None
        first = None if special and bos is None else tokenizer.library.id_to_token(bos or 0)
    else:
        theirs, bos, end = _from_sentencepiece(tokenizer.model), None, "<eos>"
        markers = {code: [f"<bos><{code}>", f"<delim><{code}>"] for code in tokenizer.languages}
        first, special = "<bos>", end
    language = "en" if "en" in markers else tokenizer.languages[0]
    template = (_TEMPLATE + _TAG_IN_ONE_LANGUAGE * tagged).replace("LANGUAGE", json.dumps(language))
    template = template.replace("LINE_BREAK", r" | replace('\n', eos_token)" if special else "")
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # A family's own class rebuilds the file.
        "chat_template": template.replace("MARKERS", json.dumps(markers, ensure_ascii=False)),
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        "padding_side": "left",
    }
    # CTranslate2 wants all of these named, though a prompt holds only what the template puts in.
    settings |= {"bos_token": first or special, "eos_token": special or first}
    settings |= {"pad_token": special or first, "unk_token": special or first}
    opening, turn = markers[language]
    return Vocabulary(
        theirs, settings, bos, f"{opening} SOURCE{turn}{' bold:' * tagged} TARGET{end}"
    )


def _pretrained_markers(tokenizer: Pretrained) -> Markers:
    start, markers = "".join(map(str, map(tokenizer.library.id_to_token, tokenizer.start))), {}
    for language, (opening, turn) in tokenizer.markers.items():
        # Some tokenizers add a space to the very start of a text, and none after a special token.
        found = tokenizer.library.encode(
            start + opening, add_special_tokens=False, encode_special_tokens=False
        )
        space = "" if list(found.ids) == tokenizer.opening(language) else " "
        markers[language] = [start + space + opening, turn]
    return markers


def _from_sentencepiece(model: bytes) -> dict[str, Any]:
    ours = sentencepiece.SentencePieceProcessor(model_proto=model)
    ids = range(ours.get_piece_size())
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": ours.id_to_piece(i), "special": True, **flags}
            for i in ids
            if ours.is_control(i) or ours.is_unknown(i)
        ],
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"},
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
            ],
        },
        "model": {
            "type": "Unigram",
            "unk_id": UNKNOWN,
            "byte_fallback": True,
            "vocab": [[ours.id_to_piece(i), ours.get_score(i)] for i in ids],
        },
    }
