"""Speakers that write only whole captions: a server, or a local model that has no adapter.

Such a speaker only answers questions. The pipeline words them, cleans and stores the replies, and
has a listener choose among them.
"""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import NoReturn, Self

import torch
from PIL import Image

from rsa_caption.errors import InputError
from rsa_caption.options import Options
from rsa_caption.prompts import ONE_SENTENCE

LONGEST_SIDE = 1_024  # pixels, of a picture in a question
# Sampling. A higher temperature gives more varied captions, and more false ones.
TEMPERATURE = 0.7
TOP_P = 0.9

METHODS = ("rsa", "literal")
# The other options steer the search, and whole captions need none.
OPTIONS_THAT_APPLY = (
    "method",
    "alpha",
    "beam",
    "prior",
    "max_length",
    "max_characters",
    "n_best",
    "listener_rationality",
    "seed",
    "one_sentence",
    "block_repeats",
)
FOR_ONE_SENTENCE = Options(alpha=3, beam=5, max_length=60, one_sentence=True, block_repeats=True)
FOR_ANY_PROMPT = replace(FOR_ONE_SENTENCE, max_length=200, one_sentence=False)


@dataclass(frozen=True, kw_only=True)
class Question:
    """One request for captions of one photo.

    Attributes:
        pictures: The photo, and then perhaps a rival. They are upright RGB, in their own shape.
        prompt: The text that follows the pictures. None for a speaker that takes no prompt.
        max_tokens: Most new tokens in a reply.
        count: How many replies are wanted. It is 1 for a greedy question.
        seed: For sampling, at `TEMPERATURE` and `TOP_P`. None asks for the greedy reply.
    """

    pictures: Sequence[Image.Image]
    prompt: str | None
    max_tokens: int
    count: int = 1
    seed: int | None = None


@dataclass(frozen=True)
class Reply:
    """What the model wrote, without the prompt or special tokens.

    Attributes:
        text: It may be empty, or hold the model's reasoning.
        truncated: It had not ended at `max_tokens`.
        refused: The model or its server declined. `text` may then say why.
    """

    text: str
    truncated: bool = False
    refused: bool = False


class NoAnswer(Exception):
    """This question failed, though others may not. Its photo gets the message as its error."""


class Rejected(NoAnswer):
    """The model will not take this question as it is, as when it takes only one picture."""


class PixelHashes:
    """The encoder of a speaker that needs no features. Its pictures are only read and hashed."""

    device = torch.device("cpu")
    read_size: int | None = LONGEST_SIDE
    signature = "pixel-hashes"

    def shrink(self, picture: Image.Image) -> Image.Image:
        """A new picture with the pixels alone, no larger than a question may hold."""
        scale = min(1, LONGEST_SIDE / max(picture.size))
        width, height = (max(1, round(side * scale)) for side in picture.size)
        smaller = picture.resize((width, height), Image.Resampling.BICUBIC)
        smaller.info = {}
        return smaller

    def __call__(self, pictures: Sequence[Image.Image]) -> torch.Tensor:
        hashes = [hashlib.sha256(repr(each.size).encode() + each.tobytes()) for each in pictures]
        return torch.tensor([list(each.digest()) for each in hashes], dtype=torch.uint8)


class WholeSpeaker(ABC):
    """A captioner that is given pictures and a prompt, and gives back text.

    Attributes:
        name: What the user calls the model.
        device: Where the model, if it is local, and its checker run.
        settings: Its prompt, if it follows one. If not, it is never shown a rival either.
        spent: The requests, prompt tokens and reply tokens that it has cost so far.
        digest: Names the model. Stored replies are found by it.
        precision: The number types that it computes in.
        english_only: Whether it is known to write English whatever it is asked.
        may_reason: Whether it may spend its tokens on reasoning that has no marks around it.
        concurrency: How many threads may call `answer` at once.
        address: Its server's, without any secret. Two servers may use one name for two models.
    """

    digest: str
    precision: str
    english_only: bool
    may_reason = False
    encoder = PixelHashes()
    concurrency = 1
    address = ""

    def __init__(self, name: str, device: torch.device, takes_prompts: bool = True) -> None:
        self.name = name
        self.device = device
        self.settings = {"prompt": ONE_SENTENCE} if takes_prompts else {}
        self.spent = Counter[str]()
        self._lock = Lock()

    @abstractmethod
    def answer(self, question: Question, /) -> list[Reply]:
        """The model's replies. If there are too few, the pipeline asks for the rest.

        Raises:
            NoAnswer: For a failure that need not stop the other photos.
            InputError: For one that ends the run.
        """

    def spend(self, **amounts: int) -> None:
        """Add to `spent`, from any thread."""
        with self._lock:
            self.spent.update(amounts)

    def asked(self, prompt: str) -> Self:
        """The same model, under this prompt."""
        if not (self.settings and prompt.strip()):
            raise InputError("prompt must be some text, for a chat model")
        speaker = copy.copy(self)
        speaker.settings = {"prompt": prompt}
        return speaker

    def under(self, prompt: str | None) -> tuple[Self, Options]:
        """The model under the user's prompt, if there is one, and the options that suit that."""
        speaker = self if prompt is None else self.asked(prompt)
        return speaker, FOR_ONE_SENTENCE if prompt in (None, ONE_SENTENCE) else FOR_ANY_PROMPT

    def check_options(self, options: Options) -> None:
        """Refuse the options that need tokens."""
        if options.method not in METHODS:
            self.refuse(f"the method {getattr(options.method, '__name__', options.method)}")
        for name, value in vars(options).items():
            if name not in OPTIONS_THAT_APPLY and value != getattr(FOR_ONE_SENTENCE, name):
                self.refuse(name)

    def refuse(self, what: str) -> NoReturn:
        """Say why `what` cannot be done."""
        raise InputError(
            f"{what} needs a model that runs a token at a time, and {self.name} writes only "
            "whole captions"
        )
