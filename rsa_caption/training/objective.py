"""What a run learns from and is judged by, for the objective that its config names."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rsa_caption.decoding.decode import decode, decode_trials
from rsa_caption.decoding.trials import Trial
from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.neighbours import nearest
from rsa_caption.io.journal import Journal
from rsa_caption.options import Options
from rsa_caption.parallel import is_main_process
from rsa_caption.pipeline.runner import Job, Runner
from rsa_caption.pipeline.signature import changed_options
from rsa_caption.speakers.checkpoint import Checkpoint, load_checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.training.config import Config
from rsa_caption.training.corpus import Split
from rsa_caption.training.rewards import Rewards
from rsa_caption.training.self_critical import SelfCritical

JOURNAL = "distilled.journal"
CHUNK = 100  # photos whose distilled captions are kept at a time
DEV_PHOTOS = 1_000  # most that are captioned after each epoch
SAMPLES = 4  # dev captions in the log


class Objective:
    """The parts of a run that differ between objectives.

    Attributes:
        data: The captions whose likelihood is learnt.
        self_critical: The other part of the loss, if there is one.
        identity: What must stay the same for the run to be resumed, or None for plain likelihood.
    """

    def __init__(
        self,
        config: Config,
        model: Checkpoint,
        base: Checkpoint | None,
        data: Split,
        dev: Split,
        output: Path,
        device: torch.device,
    ) -> None:
        self._settings = settings = config.objective
        self._model = model
        self._device = device
        self._best_by = config.best_by
        frozen = load_checkpoint(settings.listener) if settings.listener else base
        if frozen and (frozen.encoder, frozen.tuning) != (model.encoder, model.tuning):
            raise InputError("objective.listener must have the encoder of the model being trained")
        listener = LSTMSpeaker(frozen, device) if frozen else None
        images = _some_images(data, settings.photos)

        self.data = data
        self.self_critical = None
        if settings.name == "distil":
            assert base is not None  # the config is refused otherwise
            self.data = data.with_captions(images, self._distil(base, images, output / JOURNAL))
        elif settings.name == "self-critical":
            self.data = data.with_captions(images, _one_reference_each(data, images))
            rewards = Rewards(data, images, settings, listener)
            self.self_critical = SelfCritical(model, rewards, settings)

        self._dev_images = _some_images(dev, DEV_PHOTOS)
        if self._best_by != "loss":
            self._dev_rewards = Rewards(dev, self._dev_images, settings, listener)
        self.identity: dict[str, Any] | None = None
        if settings.name != "likelihood" or self._best_by != "loss":
            self.identity = settings.model_dump() | {
                # A listener goes by its LSTM alone, so a new lexicon changes no run.
                "listener": weights_digest(listener.decoder) if listener else None,
                "best_by": self._best_by,
            }

    def dev_scores(self, dev: Split) -> dict[str, float]:
        """The log's scores of greedy literal captions. The dev loss needs none."""
        if self._best_by == "loss":
            return {}
        captions = self._greedy_captions(dev, self._dev_images)
        cider = self._dev_rewards.cider(self._dev_images, captions).mean().item()
        if self._best_by == "cider":
            return {"dev_cider": cider}
        retrieval = self._dev_rewards.retrieval(self._dev_images, captions).mean().item()
        reward = cider + self._settings.retrieval * retrieval
        return {"dev_cider": cider, "dev_retrieval": retrieval, "dev_reward": reward}

    def samples(self, dev: Split) -> dict[str, str]:
        """Greedy captions of a few dev images, by file name."""
        images = torch.linspace(0, len(dev.paths) - 1, SAMPLES).long().unique().tolist()
        names = [dev.paths[image].name for image in images]
        return dict(zip(names, self._greedy_captions(dev, images), strict=True))

    def _greedy_captions(self, split: Split, images: list[int]) -> list[str]:
        """The model's literal caption of each image, as its weights are now."""
        greedy = Options(method="literal", beam=1, max_length=self._model.options.max_length)
        speaker = LSTMSpeaker(self._model, self._device)
        found = decode(speaker, split.features[images].to(self._device), options=greedy)
        return [best.text for (best,) in found]

    def _distil(self, base: Checkpoint, images: list[int], journal: Path) -> list[str]:
        """S1's caption of each image, against its look-alikes among the training photos.

        A student of these says what usually sets such a photo apart, in a literal search.
        """
        teacher = LSTMSpeaker(base, self._device)
        options = replace(base.options, **self._settings.decoding)
        features = self.data.features.to(self._device)
        distractors = nearest(teacher.embed(features), images, self._settings.look_alikes)
        pairs = zip(images, distractors, strict=True)
        jobs = [Job(Trial((image,), tuple(others))) for image, others in pairs]

        def search(some: Sequence[Job]) -> list[str]:
            found = decode_trials(teacher, features, [job.trial for job in some], options)
            return [hypotheses[0].text for hypotheses in found]

        kept = Journal(journal) if is_main_process() else None
        runner = Runner(kept, list(map(str, self.data.digests)), CHUNK, progress=True)
        settings = [teacher.digest, changed_options(options)]
        return runner.run("distilling", settings, jobs, search, str)


def _one_reference_each(split: Split, images: list[int]) -> list[str]:
    """One caption, drawn at random, for each of these images."""
    pairs = list(zip(split.image.tolist(), split.captions, strict=True))
    random.Random(0).shuffle(pairs)
    drawn = dict(pairs)
    return [drawn[image] for image in images]


def _some_images(split: Split, most: int | None) -> list[int]:
    images = range(len(split.paths))
    return sorted(random.Random(0).sample(images, min(most or len(images), len(images))))
