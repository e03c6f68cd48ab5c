"""Where a paragraph's sentences begin."""

import regex
import sentencex


def starts(text: str, language: str) -> list[int]:
    plain = regex.sub(r"[^\S\n\r ]", " ", text)  # sentencex can panic at a no-break space.
    try:
        return [
            found["start_index"] for found in sentencex.get_sentence_boundaries(language, plain)
        ]
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's; it cannot be imported.
            raise
        return []
