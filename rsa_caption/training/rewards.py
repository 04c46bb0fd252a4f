"""How good a caption of a training or dev photo is: like its references, and easy to place."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from rsa_caption.decoding.likelihood import log_likelihoods
from rsa_caption.features.neighbours import nearest
from rsa_caption.ngrams import CiderD
from rsa_caption.pipeline.scales import LIKELIHOODS
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.training.config import ObjectiveConfig
from rsa_caption.training.corpus import Split


class Rewards:
    """Scores captions of a split's images. Each method gives a tensor [caption] on the host.

    `listener` is a frozen model on the same features. Without one there is only `cider`.
    """

    def __init__(
        self,
        split: Split,
        images: Sequence[int],
        settings: ObjectiveConfig,
        listener: LSTMSpeaker | None,
    ) -> None:
        self._retrieval_weight = settings.retrieval
        self._listener = listener
        self._references = defaultdict[int, list[str]](list)
        for image, caption in zip(split.image.tolist(), split.captions, strict=True):
            self._references[image].append(caption)
        self._cider = CiderD(self._references.values())
        if listener:
            self._features = split.features.to(listener.encoder.device)
            found = nearest(listener.embed(self._features), images, settings.look_alikes)
            self._look_alikes = dict(zip(images, found, strict=True))

    def total(self, images: Sequence[int], captions: Sequence[str]) -> Tensor:
        """CIDEr-D, plus the retrieval score at its weight."""
        weight = self._retrieval_weight
        retrieval = self.retrieval(images, captions) if weight else 0
        return self.cider(images, captions) + weight * retrieval

    def cider(self, images: Sequence[int], captions: Sequence[str]) -> Tensor:
        """CIDEr-D against each image's references. A good caption gets about 1."""
        pairs = zip(captions, images, strict=True)
        return torch.tensor([self._cider(text, self._references[image]) for text, image in pairs])

    def retrieval(self, images: Sequence[int], captions: Sequence[str]) -> Tensor:
        """The probability that the listener picks each image out of its look-alikes."""
        assert self._listener is not None  # the config is refused otherwise
        trials = [[image, *self._look_alikes[image]] for image in images]
        logits = torch.stack(log_likelihoods(self._listener, self._features, trials, captions))
        return (LIKELIHOODS.sharpness * logits).softmax(dim=1)[:, 0]
