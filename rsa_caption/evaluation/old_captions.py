"""Captions that a sweep of format 1 kept, a file for each setting. They are the search's alone."""

import hashlib
import json
from pathlib import Path

from torch import Tensor

from rsa_caption.errors import check_version
from rsa_caption.pipeline.signature import Signature

OPTIONS = (  # in the order of that format's signatures
    *("method", "alpha", "final_alpha", "beam", "prior", "belief", "max_length", "prefix"),
    *("length_penalty", "repeat_penalty", "known_words", "cutoff", "listener_rationality"),
    *("emitter_weight", "evenness", "seed", "max_characters", "drop_below"),
)


def old_captions(folder: Path, signature: Signature, test_set: str, features: Tensor) -> list[str]:
    """Those kept for these settings, the test set of this digest and these features, if any."""
    settings = signature.settings
    has_later_options = (
        settings["search"] != "beam" or settings["rerank"] or settings["one_sentence"]
    )
    if has_later_options or not any(folder.glob("*.json")):
        return []
    names = ["model", "prompt", *OPTIONS, *(["guide"] if settings["guide"] else [])]
    shown = {name: settings[name] for name in names if name in settings}
    key = hashlib.sha256(f"{test_set}|{Signature(shown, signature.precision, True)}".encode())
    key.update(features.float().numpy(force=True).tobytes())
    return read_kept_captions(folder / f"{key.hexdigest()[:16]}.json")


def read_kept_captions(path: Path) -> list[str]:
    """One such file's captions, or nothing if it is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    check_version(str(path), record.get("version"), 1)
    return list(record["captions"])
