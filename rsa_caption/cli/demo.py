"""`rsa-caption demo`."""

import sys
from pathlib import Path

from rsa_caption.cli import common
from rsa_caption.io.outputs import check_output
from rsa_caption.presets import DEFAULT_MODEL, model_of, preset_name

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
    common.check_report_name(report)
    if report:
        check_output("--report", report, inputs=[])

    from rsa_caption.collection.job import Destinations, Job
    from rsa_caption.collection.settings import Run
    from rsa_caption.datasets.groups import read_groups
    from rsa_caption.pipeline.captioner import load

    # Approximations differ between processors, and would tip a near tie in the README's captions.
    exact = not (model or preset)
    captioner = load(
        model or DEFAULT_MODEL, preset=preset, device=device, encoder=encoder, exact=exact
    )
    asked = Run(
        {"preset": preset and preset_name(preset)}, names={"model": model or model_of(preset)}
    )
    job = Job(read_groups(PHOTOS / "groups.csv"), Destinations("table", report=report))
    records = job.run(captioner.configured(), asked)
    credit = (PHOTOS / "CREDITS.txt").read_text(encoding="utf-8")
    where = f"Open {report}" if report else "Add --report demo.html"
    print(f"\n{credit}{where} to see the captions beside them.", file=sys.stderr)
    common.note_unfamiliar(records)
