"""A word model as the teacher of a character model.

Alone, a character model spends most of its training on spelling, and learns little of the image.
A word model's next-word distribution also gives one over characters: after "d", the chance of "o"
is the share of "dog", "door" and so on among the words that start with "d". That tells the student
of every word that might have been said, where a caption tells of one.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.digests import weights_digest
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.vocabulary import SPECIALS, TrainableVocabulary

TRUST = 0.8  # the teacher's share of each target; the rest is the caption's own character
UNKNOWN = 0  # the stem of a word that the teacher does not know
LAST_CHARACTER = "\U0010ffff"  # sorts after every other


class _Alignment(NamedTuple):
    """A caption's characters, and its end, lined up with its words."""

    words: Tensor  # [word], the teacher's input, from the start symbol
    word_number: Tensor  # [position], of the word that is being spelt
    stem: Tensor  # [position], how much of that word has been spelt, as a stem's number


class Teacher:
    """A word model's predictions, as distributions over the student's characters.

    A *stem* is the start of a word. The words that share one are a range of the sorted vocabulary,
    so their total probability is the difference of two cumulative sums.
    """

    def __init__(
        self, model: Checkpoint, student: TrainableVocabulary, device: torch.device
    ) -> None:
        self._decoder = model.decoder.to(device).eval()
        self._words = model.vocabulary
        self.digest = weights_digest(self._decoder)
        self._student = student
        self._space = student.encode(" ")[0]
        words = sorted(self._words.words)
        ids = [self._words.encode(word)[0] for word in words]
        self._sorted_ids = torch.tensor(ids, device=device)
        stems = sorted({word[:n] for word in words for n in range(len(word) + 1)})
        self._stems = {stem: index for index, stem in enumerate(stems, start=UNKNOWN + 1)}
        # The difference of two sums near 1 needs float64, which Apple's GPUs do not have.
        self._sum_device = torch.device("cpu") if device.type == "mps" else device
        self._ranges = self._word_ranges(words).to(self._sum_device)

    @torch.no_grad()
    def targets(self, features: Tensor, captions: Sequence[str], said: Tensor) -> Tensor:
        """Probabilities [caption, position, character] to learn in place of `said`."""
        fields = zip(*map(self._align, captions), strict=True)  # each gains an axis [caption]
        aligned = _Alignment(*(pad_sequence(list(each), True).to(said.device) for each in fields))
        logits = self._decoder(self._decoder.summarise(features), aligned.words)
        next_word = logits.float().softmax(dim=-1)  # [caption, word number, word]
        mass = self._character_mass(next_word, aligned)

        # Some of a space's mass belongs to the end of the caption. The teacher can say how much
        # only after the word that was really said.
        caption = torch.arange(len(captions), device=said.device).unsqueeze(1)
        after_word = (said == self._space) | (said == self._student.end)
        ending = next_word[caption, aligned.word_number + 1, self._words.end].where(after_word, 0)
        mass[..., self._student.end] = mass[..., self._space] * ending
        mass[..., self._space] *= 1 - ending

        total = mass.sum(dim=-1, keepdim=True)  # 0 within a word that the teacher does not know
        written = one_hot(said, len(self._student)).float()
        targets = written.lerp(mass / total, TRUST).where(total > 0, written)
        is_padding = said == self._student.pad
        return targets.masked_fill(is_padding.unsqueeze(-1), 0)

    def _word_ranges(self, words: list[str]) -> Tensor:
        """[stem, next character, 2]: the first of the sorted words to go on so, and one past."""
        ranges = torch.zeros(len(self._stems) + 1, len(self._student), 2, dtype=torch.long)
        for stem, number in self._stems.items():
            if not stem:
                continue
            first = bisect_left(words, stem)
            past = bisect_left(words, stem + LAST_CHARACTER)
            character = self._student.encode(stem[-1])[0]
            if character >= len(SPECIALS):  # the student has it
                ranges[self._stems[stem[:-1]], character] = torch.tensor([first, past])
            if words[first] == stem:  # a whole word, which a space may follow
                ranges[number, self._space] = torch.tensor([first, first + 1])
        return ranges

    def _character_mass(self, next_word: Tensor, aligned: _Alignment) -> Tensor:
        """[caption, position, character]: the probability of the words that go on so."""
        device = self._sum_device
        in_order = next_word.index_select(-1, self._sorted_ids).to(device)
        cumulative = pad(in_order, (1, 0)).cumsum(dim=-1, dtype=torch.float64)
        caption = torch.arange(len(cumulative), device=device)[:, None, None, None]
        word_number = aligned.word_number.to(device)[..., None, None]
        ranges = self._ranges[aligned.stem.to(device)]
        before, through = cumulative[caption, word_number, ranges].unbind(dim=-1)
        return (through - before).float().to(next_word.device)

    def _align(self, caption: str) -> _Alignment:
        ids = self._words.encode(caption)
        word_numbers = []
        stems = []
        for number, (word, index) in enumerate(zip(caption.split(), ids, strict=True)):
            known = index != self._words.unknown
            for length in range(len(word) + 1):
                word_numbers.append(number)
                stems.append(self._stems[word[:length]] if known else UNKNOWN)
        return _Alignment(
            words=torch.tensor([self._words.start, *ids]),
            word_number=torch.tensor(word_numbers),
            stem=torch.tensor(stems),
        )
