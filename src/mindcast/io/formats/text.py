"""Decode the bytes of a text file."""

from math import inf
from typing import NamedTuple

lazy from charset_normalizer import from_bytes

from mindcast.utils.errors import InputError

# Given every code page to choose from, the detector reads Bjørn as Bjřrn. The user must therefore
# name any encoding that is not listed here.
DEFAULT_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class DecodedText(NamedTuple):
    """A file's text, without a byte order mark, and the encoding that it was in."""

    text: str
    encoding: str


def decode_text(data: bytes, source: str, encoding: str | None = None) -> DecodedText:
    """Decode `data` in `encoding` or, without one, in whichever of `DEFAULT_ENCODINGS` fits."""
    allowed_encodings = [encoding] if encoding else DEFAULT_ENCODINGS
    matches = from_bytes(data, cp_isolation=allowed_encodings, threshold=inf, enable_fallback=False)
    # The library can rank cp1252 above valid UTF-8, which is almost never right.
    best_match = max(matches, key=lambda match: match.encoding.startswith("utf"), default=None)
    if best_match is None:
        raise InputError(
            f"{source} is not text in {encoding or 'a usual encoding'}. Save it in UTF-8 or, for "
            'a study\'s table, give its `encoding`, such as "cp949".'
        )
    return DecodedText(str(best_match).removeprefix("\ufeff"), best_match.encoding)
