"""What a model's name stands for. This needs no torch, so a wrong name is refused at once."""

import re
from pathlib import Path
from typing import Literal

from rsa_caption.errors import InputError
from rsa_caption.packaged import packaged
from rsa_caption.presets import PRESETS

Level = Literal["char", "word"]

SHIPPED = ("char", "word", "char-cnn", "word-cnn")
RETIRED = ("char-dino", "word-dino")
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


def find_checkpoint(model: str | Path) -> Path:
    """The file that a shipped model's name, or a path, stands for."""
    if model in SHIPPED:
        model = packaged("checkpoints") / f"{model}.safetensors"
    path = Path(model)
    if path.is_dir():  # the output folder of a training run
        path /= "model.safetensors"
    if not path.is_file():
        if (preset := str(model).lower().replace("_", "-")) in PRESETS:
            raise InputError(f"{model} is a preset, not a model: use --preset {preset}")
        if path.name in RETIRED:
            raise InputError(f"{path.name} no longer ships: {how_to_give(path.name)}")
        raise InputError(f"model {str(model)!r} is not char, word, smolvlm, a hub id, or a file")
    return path


def how_to_give(retired: str) -> str:
    """Advice for a user who still needs a retired model."""
    file = f"{retired}.safetensors"
    return (
        f"in a clone of the repository, run `git restore --source f20ae98 checkpoints/{file}`, "
        "and give the path of that file as the model"
    )


def files_of(model: str) -> list[Path]:
    """A local model's files. A model on the hub has none."""
    return list(Path(model).glob("*")) if is_pretrained(model) else [find_checkpoint(model)]
