"""Loading from the Hugging Face hub with transformers: safetensors only, and no remote code."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from rsa_caption.errors import InputError

ALIASES = {
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "siglip": "google/siglip-base-patch16-224",
    "siglip2": "google/siglip2-base-patch16-224",
}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_pretrained(name: str | Path) -> bool:
    """Whether the name stands for a transformers model, not for one of our checkpoints."""
    path = Path(name)
    if str(name).lower() in ALIASES or (path / "config.json").is_file():
        return True
    is_local = path.suffix == ".safetensors" or Path(*path.parts[:1]).exists()
    return isinstance(name, str) and bool(HUB_ID.fullmatch(name)) and not is_local


def require_transformers(name: str | Path, needed_by: str | None = None) -> Any:
    """The library, which is an optional dependency."""
    try:
        import cachetools  # noqa: F401
        import transformers
    except ImportError:
        needed_by = needed_by or f"the model {str(name)!r}"
        raise InputError(
            f'{needed_by} needs an extra: run pip install ".[vlm]" in the checkout'
        ) from None
    return transformers


def pretrained_model(kind: str, name: str | Path, dtype: object) -> Any:
    """As `from_pretrained`, for a network. transformers would fill missing weights at random."""
    model, loading_info = from_pretrained(
        kind, name, dtype=dtype, use_safetensors=True, output_loading_info=True
    )
    missing = loading_info["missing_keys"]
    # An image encoder's pooler is often left out, and a captioner does not use it.
    needed = [key for key in missing if not key.startswith("encoder.pooler.")]
    if needed:
        raise InputError(f"the weights of {str(name)!r} lack {min(needed)}")
    for key in missing:
        model.get_parameter(key).data.zero_()  # so that the model's digest stays the same
    return model


def from_pretrained(kind: str, name: str | Path, **arguments: Any) -> Any:
    """What the transformers class `kind` loads. A cached model causes no request."""
    loader = getattr(require_transformers(name), kind).from_pretrained
    source = ALIASES.get(str(name).lower(), str(name))
    arguments |= {"trust_remote_code": False}
    with suppress(Exception):
        return loader(source, local_files_only=True, **arguments)
    try:
        return loader(source, **arguments)
    except Exception as error:  # the hub client passes on its HTTP library's errors
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run"
        raise InputError(
            f"cannot load {str(name)!r}: give a hub id, or a folder with its config and "
            f"safetensors ({cause})"
        ) from error
