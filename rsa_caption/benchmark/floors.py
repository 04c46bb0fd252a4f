"""The least that a piece of work could cost, and the plain alternatives to it."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from PIL import Image
from torch import Tensor, nn

from rsa_caption.benchmark.timing import Work
from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.methods import Step
from rsa_caption.decoding.search import Search
from rsa_caption.decoding.trials import Trial, batch_trials, rows_at_once
from rsa_caption.features.packing import PackedLinear
from rsa_caption.options import Options
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker

BATCH = 8  # pictures


class _Counting(Search):
    """Notes the rows that each step would need if no two hypotheses shared one."""

    steps: list[int]

    def predict(self) -> Step:
        self.steps.append(int(self.beams.alive.sum()) * self.beams.rows.size(-1))
        return super().predict()


@torch.no_grad()
def unshared_products(
    speaker: Any, features: Tensor, trials: Sequence[Trial], options: Options
) -> Work:
    """The matrix products alone of a search with a row for each living (target, beam, image)."""
    guards = Guards(speaker.vocabulary, options, features.device)
    max_rows = rows_at_once(speaker, features)
    steps: list[int] = []
    for batch in batch_trials(features, trials, options.beam, None, max_rows):
        search = _Counting(speaker, batch, options, guards)
        search.steps = steps
        search.run()

    weights = [weight.detach().T for weight in _step_weights(speaker)]  # [input, output]
    # One buffer of each width, so that the timed part allocates nothing.
    inputs = {w.size(0): w.new_empty(max(steps), w.size(0)).normal_() for w in weights}
    outputs = {w.size(1): w.new_empty(max(steps), w.size(1)) for w in weights}

    def run() -> None:
        for rows in steps:
            for weight in weights:
                width_in, width_out = weight.shape
                torch.mm(inputs[width_in][:rows], weight, out=outputs[width_out][:rows])

    return run


def bare_encoder(speaker: Any, count: int) -> Work:
    """The encoder's network alone, in its own precision, on pixels that are ready."""
    if isinstance(speaker, LSTMSpeaker):
        return _passes(speaker.encoder.network, speaker.encoder.spec.size, count)
    inputs = speaker.adapter.inputs(speaker.encoder.shrink(Image.new("RGB", (1, 1))))
    return lambda: [speaker.adapter.encode(inputs) for _ in range(count)]


def plain_resnet(count: int, device: torch.device) -> Work:
    """An eager float32 ResNet-50 over so many pictures of 224 pixels square."""
    return _passes(timm.create_model("resnet50").to(device).eval(), 224, count)


def bare_lstm(lstm: nn.LSTM, captions: int, length: int, dtype: torch.dtype | None) -> Work:
    """Its forward and backward pass."""
    device = next(lstm.parameters()).device
    inputs = torch.randn(captions, length, lstm.input_size, device=device, requires_grad=True)

    @torch.enable_grad()
    def run() -> None:
        with torch.autocast(device.type, dtype, enabled=dtype is not None):
            outputs, _ = lstm(inputs)
        outputs.backward(torch.ones_like(outputs))

    return run


def _passes(network: nn.Module, side: int, count: int) -> Work:
    pixels = next(network.parameters()).new_empty(BATCH, 3, side, side).normal_()

    def run() -> None:
        for first in range(0, count, BATCH):
            network(pixels[: count - first])

    return run


def _step_weights(speaker: Any) -> list[Tensor]:
    """The matrices [output, input] that one step multiplies each row by."""
    if isinstance(speaker, LSTMSpeaker):
        names = ("lstm.weight_hh_l0", "readout.weight", "embed.weight")
        return [speaker.decoder.get_parameter(name) for name in names]
    layers = [*speaker.adapter.decoder.modules(), speaker.head]
    linear = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
    linear += [layer.unpacked() for layer in layers if isinstance(layer, PackedLinear)]
    # GPT-2's linear layers are of a class that stores its weight transposed.
    transposed = [layer.weight.T for layer in layers if type(layer).__name__ == "Conv1D"]
    return transposed + linear
