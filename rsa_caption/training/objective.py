"""What training minimises."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rsa_caption.speakers.lstm import LSTMDecoder
from rsa_caption.speakers.vocabulary import Vocabulary
from rsa_caption.training.batches import Batch
from rsa_caption.training.config import TrainingConfig


class Objective(nn.Module):
    """The captions' negative log-likelihood, plus an optional word loss.

    Most characters follow from spelling alone, so they teach the image summary little. The word
    loss has the summary predict the caption's words directly, through a layer that is not shipped.
    """

    def __init__(self, decoder: LSTMDecoder, words: int, config: TrainingConfig) -> None:
        super().__init__()
        self.decoder, self.config = decoder, config
        self.guess_words = nn.Linear(decoder.sizes.summary, words)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss and, within it, the negative log-likelihood: both summed over captions."""
        summary = self.decoder.summarise(batch.features, self.config.feature_dropout)
        logits = self.decoder(summary, batch.symbols[:, :-1], self.config.dropout)
        surprise = cross_entropy(
            logits.flatten(0, 1).float(),
            batch.symbols[:, 1:].flatten(),
            ignore_index=Vocabulary.pad,
            reduction="sum",
        )
        if not self.config.word_loss:
            return surprise, surprise
        guesses = self.guess_words(summary).log_softmax(dim=-1, dtype=torch.float32)
        said = guesses.gather(-1, batch.words) * (batch.words != Vocabulary.pad)
        return surprise - self.config.word_loss * said.sum(), surprise
