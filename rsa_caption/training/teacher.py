"""A word model as the teacher of a character model.

Alone, a character model spends most of its training on spelling, and learns little of the image.
A word model's next-word distribution also gives one over characters: after "d", the chance of "o"
is the share of "dog", "door" and so on among the words that start with "d". That tells the student
of every word that might have been said, where a caption tells of one.
"""

from bisect import bisect_left
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad
from torch.nn.utils.rnn import pad_sequence

from rsa_caption.digests import weights_digest
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.vocabulary import SPECIALS, Vocabulary

TRUST = 0.8  # the teacher's share of each target; the rest is the caption's own character
UNKNOWN = 0  # the stem of a word that the teacher does not know


class Teacher:
    """The words that share a stem are a range of the sorted vocabulary, so a running sum of
    probabilities gives any stem's by one subtraction."""

    def __init__(self, model: Checkpoint, student: Vocabulary, device: torch.device) -> None:
        self._decoder, self._words = model.decoder.to(device).eval(), model.vocabulary
        self.digest = weights_digest(self._decoder)
        self._student, self._space = student, student.encode(" ")[0]
        words = sorted(self._words.words)
        self._order = torch.tensor([self._words.encode(word)[0] for word in words], device=device)
        stems = sorted({word[:n] for word in words for n in range(len(word) + 1)})
        self._stems = {stem: index for index, stem in enumerate(stems, start=UNKNOWN + 1)}
        ranges = torch.zeros(len(stems) + 1, len(student), 2, dtype=torch.long)
        for stem in stems[1:]:
            first, past = bisect_left(words, stem), bisect_left(words, stem + "\U0010ffff")
            if (last := student.encode(stem[-1])[0]) >= len(SPECIALS):
                ranges[self._stems[stem[:-1]], last] = torch.tensor([first, past])
            if words[first] == stem:
                ranges[self._stems[stem], self._space] = torch.tensor([first, first + 1])
        self._ranges = ranges.to(device)  # [stem, next character, 2]

    @torch.no_grad()
    def targets(self, features: Tensor, captions: Sequence[str], said: Tensor) -> Tensor:
        """Probabilities [caption, position, character] to learn in place of `said`."""
        words, place, stem = (
            pad_sequence(list(part), batch_first=True).to(said.device)
            for part in zip(*map(self._align, captions), strict=True)
        )
        next_word = self._decoder(self._decoder.summarise(features), words).float().softmax(dim=-1)
        running = pad(next_word.index_select(-1, self._order), (1, 0)).cumsum(
            -1, dtype=torch.double
        )
        caption = torch.arange(len(captions), device=said.device).unsqueeze(1)
        ends = running[caption[..., None, None], place[..., None, None], self._ranges[stem]]
        mass = ends.diff().squeeze(-1).float()
        # The teacher is asked whether the caption ends only after the word that was really said.
        after_word = (said == self._space) | (said == self._student.end)
        ending = next_word[caption, place + 1, self._words.end] * after_word
        mass[..., self._student.end] = mass[..., self._space] * ending
        mass[..., self._space] *= 1 - ending
        total, own = mass.sum(dim=-1, keepdim=True), one_hot(said, len(self._student)).float()
        targets = own.lerp(mass / total, TRUST).where(total > 0, own)
        return targets * (said != self._student.pad).unsqueeze(-1)

    def _align(self, caption: str) -> tuple[Tensor, Tensor, Tensor]:
        """The teacher's input; then, for each character and the end, its word's place and stem."""
        ids, places, stems = self._words.encode(caption), [], []
        for place, (word, index) in enumerate(zip(caption.split(), ids, strict=True)):
            known = index != self._words.unknown
            places += [place] * (len(word) + 1)
            stems += [self._stems[word[:n]] if known else UNKNOWN for n in range(len(word) + 1)]
        return torch.tensor([self._words.start, *ids]), torch.tensor(places), torch.tensor(stems)
