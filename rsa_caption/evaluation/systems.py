"""The systems that an evaluation compares: our speakers' settings, other tools, and people."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rsa_caption.captioner import Captioner
from rsa_caption.collection.features import encode_all
from rsa_caption.decoding.decode import check_guide, decode
from rsa_caption.decoding.options import SHARED, Options
from rsa_caption.errors import InputError
from rsa_caption.evaluation.listeners import Listener
from rsa_caption.evaluation.testset import TestSet
from rsa_caption.files import parse_json, write_atomically
from rsa_caption.speakers.checkpoint import weights_digest

VERSION = 1
CHUNK = 100  # items between updates of the progress bar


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
    digest = weights_digest(captioner.speaker.decoder)

    def system(options: Options, asked: Mapping[str, Any], guide: Listener | None) -> System:
        values = {f.name: getattr(options, f.name) for f in fields(options)}
        method = getattr(options.method, "__name__", str(options.method))
        signature = _signature(digest, values | {"method": method}, guide)
        baseline = _signature(digest, vars(options.baseline()), None)
        write: Callable[[], list[str]] = partial(_decode, captioner, options, guide, test)
        if folder and isinstance(options.method, str):  # a function may change between runs
            write = partial(_stored, folder, f"{test.signature}|{signature}", write)
        return System(
            model=name,
            method=method,
            settings={key: value for key, value in asked.items() if key != "method"},
            signature=signature,
            captions=write,
            baseline=None if baseline == signature else baseline,
            guides=frozenset([digest, *([guide.digest] if guide else [])]),
            words=captioner.speaker.vocabulary.words,
        )

    for asked in settings:
        options = captioner.options_with(**{k: v for k, v in asked.items() if k != "guide"})
        shared = {key: value for key, value in asked.items() if key in SHARED}
        yield system(options.baseline(), shared, None)
        if options.method != "literal":
            check_guide(options, bool(asked.get("guide")))
            yield system(options, asked, listener(asked["guide"]) if asked.get("guide") else None)


def _signature(digest: str, options: Mapping[str, Any], guide: Listener | None) -> str:
    shown = {k: float(v) if type(v) is int else v for k, v in options.items() if k != "n_best"}
    parts = [f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items()]
    return "|".join([f"model={digest}", *parts, *([f"guide={guide.digest}"] if guide else [])])


def _decode(
    captioner: Captioner, options: Options, guide: Listener | None, test: TestSet
) -> list[str]:
    features = encode_all(captioner.speaker.encoder, test.images, captioner.cache_dir, True)
    scorer = partial(guide.score, guide.encode(test.images)) if guide else None
    captions: list[str] = []
    for first in tqdm(range(0, len(test.items), CHUNK), "captioning", leave=False, disable=None):
        trials = [item.rows for item in test.items[first : first + CHUNK]]
        found = decode(captioner.speaker, features, trials, options, guide=scorer)
        captions += [hypotheses[0].text for hypotheses in found]
    return captions


def _stored(folder: Path, signature: str, write: Callable[[], list[str]]) -> list[str]:
    """The captions that an earlier run left for this signature, or new ones, kept for the next."""
    path = folder / f"{hashlib.sha256(signature.encode()).hexdigest()[:16]}.json"
    try:
        return list(parse_json(path.read_text("utf-8"), str(path))["captions"])
    except (FileNotFoundError, InputError, KeyError):
        captions = write()
    record = {"version": VERSION, "signature": signature, "captions": captions}
    write_atomically(path, json.dumps(record, indent=0).encode())
    return captions
