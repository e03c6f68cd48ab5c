"""A tokenizer as `transformers` reads it, with a chat template that lays out our prompt."""

import json
import unicodedata
from typing import Any, NamedTuple

import sentencepiece

from pg_jax.text.pretrained_tokenizer import Pretrained, library_tokenizer
from pg_jax.text.tokenizers import UNKNOWN, Tokenizer

Markers = dict[str, list[str]]  # For each language, the text of its opening and of its turn.

_TEMPLATE = (
    "{%- set markers = MARKERS -%}"
    "{{- markers[source_lang | default(LANGUAGE)][0] ~ ' ' -}}"
    "{{- messages[-1]['content'] | trimLETTER -}}"
    "{{- markers[target_lang | default(source_lang | default(LANGUAGE))][1]LINE_BREAK -}}"
)
_TAG_IN_ONE_LANGUAGE = (
    "{%- if (target_lang | default(source_lang | default(LANGUAGE))) == "
    "(source_lang | default(LANGUAGE)) -%}{{- ' ' ~ (difference | default('TAG')) ~ ':' -}}"
    "{%- endif -%}"
)


class Vocabulary(NamedTuple):
    tokenizer: dict[str, Any]  # tokenizer.json
    settings: dict[str, Any]  # tokenizer_config.json
    bos: int | None
    layout: str  # A training row, for people to read.


def for_transformers(tokenizer: Tokenizer, tag: str) -> Vocabulary:
    """`tag` is the wording that the model asks for by default, such as `free:`, or is empty."""
    line_break = letter = ""
    if isinstance(tokenizer, Pretrained):
        theirs = json.loads(tokenizer.model)["tokenizer"] | {"padding": None, "truncation": None}
        markers, end = _pretrained_markers(tokenizer), "\n"
        bos = next(iter(tokenizer.start), None)
        last = tokenizer.library.id_to_token(tokenizer.eos)
        first = last if bos is None else tokenizer.library.id_to_token(bos)
        if tokenizer.byte_level:
            # Llama 3 and Qwen would join a line break to the full stop before it, which training
            # never did. As the end token, which each runtime spells in its own way, it stays apart.
            line_break = r" | replace('\n', eos_token)"
            # That token's name is a letter of Maltese, so a text's own is spelled in two parts.
            letter = f" | replace('{last}', '{unicodedata.normalize('NFD', last)}')"
    else:
        theirs, bos = _from_sentencepiece(tokenizer.model), None
        markers = {code: [f"<bos><{code}>", f"<delim><{code}>"] for code in tokenizer.languages}
        first, last, end = "<bos>", "<eos>", "<eos>"
    language = "en" if "en" in markers else tokenizer.languages[0]
    template = _TEMPLATE + (_TAG_IN_ONE_LANGUAGE.replace("'TAG'", repr(tag[:-1])) if tag else "")
    template = template.replace("LINE_BREAK", line_break).replace("LETTER", letter)
    template = template.replace("LANGUAGE", json.dumps(language))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # A family's own class rebuilds the file.
        "chat_template": template.replace("MARKERS", json.dumps(markers, ensure_ascii=False)),
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        "padding_side": "left",
    }
    # CTranslate2 wants all of these named, though a prompt holds only what the template puts in.
    settings |= {"bos_token": first, "eos_token": last, "pad_token": last, "unk_token": last}
    opening, turn = markers[language]
    return Vocabulary(
        theirs, settings, bos, f"{opening} SOURCE{turn} {tag}".rstrip() + f" TARGET{end}"
    )


def _pretrained_markers(tokenizer: Pretrained) -> Markers:
    library = library_tokenizer(json.dumps(json.loads(tokenizer.model)["tokenizer"]))
    library.encode_special_tokens = False  # As transformers has it.
    start, markers = "".join(map(str, map(tokenizer.library.id_to_token, tokenizer.start))), {}
    for language, (opening, turn) in tokenizer.markers.items():
        # Some tokenizers add a space to the very start of a text, and none after a special token.
        found = library.encode(start + opening, add_special_tokens=False)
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
