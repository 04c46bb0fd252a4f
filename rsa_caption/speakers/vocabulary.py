"""Text to symbols and back, by characters or by words, and which symbol may follow which."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self
from unicodedata import east_asian_width

import torch
from torch import Tensor

from rsa_caption.errors import InputError
from rsa_caption.speakers.names import Level

SPECIALS = ("<pad>", "<start>", "<end>", "<unk>")

# States that every spelling automaton has; see `Vocabulary.transitions`.
FORBIDDEN, BEFORE_WORD, AFTER_WORD = -1, 0, 1


class Vocabulary(ABC):
    """What the search needs to know of a speaker's symbols."""

    level: ClassVar[Level | Literal["token"]]
    start: int  # the symbol that is fed first
    end: int  # the usual one of the `stops`

    def __init__(self, symbols: Iterable[str], words: Iterable[str]) -> None:
        self.symbols = list(symbols)
        self.words = list(words)

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def stops(self) -> tuple[int, ...]:
        """The symbols that end a caption."""
        return (self.end,)

    @cached_property
    def starts_a_word(self) -> Tensor:
        """Whether each symbol [symbol] leaves the word before it finished.

        A space belongs to the word that follows it. Chinese and Japanese have no spaces, so each
        of their symbols counts as a word.
        """
        leads = [symbol[:1] or "-" for symbol in self.symbols]
        starts = torch.tensor([lead.isspace() or east_asian_width(lead) == "W" for lead in leads])
        starts[list(self.stops)] = True
        return starts | (self.level == "word")

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The ids of a text's symbols, without start and end."""

    @abstractmethod
    def encode_known(self, text: str) -> list[int]:
        """As `encode`, for a prefix that a user typed: an unknown symbol is an error."""

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """A text's symbols, known or not."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text that the ids spell."""

    @abstractmethod
    def transitions(self, known_words: bool) -> Tensor:
        """The automaton of well-formed captions: the next state [state, symbol], or FORBIDDEN.

        A caption starts in BEFORE_WORD, and what follows a forced prefix starts in AFTER_WORD.
        """


class TrainableVocabulary(Vocabulary):
    """A vocabulary that is built from captions: the four special symbols, then their own."""

    pad, start, end, unknown = range(len(SPECIALS))

    def __init__(self, symbols: Iterable[str], words: Iterable[str]) -> None:
        super().__init__(dict.fromkeys([*SPECIALS, *symbols]), dict.fromkeys(words))
        self._ids = {symbol: index for index, symbol in enumerate(self.symbols)}

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(symbol, self.unknown) for symbol in self.split(text)]

    def encode_known(self, text: str) -> list[int]:
        ids = []
        for symbol in self.split(text):
            # The trained speakers write in lower case; a user's own speaker need not.
            known = self._ordinary_ids(symbol) or self._ordinary_ids(symbol.lower())
            if not known:
                raise InputError(f"prefix holds {symbol!r}, which is not in the model's vocabulary")
            ids += known
        return ids

    @abstractmethod
    def grown(self, captions: Sequence[str], min_count: int) -> Self:
        """This vocabulary plus what the captions need. Existing symbols keep their ids."""

    def _ordinary_ids(self, text: str) -> list[int]:
        return [index for index in self.encode(text) if index >= len(SPECIALS)]

    def _words_with(self, captions: Sequence[str], min_count: int) -> list[str]:
        counts = Counter(word for caption in captions for word in caption.split())
        return [*self.words, *sorted(word for word, n in counts.items() if n >= min_count)]


class WordVocabulary(TrainableVocabulary):
    """Symbols are the given words."""

    level = "word"

    def __init__(self, words: Iterable[str] = ()) -> None:
        words = list(words)
        super().__init__(words, words)

    def split(self, text: str) -> list[str]:
        return text.split()

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self.symbols[index] for index in ids)

    def grown(self, captions: Sequence[str], min_count: int) -> Self:
        return type(self)(self._words_with(captions, min_count))

    def transitions(self, known_words: bool) -> Tensor:
        table = torch.full((2, len(self)), AFTER_WORD)
        table[:, : len(SPECIALS)] = FORBIDDEN
        table[AFTER_WORD, self.end] = AFTER_WORD
        return table


class CharVocabulary(TrainableVocabulary):
    """Symbols are the given characters. `words` are the spellings that `known_words` keeps to."""

    level = "char"

    def __init__(self, characters: Iterable[str] = (), words: Iterable[str] = ()) -> None:
        words = list(words)
        super().__init__([*characters, *sorted(set("".join(words)))], words)

    def split(self, text: str) -> list[str]:
        return list(text)

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self.symbols[index] for index in ids)

    def grown(self, captions: Sequence[str], min_count: int) -> Self:
        characters = [*self.symbols[len(SPECIALS) :], *sorted(set(" ".join(captions)))]
        return type(self)(characters, self._words_with(captions, min_count))

    def transitions(self, known_words: bool) -> Tensor:
        if known_words and self.words:
            return self._trie
        inside_word = AFTER_WORD + 1
        table = torch.full((3, len(self)), FORBIDDEN)
        table[[BEFORE_WORD, inside_word], len(SPECIALS) :] = inside_word
        return self._end_words_at([AFTER_WORD, inside_word], table)

    @cached_property
    def _trie(self) -> Tensor:
        """The automaton with a state for each prefix of a word. BEFORE_WORD is its root."""
        first_node = AFTER_WORD + 1
        edges: dict[tuple[int, int], int] = {}  # from (state, symbol) to the next state
        complete = [AFTER_WORD]  # the states in which a whole word has been spelt
        for word in self.words:
            state = BEFORE_WORD
            for symbol in self.encode(word):
                state = edges.setdefault((state, symbol), first_node + len(edges))
            complete.append(state)
        table = torch.full((first_node + len(edges), len(self)), FORBIDDEN)
        states, symbols = torch.tensor(list(edges)).unbind(dim=1)
        table[states, symbols] = torch.tensor(list(edges.values()))
        return self._end_words_at(complete, table)

    def _end_words_at(self, states: list[int], table: Tensor) -> Tensor:
        """Allow a space, and the end of the caption, in these states alone."""
        table[states, self.end] = AFTER_WORD
        if " " in self._ids:
            table[:, self._ids[" "]] = FORBIDDEN
            table[states, self._ids[" "]] = BEFORE_WORD
        return table
