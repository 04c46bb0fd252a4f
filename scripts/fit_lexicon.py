"""Give a shipped model its lexicon and its decoding defaults. Its LSTM stays as it is.

The lexicon starts as the one that `train` makes, from the first photos of the model's data. It is
then adjusted to the false words of labelled dev captions, and calibrated on the default captions
of other dev clusters. Those need labels too: the script writes sheets for any that lack them.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
import typer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rsa_caption import Options, evaluate
from rsa_caption.cli.common import DEFAULT_CACHE, CacheDir
from rsa_caption.decoding.words import weigh_words
from rsa_caption.evaluation.blind import read_blind_labels
from rsa_caption.features.encode import encode_all
from rsa_caption.speakers.checkpoint import load_checkpoint, save_checkpoint
from rsa_caption.speakers.lexicon import Lexicon
from rsa_caption.speakers.lstm_speaker import LSTMSpeaker
from rsa_caption.training.config import load_config
from rsa_caption.training.corpus import encode_split, gather_examples
from rsa_caption.training.lexicon import fit_lexicon

ROOT = Path(__file__).parents[1]
LABELS = ROOT / "docs/labels/dev"
DEV_SETS = {"flickr8k": "flickr8k", "coco22k": "coco22k/captions_val.json"}
PHOTOS = 2_000  # of each training set
PENALTY = 0.7  # on the square of each word's own change of bias
CPU = torch.device("cpu")


def logistic_regression(inputs: Tensor, is_true: Tensor, weight: Tensor, penalty: Tensor) -> Tensor:
    """The coefficients [input] for inputs [example, input], with a penalty on each one's square."""
    coefficients = torch.zeros(inputs.size(1), requires_grad=True)
    optimiser = torch.optim.LBFGS([coefficients], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = inputs @ coefficients
        total = binary_cross_entropy_with_logits(logits, is_true, weight, reduction="sum")
        total = total + penalty @ coefficients.square()
        total.backward()
        return total

    optimiser.step(loss)
    return coefficients.detach()


def adjusted(speaker: LSTMSpeaker, data: Path, cache_dir: Path | None) -> Lexicon:
    """The speaker's lexicon, with its weights and each word's bias fitted to the labels."""
    lexicon = speaker.lexicon
    signs, entries, truths, weights = [], [], [], []
    for name in DEV_SETS:
        labels = read_blind_labels(LABELS / f"words-{name}.csv")
        paths = [data / name / "images" / image for image in labels.by_image]
        features = encode_all(speaker.encoder, paths, cache_dir, progress=True)
        for number, (image, verdicts) in enumerate(labels.by_image.items()):
            weighed = weigh_words(speaker, features, [number] * len(verdicts), list(verdicts))
            for caption, words in zip(verdicts, weighed, strict=True):
                for word in words:
                    entries.append(lexicon.entry(word.text))
                    bias = lexicon.bias[entries[-1]].item()
                    signs.append([1, bias, word.evidence - bias, word.s0])
                    truths.append(word.text not in labels.false_words.get((image, caption), ()))
                    # A photo's captions share most of their words, and so are not independent.
                    weights.append(sum(word.text in each.split() for each in verdicts) ** -0.5)

    seen, columns = torch.tensor(entries).unique(return_inverse=True)
    inputs = torch.cat([torch.tensor(signs), torch.eye(len(seen))[columns]], dim=1)
    penalty = torch.cat([torch.zeros(4), torch.full((len(seen),), PENALTY)])
    found = logistic_regression(
        inputs, torch.tensor(truths).float(), torch.tensor(weights), penalty
    )
    intercept, of_bias, of_reading, of_s0 = found[:4].tolist()
    assert lexicon.reading
    down, up = lexicon.reading
    biases = (intercept + of_bias * lexicon.bias).index_add(0, seen, found[4:])
    return Lexicon(lexicon.words, biases, of_s0, (down, of_reading * up))


def calibration(model: Path, data: Path, work: Path, cache_dir: Path | None) -> tuple[float, float]:
    """The slope and intercept that bring the model's stated chances closest to the labels."""
    pairs = []
    for name, path in DEV_SETS.items():
        labels = LABELS / f"chances-{name}.csv"
        report = evaluate(
            data / path,
            split="dev",
            seed=1,
            count=12,
            models=[model],
            listeners=[],
            output=work / name,
            sheets=120,
            truth=labels if labels.exists() else None,
            cache_dir=cache_dir,
        )
        default = report.rows[1]
        pairs += [
            p for p in zip(default.chances, default.verdicts, strict=False) if p[1] is not None
        ]
    if not pairs:
        raise SystemExit(f"label the sheets in {work}, add the labels to {LABELS}, and run again")
    chances, is_true = torch.tensor(pairs).T
    inputs = torch.stack([chances.logit(eps=0.005), torch.ones_like(chances)], dim=1)
    slope, intercept = logistic_regression(inputs, is_true, inputs[:, 1], torch.zeros(2)).tolist()
    return slope, intercept


def main(
    data: Annotated[Path, typer.Argument(help="Holds flickr8k/, coco22k/ and clothing/.")],
    name: Annotated[str, typer.Argument(help="char or word.")],
    output: Annotated[Path, typer.Option(help="A folder for the checkpoint and the sheets.")],
    cache_dir: CacheDir = DEFAULT_CACHE,
) -> None:
    """Write OUTPUT/NAME.safetensors."""
    config = load_config(ROOT / f"configs/{name}.toml", data)
    sets = [each.model_copy(update={"train_photos": PHOTOS}) for each in config.data]
    model = replace(load_checkpoint(name), options=Options(**config.decoding))
    speaker = LSTMSpeaker(model, CPU, exact=False)
    examples = gather_examples(sets, config.training.dev_share)
    train = encode_split(examples, "train", speaker.encoder, cache_dir)
    speaker.lexicon = fit_lexicon(model.vocabulary.words, train, speaker.embed(train.features))

    lexicon = adjusted(speaker, data, cache_dir)
    path = output / f"{name}.safetensors"
    output.mkdir(parents=True, exist_ok=True)
    save_checkpoint(replace(model, lexicon=lexicon), path)
    lexicon = replace(lexicon, calibration=calibration(path, data, output / name, cache_dir))
    save_checkpoint(replace(model, lexicon=lexicon), path)
    print(f"wrote {path}, with the calibration {lexicon.calibration}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
