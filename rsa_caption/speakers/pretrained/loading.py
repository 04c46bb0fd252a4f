"""From a hub id or folder to a speaker that is known to compute what the model does."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
import transformers

from rsa_caption.devices import is_out_of_memory, needing_memory, working_dtype
from rsa_caption.errors import InputError
from rsa_caption.features.precision import convolution_precision
from rsa_caption.options import Options
from rsa_caption.prompts import ONE_SENTENCE
from rsa_caption.speakers.downloads import first_line
from rsa_caption.speakers.pretrained.adapter import Adapter
from rsa_caption.speakers.pretrained.chat import Chat
from rsa_caption.speakers.pretrained.check import agrees, generated_by, trial_picture
from rsa_caption.speakers.pretrained.generating import GeneratingSpeaker
from rsa_caption.speakers.pretrained.parts import SMALLER, Parts, load_parts
from rsa_caption.speakers.pretrained.speaker import ChatSpeaker, PretrainedSpeaker
from rsa_caption.speakers.whole import NoAnswer, Question

# A large model is so sure of itself that a fully rational listener has decided after a word or two.
# The cutoff keeps the high alpha from rewarding tokens that the model does not see. Only the chat
# models' options are tuned, for SmolVLM on dev photos.
OPTIONS = Options(
    alpha=10,
    final_alpha=3,
    listener_rationality=0.1,
    beam=3,
    cutoff=0.1,
    max_length=30,
    drop_below=0.1,
    block_repeats=True,
)
# A chat model starts from its literal caption, so its listener only works where that fails.
CHAT_OPTIONS = Options(
    alpha=6,
    final_alpha=2,
    listener_rationality=0.2,
    belief="reset",
    beam=2,
    cutoff=0.1,
    max_length=36,
    block_repeats=True,
)
# The check costs seconds on a CPU. These skip it, in the release that their real weights ran with.
TRUSTED_KINDS = ("idefics3", "smolvlm")
TRUSTED_RELEASE = "5.27."

log = logging.getLogger(__name__)


class NotByTokens(Exception):
    """Says why a model cannot be run a token at a time."""


def default_options(speaker: PretrainedSpeaker) -> Options:
    """The options that suit this kind of model."""
    if not isinstance(speaker, ChatSpeaker):
        return OPTIONS
    if speaker.adapter.prompt != ONE_SENTENCE:
        return CHAT_OPTIONS  # the lexicon would cut a longer answer down to its first clause
    return replace(CHAT_OPTIONS, one_sentence=True, lexicon_weight=1.0)


def load_speaker(
    name: str | Path,
    device: torch.device,
    exact: bool,
    prompt: str | None,
    float16: bool = False,
    int8: bool = False,
) -> PretrainedSpeaker | GeneratingSpeaker:
    """The model as a speaker: by tokens if that is exact, and otherwise by whole captions."""
    dtype = torch.float16 if float16 else working_dtype(device, exact)
    parts = load_parts(name, device, dtype, prompt, int8)
    try:
        with needing_memory(f"the model {name}", advice=SMALLER):
            by_tokens = _by_tokens(parts, exact)
            by_tokens.speed_up(parts)
            return by_tokens
    except NotByTokens as error:
        reason = str(error)
    parts.widen()
    speaker = GeneratingSpeaker(str(name), parts, exact)
    try:
        speaker.answer(Question(pictures=[trial_picture()], prompt=None, max_tokens=2))
    except NoAnswer as error:
        raise InputError(f"{str(name)!r} cannot caption a picture: {error}") from error
    log.warning("note: %s is run by whole captions, since %s", name, reason)
    return speaker


def load_adapter(name: str | Path, device: torch.device, exact: bool) -> Adapter:
    """The adapter of a model that runs by tokens. The model is whole, and so can `generate`."""
    dtype = working_dtype(device, exact)
    return _adapter(load_parts(name, device, dtype, prompt=None, int8=False))


def _adapter(parts: Parts) -> Adapter:
    if parts.family.adapter is None:
        raise NotByTokens("its family has no adapter")
    prompt = parts.prompt or parts.family.task
    return parts.family.adapter(parts.model, parts.processor, prompt)


def _by_tokens(parts: Parts, exact: bool) -> PretrainedSpeaker:
    """The speaker, held to `generate`. After a failure, the model is as it was."""
    speaker = None
    try:
        adapter = _adapter(parts)
        if _is_trusted(parts):
            return _speaker(adapter, parts, exact)
        parts.widen()
        with convolution_precision(exact):
            generated = generated_by(adapter)
        if parts.model.dtype == torch.float16 and generated.log_s0.isnan().any():
            raise InputError("this model overflows in float16: leave out --float16")
        speaker = _speaker(adapter, parts, exact)
        if not agrees(speaker, generated):
            raise NotByTokens("its scores a token at a time differ from those of generate")
        return speaker
    except Exception as error:  # whatever an unknown architecture makes of our calls
        if speaker is not None:
            speaker.output_layer.put_back()
        if isinstance(error, InputError | NotByTokens) or is_out_of_memory(error):
            raise
        raise NotByTokens(f"it fails a token at a time ({first_line(error)})") from error


def _speaker(adapter: Adapter, parts: Parts, exact: bool) -> PretrainedSpeaker:
    speaker_class = ChatSpeaker if isinstance(adapter, Chat) else PretrainedSpeaker
    return speaker_class(adapter, parts, exact)


def _is_trusted(parts: Parts) -> bool:
    return (
        parts.model.config.model_type in TRUSTED_KINDS
        and parts.model.dtype != torch.float16
        and transformers.__version__.startswith(TRUSTED_RELEASE)
    )
