"""`rsa-caption demo`."""

import sys
from pathlib import Path

from rsa_caption.cli import common
from rsa_caption.cli.caption import caption

PHOTOS = Path(__file__).parents[1] / "demo_photos"


def demo(
    report: common.Report = None,
    preset: common.Preset = None,
    model: common.ModelOrPreset = None,
    device: common.Device = "auto",
    encoder: common.EncoderFolder = None,
) -> None:
    """Caption some look-alikes that come with the package.

    Examples:
        rsa-caption demo
        rsa-caption demo --report demo.html

    Each caption is shown with the literal one, which an ordinary captioner would write.
    """
    flags = dict(locals())
    # Approximations differ between processors, and would tip a near tie in the README's captions.
    caption(groups=PHOTOS / "groups.csv", exact=not (model or preset), cache_dir=None, **flags)
    credit = (PHOTOS / "CREDITS.txt").read_text(encoding="utf-8")
    where = f"Open {report}" if report else "Add --report demo.html"
    print(f"\n{credit}{where} to see the captions beside them.", file=sys.stderr)
