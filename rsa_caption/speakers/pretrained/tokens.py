"""A tokenizer as a vocabulary, whose captions hold only whole characters."""

import codecs
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from transformers.convert_slow_tokenizer import bytes_to_unicode

from rsa_caption.speakers.vocabulary import AFTER_WORD, BEFORE_WORD, FORBIDDEN, Vocabulary

BROKEN = "\ufffd"  # what a part of a character decodes to

# The automaton's other states, by bytes that leave a character open. The first four stand for all
# that lack so many bytes; the others restrict the byte that follows them.
OPEN = (b"", b"\xc2", b"\xe1", b"\xf1", b"\xe0", b"\xed", b"\xf0", b"\xf4")
WHOLE = AFTER_WORD + 1


class TokenVocabulary(Vocabulary):
    """Symbols are the tokenizer's ids, up to the `size` that the model scores.

    `start` is the last token of the prompt, `stops` begins with the usual end of an answer, and
    `lead` is the text that a model writes before its first word.
    """

    level = "token"

    def __init__(
        self, tokenizer: Any, size: int, start: int, stops: Sequence[int], lead: str = ""
    ) -> None:
        self._tokenizer, self._stops, self._lead = tokenizer, tuple(stops), lead
        self.start, self.end, self.words = start, stops[0], []
        known = min(size, len(tokenizer))
        # After another token, so that a symbol shows whether it brings a space.
        anchor = tokenizer.encode("a", add_special_tokens=False)[-1:]
        pairs = [anchor, *([*anchor, n] for n in range(known))]
        before, *after = tokenizer.batch_decode(pairs, clean_up_tokenization_spaces=False)
        self.symbols = [text.removeprefix(before) for text in after] + [""] * (size - known)
        self.symbols[self.end] = "<end>"

    @property
    def stops(self) -> tuple[int, ...]:
        return self._stops

    def encode(self, text: str) -> list[int]:
        ids = self._tokenizer.encode(
            text and self._lead + text, add_special_tokens=False, split_special_tokens=True
        )
        return list(ids)

    def encode_known(self, text: str) -> list[int]:
        return self.encode(text)

    def split(self, text: str) -> list[str]:
        return [self.symbols[index] for index in self.encode(text)]

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._tokenizer.decode(list(ids)).rstrip(BROKEN).split())

    def grown(self, captions: Sequence[str], min_count: int) -> Self:
        return self  # it spells any caption already

    def transitions(self, known_words: bool) -> Tensor:
        return self._automaton

    @cached_property
    def _automaton(self) -> Tensor:
        table = torch.full((WHOLE + len(OPEN), len(self)), FORBIDDEN)
        table[: WHOLE + 1] = WHOLE
        parts = [n for n, symbol in enumerate(self.symbols) if BROKEN in symbol]
        for index, token in zip(parts, self._tokenizer.convert_ids_to_tokens(parts), strict=True):
            after = [_state_after(pending + _bytes_of(token)) for pending in OPEN]
            table[:, index] = torch.tensor(after[:1] * WHOLE + after)
        table[BEFORE_WORD, [symbol.isspace() for symbol in self.symbols]] = BEFORE_WORD
        table[AFTER_WORD, [_joins_a_word(symbol) for symbol in self.symbols]] = FORBIDDEN
        added = self._tokenizer.added_tokens_decoder.items()
        special = {*self._tokenizer.all_special_ids, *(n for n, token in added if token.special)}
        table[:, [n in special or not s for n, s in enumerate(self.symbols)]] = FORBIDDEN
        table[:, self._stops] = FORBIDDEN
        table[AFTER_WORD : WHOLE + 1, self._stops] = WHOLE
        return table


def _joins_a_word(symbol: str) -> bool:
    return symbol[:1].isascii() and symbol[:1].isalnum()  # other scripts may use no spaces


_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


def _bytes_of(token: str) -> bytes:
    """By SentencePiece's spelling of a byte, or else by GPT-2's."""
    if single := re.fullmatch("<0x([0-9A-F]{2})>", token):
        return bytes.fromhex(single[1])
    return bytes(_BYTES.get(character, 0xFF) for character in token)


def _state_after(content: bytes) -> int:
    try:
        rest = content[codecs.utf_8_decode(content, "strict", False)[1] :]
        if rest in OPEN:
            return WHOLE + OPEN.index(rest)
        missing = (2 if rest[0] < 0xE0 else 3 if rest[0] < 0xF0 else 4) - len(rest)
        (rest + b"\x80" * missing).decode()  # the first call lets the start of a surrogate pass
    except UnicodeDecodeError:
        return FORBIDDEN
    return WHOLE + missing
