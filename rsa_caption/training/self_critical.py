"""Self-critical training: make the samples that beat their fellows' reward likelier.

The reward is CIDEr-D beside a retrieval score, after Luo et al. 2018. Retrieval alone would pay for
false details, so the references' likelihood stays in the loss too.
"""

import math

import torch
from torch import Tensor

from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.speakers.vocabulary import SPECIALS
from rsa_caption.training.config import ObjectiveConfig
from rsa_caption.training.rewards import Rewards

NEVER_SAID = torch.tensor([SPECIALS.index(name) for name in ("<pad>", "<start>", "<unk>")])


class SelfCritical:
    """The policy-gradient part of the loss, for the model that is being trained."""

    def __init__(self, model: Checkpoint, rewards: Rewards, settings: ObjectiveConfig) -> None:
        self.likelihood_weight = settings.likelihood
        self._model = model
        self._vocabulary = model.vocabulary
        self._rewards = rewards
        self._samples = settings.samples

    def loss(self, features: Tensor, images: list[int]) -> Tensor:
        """Summed over the images, and averaged over each one's samples."""
        features = features.repeat_interleave(self._samples, dim=0)
        images = [image for image in images for _ in range(self._samples)]
        symbols = self._sample(features)
        spoken = ([symbol for symbol in row if symbol >= len(SPECIALS)] for row in symbols.tolist())
        rewards = self._rewards.total(images, [self._vocabulary.decode(ids) for ids in spoken])

        # Each sample's baseline is the mean reward of its image's other samples.
        rewards = rewards.view(-1, self._samples).to(features.device)
        baseline = (rewards.sum(dim=1, keepdim=True) - rewards) / (self._samples - 1)
        advantage = (rewards - baseline).flatten()

        logits = self._model.logits(features, symbols)
        said = symbols[:, 1:]
        log_s0 = _sayable(logits).log_softmax(dim=-1).gather(-1, said.unsqueeze(-1))
        log_likelihood = log_s0.squeeze(-1).where(said != self._vocabulary.pad, 0).sum(dim=1)
        return -(advantage * log_likelihood).sum() / self._samples

    @torch.no_grad()
    def _sample(self, features: Tensor) -> Tensor:
        """A padded caption [caption, position] for each image, from the start symbol on."""
        speaker = LSTMSpeaker(self._model, features.device)
        vocabulary = self._vocabulary
        state = speaker.start(features)
        symbols = [torch.full_like(state.image, vocabulary.start)]
        ended = torch.zeros_like(state.image, dtype=torch.bool)
        while len(symbols) <= self._model.options.max_length + 1 and not ended.all():
            log_s0, state = speaker.step(state, symbols[-1])
            drawn = _draw(_sayable(log_s0).softmax(dim=-1))
            symbols.append(drawn.masked_fill(ended, vocabulary.pad))
            ended |= drawn == vocabulary.end
        return torch.stack(symbols, dim=1)


def _sayable(logits: Tensor) -> Tensor:
    """The logits, with -inf for the symbols that the search never offers."""
    return logits.float().index_fill(-1, NEVER_SAID.to(logits.device), -math.inf)


def _draw(probabilities: Tensor) -> Tensor:
    """One symbol for each row. `torch.multinomial` would make a random number for every symbol."""
    cumulative = probabilities.cumsum(dim=-1)
    point = (1 - torch.rand_like(cumulative[:, :1])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, point).squeeze(-1)
