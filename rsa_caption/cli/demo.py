"""`rsa-caption demo`."""

import sys
from pathlib import Path

from rsa_caption.cli.common import Device, EncoderFolder, Model

PHOTOS = Path(__file__).parents[1] / "demo_photos"


def demo(model: Model = "char", encoder: EncoderFolder = None, device: Device = "auto") -> None:
    """Caption a few free photos that come with the package."""
    from rsa_caption.collection.job import Destinations, run_job
    from rsa_caption.datasets.groups import read_groups
    from rsa_caption.pipeline.captioner import load, make_pipeline

    captioner = load(model, device=device, encoder=encoder)
    pipeline = make_pipeline(captioner)
    run_job(pipeline, read_groups(PHOTOS / "groups.csv"), None, Destinations("table"))
    credit = (PHOTOS / "CREDITS.txt").read_text(encoding="utf-8")
    print(f"\n{credit}\nThe photos are in {PHOTOS}", file=sys.stderr)
