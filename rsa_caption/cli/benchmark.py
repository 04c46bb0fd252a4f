"""`rsa-caption benchmark`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rsa_caption.cli.common import Compile, Device
from rsa_caption.errors import check_choice, check_range
from rsa_caption.io.outputs import show

PARTS = ("jobs", "start", "growth")


def benchmark(
    model: Annotated[
        list[str] | None, Option(help="A model to time. Repeatable. [default: char and word]")
    ] = None,
    photos: Annotated[
        Path | None, Option(help="A folder of photos. [default: crops of the demo's]")
    ] = None,
    count: Annotated[int, Option(help="How many photos a small model captions.")] = 300,
    part: Annotated[
        list[str] | None, Option(help="jobs, start or growth. Repeatable. [default: all]")
    ] = None,
    random: Annotated[
        bool, Option("--random", help="Use random weights, and download nothing.")
    ] = False,
    repeats: Annotated[int, Option(help="Report the median of this many runs.")] = 3,
    device: Device = "auto",
    compile_: Compile = False,
) -> None:
    """Time captioning on this machine, beside plain alternatives.

    Examples:
        rsa-caption benchmark --photos photos/ --count 100
        rsa-caption benchmark --random --device cuda

    Run it while the machine is otherwise idle.
    """
    names = [name.lower() for name in part or PARTS]
    for name in names:
        check_choice("--part", name, PARTS)
    check_range("--count", count, 10, 100_000, whole=True)
    check_range("--repeats", repeats, 1, 1_000, whole=True)

    from rsa_caption.benchmark import run

    parts = [run.PARTS[name] for name in names]
    for text in run.report(
        model or ["char", "word"], photos, count, parts, random, repeats, device, compile_
    ):
        show(text)
