"""Loading, encoding, the search and training, each beside the least that it could cost.

Run it on an otherwise idle machine. A pretrained model gets ten photos, and is not trained.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from PIL import Image
from torch import Tensor, nn

from rsa_caption.benchmark.jobs import forward_passes
from rsa_caption.benchmark.run import report
from rsa_caption.benchmark.subject import GROUP, Subject, in_groups
from rsa_caption.benchmark.timing import Comparison, Work
from rsa_caption.cli.common import Device
from rsa_caption.decoding.guards import Guards
from rsa_caption.decoding.methods import Step
from rsa_caption.decoding.search import Search
from rsa_caption.decoding.trials import Trial, batch_trials, rows_at_once
from rsa_caption.devices import mixed_precision
from rsa_caption.features.encode import encode_images
from rsa_caption.options import Options
from rsa_caption.speakers.checkpoint import Checkpoint
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.speakers.pretrained.loading import load_adapter
from rsa_caption.speakers.vocabulary import SPECIALS
from rsa_caption.training.config import TrainingConfig
from rsa_caption.training.corpus import Split
from rsa_caption.training.trainer import Trainer

USUAL_LENGTH = {"char": 55, "word": 12}  # of a caption, in symbols
TRAINING_STEPS = 10


def main(
    model: str = "char",
    photos: Annotated[Path | None, typer.Option(help="[default: crops of the demo's]")] = None,
    count: int = 300,
    random: Annotated[bool, typer.Option(help="Use random weights for downloads.")] = False,
    repeats: int = 3,
    device: Device = "auto",
) -> None:
    """Print the times as a Markdown table."""
    for line in report([model], photos, count, [floors], random, repeats, device, compiled=False):
        print(line, flush=True)


def floors(subject: Subject) -> Iterator[Comparison]:
    speaker = subject.speaker
    watch = subject.watch
    count = len(subject.photos)

    weights = _weights(subject)
    ours, floor = watch(subject.load, lambda: [weight.clone() for weight in weights])
    yield Comparison("load", "copying the weights", ours, floor)

    encode = partial(encode_images, speaker.encoder, subject.photos, None, fingerprints=True)
    ours, floor = watch(encode, bare_encoder(speaker, count))
    yield Comparison(f"encode {count}", "the bare network", ours, floor)

    captioners = {"search": subject.captioner}
    if subject.is_lstm:
        captioners["search, exact"] = subject.load(exact=True)
    features = subject.features(subject.searched)
    step_weights = _step_weights(subject)
    trials = in_groups(subject.searched, GROUP)
    for name, captioner in captioners.items():
        ours, floor = watch(
            subject.search(captioner, subject.searched, captioner.options),
            unshared_products(captioner.speaker, step_weights, features, trials, captioner.options),
        )
        yield Comparison(name, "bare products, unshared", ours, floor)

    if subject.is_lstm:
        ours, floor = watch(*_training(subject))
        yield Comparison("ten training steps, no teacher", "the bare LSTM", ours, floor)


class _Counting(Search):
    """Notes the rows that each step would need if no two hypotheses shared one."""

    steps: list[int]

    def predict(self) -> Step:
        self.steps.append(int(self.beams.alive.sum()) * self.beams.rows.size(-1))
        return super().predict()


@torch.no_grad()
def unshared_products(
    speaker: Any,
    step_weights: Sequence[Tensor],
    features: Tensor,
    trials: Sequence[Trial],
    options: Options,
) -> Work:
    """The matrix products alone of a search with a row for each living (target, beam, image)."""
    guards = Guards(speaker.vocabulary, options, features.device)
    max_rows = rows_at_once(speaker, features)
    steps: list[int] = []
    for batch in batch_trials(features, trials, options.beam, None, max_rows):
        search = _Counting(speaker, batch, options, guards)
        search.steps = steps
        search.run()

    weights = [weight.detach().T for weight in step_weights]  # [input, output]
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
        encoder = speaker.encoder
        return forward_passes(encoder.network, encoder.spec.size, count, encoder.device)
    inputs = speaker.adapter.inputs(speaker.encoder.shrink(Image.new("RGB", (1, 1))))
    return lambda: [speaker.adapter.encode(inputs) for _ in range(count)]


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


def _step_weights(subject: Subject) -> list[Tensor]:
    """The matrices [output, input] that one step multiplies each row by."""
    if subject.is_lstm:
        names = ("lstm.weight_hh_l0", "readout.weight", "embed.weight")
        return [subject.speaker.decoder.get_parameter(name) for name in names]
    adapter = load_adapter(subject.model, subject.watch.device, exact=False)
    layers = [*adapter.decoder.modules(), adapter.language_model.get_output_embeddings()]
    linear = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
    # GPT-2's linear layers are of a class that stores its weight transposed.
    transposed = [layer.weight.T for layer in layers if type(layer).__name__ == "Conv1D"]
    return transposed + linear


def _weights(subject: Subject) -> list[Tensor]:
    speaker = subject.speaker
    if subject.is_lstm:
        networks = [speaker.decoder, speaker.encoder.trainable_network()]
    else:
        networks = [load_adapter(subject.model, subject.watch.device, exact=False).model]
    return [weight for network in networks for weight in network.parameters()]


def _training(subject: Subject) -> tuple[Work, Work]:
    """Training steps on random captions, and as many passes through the LSTM alone."""
    config = TrainingConfig(epochs=1_000_000)
    device = subject.watch.device
    vocabulary = subject.speaker.vocabulary
    size = config.batch_size
    length = USUAL_LENGTH[vocabulary.level]
    symbols = torch.randint(len(SPECIALS), len(vocabulary), (size, length - 1))  # less the end
    captions = [vocabulary.decode(ids) for ids in symbols.tolist()]
    data = Split(captions, torch.arange(size), subject.features(size).cpu(), paths=[], digests=[])
    decoder = copy.deepcopy(subject.speaker.decoder)
    model = Checkpoint(decoder, vocabulary, subject.speaker.encoder.spec, Options())
    trainer = Trainer(model, config, data, device)
    bare_pass = bare_lstm(decoder.lstm, size, length, mixed_precision(device))

    @torch.enable_grad()
    def train() -> None:
        for _ in range(TRAINING_STEPS):
            trainer.step([*range(size)])

    def run_bare() -> None:
        for _ in range(TRAINING_STEPS):
            bare_pass()

    return train, run_bare


if __name__ == "__main__":
    from command import run_script

    run_script(main)
