"""`rsa-caption explain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rsa_caption.cli import common
from rsa_caption.cli.decoding import decoding_flags, options_given
from rsa_caption.errors import InputError
from rsa_caption.io.outputs import show
from rsa_caption.options import DEFAULT_DISTRACTORS

PLOT_FORMATS = (".png", ".svg", ".pdf")


def check_plot(plot: Path | None) -> None:
    """Refuse a name that no plot can be saved under."""
    if plot and plot.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"--plot must end in one of {', '.join(PLOT_FORMATS)}")
    if plot and plot.is_dir():
        raise InputError(f"--plot {plot} is a folder: give a file name")


@decoding_flags(without=("guide", "seed", "evenness", "search", "rerank"))
def explain(
    *,
    inputs: common.Inputs,
    target: Annotated[
        str | None, Option(metavar="IMAGE", help="The image to caption. [default: the first]")
    ] = None,
    distractors: common.Distractors = DEFAULT_DISTRACTORS,
    preset: common.Preset = None,
    model: common.ModelOrPreset = None,
    prompt: common.Prompt = None,
    decoding: dict[str, Any],
    plot: Annotated[Path | None, Option(help="Also draw it in a .png, .svg or .pdf file.")] = None,
    encoder: common.EncoderFolder = None,
    cache_dir: common.CacheDir = common.DEFAULT_CACHE,
    device: common.Device = "auto",
    exact: common.Exact = False,
    float16: common.Float16 = False,
    int8: common.Int8 = False,
) -> None:
    """Show, word by word, how a caption singles out its image.

    Examples:
        rsa-caption explain photos/ --target photos/a.jpg
        rsa-caption explain a.jpg b.jpg --model char --plot why.png
    """
    arguments = dict(locals())
    check_plot(plot)

    from rsa_caption.cli.early import check_present
    from rsa_caption.cli.inputs import load_captioner
    from rsa_caption.datasets.folders import group_of_inputs

    options = options_given(decoding)
    members = group_of_inputs([*([target] if target else []), *inputs]).members
    if plot and str(plot.resolve()) in (member.identity for member in members):
        raise InputError(f"--plot {plot} is one of the images: choose another file")
    check_present(members)

    from rsa_caption.explanation import explain as explanation
    from rsa_caption.explanation.text import as_text
    from rsa_caption.io.ownership import save
    from rsa_caption.speakers.abilities import by_tokens

    explanation.check_traceable(options)
    captioner = load_captioner(arguments)
    by_tokens(captioner.speaker, "explain")
    captioner = captioner.configured(distractors=distractors, **decoding)
    images = captioner.read([member.path for member in members], progress=True)
    found = explanation.explain(captioner, members, images)
    show(as_text(found), end="")
    if plot:
        from rsa_caption.explanation.plot import as_plot  # matplotlib is slow to import

        save(plot, as_plot(found, plot.suffix[1:].lower()), "explanation")
