"""A model and its processor. What can refuse a model is tried before its weights are fetched."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from PIL import Image
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from rsa_caption.devices import has_onednn, needing_memory
from rsa_caption.errors import InputError
from rsa_caption.prompts import ONE_SENTENCE
from rsa_caption.speakers.downloads import first_line
from rsa_caption.speakers.hub import ModelFiles
from rsa_caption.speakers.pretrained.adapter import SIDE, Adapter
from rsa_caption.speakers.pretrained.chat import Chat
from rsa_caption.speakers.pretrained.families import FAMILIES, OTHER_CHAT_MODEL, OTHER_MODEL, Family
from rsa_caption.speakers.pretrained.templates import (
    chat_template,
    check_prompt,
    has_chat_template,
    task_inputs,
)

NETWORK = "AutoModelForImageTextToText"
SMALLER = "use a smaller model, or --device cpu"


@dataclass(frozen=True)
class Parts:
    """A model as transformers gives it, with the user's own prompt if there is one.

    It is to compute in `dtype`. If its linear layers are to be in `int8`, it waits for that in
    bfloat16, which takes half the memory of float32.
    """

    model: Any
    processor: Any
    family: Family
    prompt: str | None
    dtype: torch.dtype
    int8: bool

    def widen(self) -> None:
        """Put the weights that are left in `dtype`."""
        if self.model.dtype != self.dtype:
            self.model.to(self.dtype)

    @property
    def is_chat(self) -> bool:
        return _is_chat(self.family)


def load_parts(
    name: str | Path, device: torch.device, dtype: torch.dtype, prompt: str | None, int8: bool
) -> Parts:
    """The model on the device, or an error that says why it cannot write captions there."""
    files = ModelFiles(name)
    kind = files.config.model_type
    if not writes_captions(files.config):
        raise InputError(f"the model {files.name!r} ({kind}) does not write captions")
    family = FAMILIES.get(kind, OTHER_MODEL)
    if int8 and not (family.takes_int8 and has_onednn(device, dtype)):
        raise InputError("int8 is for SmolVLM and Idefics3 on an x86 processor, without float16")
    processor = (family.adapter or Adapter).load_processor(files)
    files.check_processor(processor)
    if kind not in FAMILIES and has_chat_template(processor):
        family = OTHER_CHAT_MODEL

    if prompt is not None:
        _check_own_prompt(prompt, family, processor)
    _try_processor(files, family, processor, prompt or family.task)
    _check_size(files, device, dtype)
    with needing_memory(f"the model {name}", advice=SMALLER):
        model = files.network(NETWORK, torch.bfloat16 if int8 else dtype).to(device)
    return Parts(model, processor, family, prompt, dtype, int8)


def writes_captions(config: Any) -> bool:
    """Whether a transformers config is that of an image-to-text model."""
    captioner = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(config.model_type)
    if config.model_type == "blip" and config.architectures:
        return captioner in config.architectures  # BLIP's other models share its model type
    return bool(captioner)


def model_inputs(
    processor: Any, is_chat: bool, pictures: Sequence[Image.Image], prompt: str | None
) -> Any:
    """What `generate` takes, on the host."""
    if is_chat:
        return chat_template(processor).inputs(pictures, prompt or ONE_SENTENCE)
    (picture,) = pictures
    return task_inputs(processor, picture, prompt)


def _is_chat(family: Family) -> bool:
    return family.adapter is not None and issubclass(family.adapter, Chat)


def _check_own_prompt(prompt: str, family: Family, processor: Any) -> None:
    takes_prompt = _is_chat(family) or family.task is not None or family is OTHER_MODEL
    if not (takes_prompt and prompt.strip()):
        raise InputError("prompt must be some text, for a chat model; others take a prefix")
    check_prompt(prompt, processor.tokenizer)


def _try_processor(files: ModelFiles, family: Family, processor: Any, prompt: str | None) -> None:
    described = f"the model {files.name!r} ({files.config.model_type})"
    if _is_chat(family) and not has_chat_template(processor):
        raise InputError(f"{described} has no chat template: use its instruction-tuned version")
    try:
        model_inputs(processor, _is_chat(family), [Image.new("RGB", (SIDE, SIDE))], prompt)
    except Exception as error:  # whatever an unknown processor or template makes of it
        given = (
            "a picture and a prompt" if prompt or _is_chat(family) else "a picture with no --prompt"
        )
        raise InputError(f"{described} cannot be given {given} ({first_line(error)})") from error


def _check_size(files: ModelFiles, device: torch.device, dtype: torch.dtype) -> None:
    """Refuse weights that exceed all of the device's memory. On a CPU they would kill the run."""
    if getattr(files.config, "quantization_config", None):
        return  # their size does not follow from their number
    needed = files.skeleton(NETWORK).num_parameters() * dtype.itemsize
    memory = _memory_of(device)
    if needed <= memory:
        return
    halved_fits = dtype == torch.float32 and needed / 2 <= memory
    advice = "use --float16, or a smaller model" if halved_fits else "use a smaller model"
    raise InputError(
        f"the model {files.name!r} does not fit: its weights take {needed / 1e9:.1f} GB in "
        f"{str(dtype).removeprefix('torch.')}, and {device} has {memory / 1e9:.1f} GB: {advice}"
    )


def _memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total + psutil.swap_memory().total
