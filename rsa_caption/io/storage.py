"""Versioned safetensors files: tensors, and a JSON description in the same file."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rsa_caption.errors import InputError, check_version
from rsa_caption.io.files import parse_json, write_atomically


def save_tensors(
    path: Path, kind: str, version: int, tensors: dict[str, Tensor], description: dict[str, Any]
) -> None:
    """Write one file, atomically."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"kind": kind, "version": version, **description}, ensure_ascii=False)
    write_atomically(path, save(tensors, metadata={"rsa_caption": text}))


def load_tensors(path: Path, kind: str, newest: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read what `save_tensors` wrote, or say what is wrong with the file."""
    try:
        with safe_open(path, framework="pt") as file:
            text = (file.metadata() or {}).get("rsa_caption", "{}")
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
    except SafetensorError:
        raise InputError(f"{path} {_diagnose(path, kind)}") from None
    description = parse_json(text, f"the description inside {path}")
    if not isinstance(description, dict) or description.get("kind") != kind:
        raise InputError(f"{path} is a safetensors file, but not an rsa-caption {kind}")
    check_version(str(path), description.get("version"), newest)
    return tensors, description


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
