"""Holding a speaker to transformers' own `generate`, on a test picture, as the model loads."""

from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from rsa_caption.speakers.pretrained.adapter import Adapter
from rsa_caption.speakers.pretrained.speaker import PretrainedSpeaker

TOKENS = 3
# How far two next-token distributions may differ. Total variation hardly sees unlikely tokens,
# which are what the listener compares, so their log-probabilities are held too.
TOTAL_VARIATION = 0.1  # bfloat16 gives up to half of this
MEAN_LOG_ERROR = {torch.float32: 0.01, torch.float16: 0.1, torch.bfloat16: 0.3}


class Generated(NamedTuple):
    """The first greedy tokens for a picture, and the distributions that they came from."""

    picture: Image.Image
    symbols: list[int]
    log_s0: Tensor  # [position, symbol]


def trial_picture() -> Image.Image:
    return Image.radial_gradient("L").convert("RGB").resize((256, 192))


def generated_by(adapter: Adapter) -> Generated:
    """The model must still have its output layer."""
    picture = adapter.shrink(trial_picture())
    found = adapter.model.generate(
        **adapter.inputs(picture),
        max_new_tokens=TOKENS,
        num_beams=1,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits = torch.cat(found.logits[adapter.forced_tokens :])
    symbols = found.sequences[0, -len(logits) :].tolist()
    return Generated(picture, symbols, logits.log_softmax(dim=-1, dtype=torch.float32))


def agrees(speaker: PretrainedSpeaker, generated: Generated) -> bool:
    """Whether the speaker gives the same distributions, but for rounding."""
    found = _stepped(speaker, generated)
    total_variation = (found.exp() - generated.log_s0.exp()).abs().sum(dim=-1) / 2
    mean_log_error = (found - generated.log_s0).abs().mean(dim=-1)
    tolerance = MEAN_LOG_ERROR[speaker.adapter.model.dtype]
    return bool(total_variation.max() <= TOTAL_VARIATION and mean_log_error.max() <= tolerance)


def _stepped(speaker: PretrainedSpeaker, generated: Generated) -> Tensor:
    """The log S0 that the speaker gives before each of the symbols."""
    device = speaker.encoder.device
    state = speaker.start(speaker.encode([generated.picture]))
    row = torch.tensor([0], device=device)
    found = []
    for symbol in [speaker.vocabulary.start, *generated.symbols[:-1]]:
        state = speaker.reorder(state, row)
        scores, state = speaker.step(state, torch.tensor([symbol], device=device))
        found.append(scores[row])
    return torch.cat(found)
