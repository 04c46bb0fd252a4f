"""Versioned safetensors files: tensors, and a JSON description in the same file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from rsa_caption.errors import InputError, check_version
from rsa_caption.io.files import naming, parse_json
from rsa_caption.io.ownership import save


def save_tensors(
    path: Path, kind: str, version: int, tensors: dict[str, Tensor], description: dict[str, Any]
) -> None:
    """Write one file, atomically."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"kind": kind, "version": version, **description}, ensure_ascii=False)
    content = safetensors.torch.save(tensors, metadata={"rsa_caption": text})
    save(path, content, kind, lambda old: _is_of_kind(path, kind, version))


def load_tensors(path: Path, kind: str, newest: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read what `save_tensors` wrote, or say what is wrong with the file."""
    with _opened(path, kind, newest) as (file, description):
        # Without copies the file stays mapped into memory, and Windows refuses to replace it.
        return {name: file.get_tensor(name).clone() for name in list(file.keys())}, description


def load_description(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Read only the description that `save_tensors` wrote."""
    with _opened(path, kind, newest) as (_, description):
        return description


@contextmanager
def _opened(path: Path, kind: str, newest: int) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The open file and its description, if it is of this kind and of a version that we read."""
    try:
        with naming(path), safe_open(path, framework="pt") as file:
            text = (file.metadata() or {}).get("rsa_caption", "{}")
            description = parse_json(text, f"the description inside {path}")
            if not isinstance(description, dict) or description.get("kind") != kind:
                raise InputError(f"{path} is a safetensors file, but not an rsa-caption {kind}")
            check_version(str(path), description.get("version"), newest)
            yield file, description
    except SafetensorError:
        raise InputError(f"{path} {_diagnose(path, kind)}") from None


def _is_of_kind(path: Path, kind: str, newest: int) -> bool:
    if not path.is_file():
        return False
    try:
        load_description(path, kind, newest)
    except InputError:
        return False
    return True


def _diagnose(path: Path, kind: str) -> str:
    with path.open("rb") as file:
        head = file.read(10)
    if head[8:] == b'{"':
        return "is truncated or damaged: copy or download it again"
    if head.startswith((b"PK", b"\x80")):  # torch.save's zip archive, or a bare pickle
        return f"is a pickle, which can run code and is never opened: a {kind} is safetensors"
    if len(head) < 10:
        return "is empty or truncated: copy or download it again"
    return f"is not a safetensors file, so not a {kind}"
