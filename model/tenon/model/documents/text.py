"""Turns a file's bytes into text."""

import json

from tenon.model.errors import InvalidInput


def decode(content: bytes, file: str) -> str:
    """Reads UTF-8, UTF-16 and UTF-32. Code pages look alike, so they are refused and not guessed."""
    try:
        return content.decode(json.detect_encoding(content)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        problem = f"this is not {error.encoding.upper()} text; save the file as UTF-8"
        raise InvalidInput(problem, file=file, line=line) from None
