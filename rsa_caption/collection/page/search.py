"""The words of a text, as the search box compares them. `source.js` splits a query in this way."""

import re
import unicodedata

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")


def words_of(text: str) -> list[str]:
    """In capitals, without accents. In a script with no spaces, each character is a word."""
    if not text.isascii():
        parts = unicodedata.normalize("NFKD", text)
        text = "".join(part for part in parts if not unicodedata.category(part).startswith("M"))
    return WORD.findall(text.upper())
