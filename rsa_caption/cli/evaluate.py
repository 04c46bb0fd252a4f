"""`rsa-caption evaluate`."""

import itertools
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsa_caption.cli.common import (
    DEFAULT_CACHE,
    ApiKeyEnv,
    CacheDir,
    Concurrency,
    Device,
    EncoderFolder,
    Exact,
    Float16,
    Prompt,
    Server,
    Timeout,
)
from rsa_caption.cli.decoding import decoding_flags, method_named
from rsa_caption.errors import check_choice
from rsa_caption.io.outputs import is_stream, show
from rsa_caption.presets import DEFAULT_CONCURRENCY, DEFAULT_MODEL, DEFAULT_TIMEOUT


@decoding_flags(sweep=True, without=("seed",))
def evaluate(
    *,
    data: Annotated[Path, Argument(help="Captioned images, a table of images, or COCO labels.")],
    split: Annotated[str, Option(help="test for reporting, dev for choosing settings.")] = "test",
    images: Annotated[Path | None, Option(help="The images' folder, if not beside DATA.")] = None,
    clusters: Annotated[
        str, Option(help="ts1, ts2, neighbours, random, or a groups file.")
    ] = "ts2",
    count: Annotated[int, Option(help="How many clusters to draw.")] = 100,
    size: Annotated[int, Option(help="Images in a cluster.")] = 10,
    seed: Annotated[int, Option(help="For the clusters.")] = 0,
    labels: Annotated[
        Path | None, Option(help="COCO instances, for CHAIR and ts1; or Visual Genome objects.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(help="A speaker; may be repeated. [default: word]")
    ] = None,
    preset: Annotated[
        list[str] | None, Option(help="A preset, such as alt-text; may be repeated.")
    ] = None,
    server: Server = None,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    timeout: Timeout = DEFAULT_TIMEOUT,
    api_key_env: ApiKeyEnv = None,
    prompt: Prompt = None,
    captions: Annotated[
        list[Path] | None, Option(help="Another tool's captions, to score; may be repeated.")
    ] = None,
    listener: Annotated[
        list[str] | None,
        Option(help="A checkpoint, CLIP-like model or none; may be repeated. [default: siglip]"),
    ] = None,
    allow_guide_as_judge: Annotated[
        bool, Option("--allow-guide-as-judge", help="Let a model judge captions that it shaped.")
    ] = False,
    baseline: Annotated[str, Option(help="The method that each row is paired with.")] = "literal",
    search_only: Annotated[
        bool, Option("--search-only", help="Score the search alone, without the later stages.")
    ] = False,
    attribute: Annotated[
        str | None,
        Option(help="A column of DATA, such as colour, that captions should agree with."),
    ] = None,
    sheets: Annotated[int, Option(help="Photos to put on sheets for blind labelling.")] = 0,
    truth: Annotated[
        Path | None, Option(help="The sheets' labels.csv, filled in, to score truth by.")
    ] = None,
    decoding: list[dict[str, Any]],
    format_: Annotated[str, Option("--format", help="markdown or latex.")] = "markdown",
    output: Annotated[
        Path | None, Option(help="A folder for clusters, JSON, tables and the plot. Runs resume.")
    ] = None,
    encoder: EncoderFolder = None,
    cache_dir: CacheDir = DEFAULT_CACHE,
    device: Device = "auto",
    exact: Exact = False,
    float16: Float16 = False,
) -> None:
    """Measure how well captions single their images out, and what that costs in quality.

    Decoding flags take lists, such as --alpha 1,2,5, and every combination is scored.
    """
    check_choice("--format", format_.lower(), ("markdown", "latex"))

    from rsa_caption.cli.early import try_reading
    from rsa_caption.evaluation.data import load_data

    if not is_stream(data):  # a pipe can be read only once, and a folder has no header
        try_reading(partial(load_data, data, split, images))

    from rsa_caption.evaluation.evaluate import evaluate as run
    from rsa_caption.pipeline.captioner import load

    models: list[Any] = model or ([] if captions or preset else [DEFAULT_MODEL])
    presets = preset or []
    is_default = (concurrency, timeout) == (DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT)
    if (
        server is not None or float16 or api_key_env or not is_default
    ):  # which `run` cannot load by name
        loaded = partial(
            load,
            device=device,
            encoder=encoder,
            cache_dir=cache_dir,
            exact=exact,
            prompt=prompt,
            float16=float16,
            server=server,
            concurrency=concurrency,
            timeout=timeout,
            api_key_env=api_key_env,
        )
        if server is None:
            models = [*map(loaded, models), *(loaded(preset=each) for each in presets)]
        else:  # a preset is then a way to ask the served models
            ways: list[str | None] = [*presets] or [None]
            pairs = itertools.product(models or [DEFAULT_MODEL], ways)
            models = [loaded(name, preset=each) for name, each in pairs]
        presets = []

    report = run(
        data,
        split=split,
        images=images,
        clusters=clusters,
        count=count,
        size=size,
        seed=seed,
        labels=labels,
        models=models,
        settings=decoding,
        captions=captions or [],
        listeners=[name for name in listener or ["siglip"] if name.lower() != "none"],
        allow_guide_as_judge=allow_guide_as_judge,
        output=output,
        device=device,
        encoder=encoder,
        cache_dir=cache_dir,
        exact=exact,
        prompt=prompt,
        presets=presets,
        attribute=attribute,
        sheets=sheets,
        truth=truth,
        baseline=method_named(baseline),
        search_only=search_only,
    )
    show(report.to_latex() if format_.lower() == "latex" else report.to_markdown(), end="")
