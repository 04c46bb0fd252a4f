"""The systems that an evaluation compares: our speakers' settings, other tools, and people."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from rsa_caption.captioner import Captioner
from rsa_caption.collection.features import encode_all
from rsa_caption.decoding.decode import check_guide, decode
from rsa_caption.decoding.options import METHOD_NAMES, SHARED, Method, Options
from rsa_caption.decoding.trials import trials_at_once
from rsa_caption.errors import check_version
from rsa_caption.evaluation.listeners import Listener
from rsa_caption.evaluation.testset import Item, TestSet
from rsa_caption.files import write_atomically
from rsa_caption.parallel import from_leader, leads, spread
from rsa_caption.speakers.protocol import Speaker

VERSION = 1


@dataclass(frozen=True)
class System:
    """One row of a report."""

    model: str
    method: str
    settings: dict[str, Any]  # those that were asked for, to label the row
    signature: str
    captions: Callable[[], list[str]]  # one for each item
    baseline: str | None = None  # the signature of the system to compare with
    guides: frozenset[str] = frozenset()  # digests of the models that shaped the captions
    words: Sequence[str] = field(default=(), repr=False)
    human: bool = False


def human_system(test: TestSet) -> System:
    """Each image's first reference caption."""
    captions = [test.references.captions[image][0] for image in test.targets]
    return System("human", "first reference", {}, "human", lambda: captions, human=True)


def speaker_systems(
    name: str,
    captioner: Captioner,
    settings: Sequence[Mapping[str, Any]],
    test: TestSet,
    listener: Callable[[str], Listener],
    folder: Path | None,
) -> Iterator[System]:
    """A system for each of the settings, each after its literal baseline."""
    speaker, named = captioner.speaker, dict[object, str]()
    digest, own = speaker.digest, [f"{k}={v}" for k, v in speaker.settings.items()]
    model = "|".join([f"{digest}/{speaker.precision}", *own])

    @cache
    def features() -> Tensor:
        return encode_all(speaker.encoder, test.images, captioner.cache_dir, progress=True)

    def system(options: Options, asked: Mapping[str, Any], guide: Listener | None) -> System:
        method = _method_name(options.method, named)
        signature = _signature(model, vars(options) | {"method": method}, guide)
        baseline = _signature(model, vars(options.baseline()), None)
        # A user's function may change between runs, so its captions are not kept.
        kept = folder if isinstance(options.method, str) else None
        return System(
            model=name,
            method=method,
            settings={key: value for key, value in asked.items() if key != "method"},
            signature=signature,
            captions=partial(_captions, speaker, features, options, guide, test, signature, kept),
            baseline=None if baseline == signature else baseline,
            guides=frozenset([digest, *([guide.digest] if guide else [])]),
            words=speaker.vocabulary.words,
        )

    for asked in settings:
        options = captioner.options_with(**{k: v for k, v in asked.items() if k != "guide"})
        shared = {key: value for key, value in asked.items() if key in SHARED}
        yield system(options.baseline(), shared, None)
        if options.method != "literal":
            check_guide(options, bool(asked.get("guide")))
            yield system(options, asked, listener(asked["guide"]) if asked.get("guide") else None)


def _method_name(method: str | Method, named: dict[object, str]) -> str:
    """A name of its own for each method, though different functions may share one."""
    if not isinstance(method, str) and method not in named:
        name = getattr(method, "__name__", str(method))
        names = (name if n == 1 else f"{name}#{n}" for n in itertools.count(1))
        named[method] = next(n for n in names if n not in (*METHOD_NAMES, *named.values()))
    return method if isinstance(method, str) else named[method]


def _signature(model: str, options: Mapping[str, Any], guide: Listener | None) -> str:
    shown = {k: float(v) if type(v) is int else v for k, v in options.items() if k != "n_best"}
    parts = [f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items()]
    return "|".join([f"model={model}", *parts, *([f"guide={guide.digest}"] if guide else [])])


def _captions(
    speaker: Speaker[Any],
    encode: Callable[[], Tensor],
    options: Options,
    guide: Listener | None,
    test: TestSet,
    signature: str,
    folder: Path | None,
) -> list[str]:
    """Decode, unless an earlier run left captions for the same signature, clusters and features."""
    features = encode()
    key = hashlib.sha256(f"{test.digest}|{signature}".encode())
    key.update(features.float().numpy(force=True).data)
    path = folder and folder / f"{key.hexdigest()[:16]}.json"
    if path and (captions := from_leader(read_kept_captions(path))):
        return captions

    scorer = partial(guide.score, guide.encode(test.images)) if guide else None

    def write(items: Sequence[Item]) -> list[str]:
        found = decode(speaker, features, [item.rows for item in items], options, guide=scorer)
        return [hypotheses[0].text for hypotheses in found]

    size, hidden = trials_at_once(speaker, features), None if leads() else True
    chunks = spread(write, test.items, size)
    bar = tqdm(chunks, "captioning", -(-len(test.items) // size), leave=False, disable=hidden)
    captions = [caption for _, some in bar for caption in some]
    if path and leads():
        record = {"version": VERSION, "signature": signature, "captions": captions}
        write_atomically(path, json.dumps(record, indent=0).encode())
    return captions


def read_kept_captions(path: Path) -> list[str]:
    """What `_captions` kept, or nothing if the file is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    check_version(str(path), record.get("version"), VERSION)
    return list(record["captions"])
