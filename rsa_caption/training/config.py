"""The training config: a TOML file, checked before any work starts."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, ValidationError

from rsa_caption.errors import InputError, check_version
from rsa_caption.io.files import read_text
from rsa_caption.options import DEFAULT_DISTRACTORS, MAX_DISTRACTORS, Options
from rsa_caption.packaged import packaged
from rsa_caption.speakers.names import SHIPPED, Level

VERSION = 1

Width = Annotated[int, Field(gt=0, le=8192)]
Share = Annotated[float, Field(ge=0, lt=1)]
DevScore = Literal["loss", "cider", "retrieval", "reward"]

ONLY_FOR = {  # the objectives that use each of these settings
    "photos": ("distil", "self-critical"),
    "decoding": ("distil",),
    "samples": ("self-critical",),
    "likelihood": ("self-critical",),
}
# The settings that a checkpoint, `model.init`, does not decide.
BESIDE_INIT = {"encoder": {"folder", "fine_tune"}, "model": {"init", "teacher", "min_count"}}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class DataConfig(_Section):
    """One set of captioned images."""

    path: Path
    images: Path | None = None
    split: Literal["train", "dev"] | None = None
    half: Literal[1, 2] | None = None
    train_photos: PositiveInt | None = None  # use only the first so many
    dev_photos: PositiveInt | None = None  # likewise
    repeat: Annotated[int, Field(gt=0, le=100)] = 1
    beside_config: bool = False  # `path` starts from the config's folder, not from the data's


class EncoderConfig(_Section):
    """The pretrained network in front of the LSTM."""

    name: str = "resnet50.a1_in1k"
    folder: Path | None = None
    stages: PositiveInt = 1
    size: Annotated[int, Field(ge=32, le=2048)] | None = None
    colours: bool = False
    fine_tune: Annotated[int, Field(ge=0)] = 0  # how many of its last stages are trained


class ModelConfig(_Section):
    """A new decoder's shape, or the checkpoint to start from."""

    init: str | None = None
    teacher: str | None = None
    level: Level = "char"
    summary: Width = 128
    embedding: Width = 64
    hidden: Width = 512
    min_count: PositiveInt = 1


class TrainingConfig(_Section):
    """The optimisation."""

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    epochs: PositiveInt = 10
    patience: PositiveInt = 3
    batch_size: PositiveInt = 64
    learning_rate: Annotated[float, Field(gt=0)] = 2e-3
    weight_decay: NonNegativeFloat = 0.1
    dropout: Share = 0.1
    feature_dropout: Share = 0.3
    dev_share: Share = 0.1
    mixed_precision: bool = True
    save_every: PositiveInt = 200
    best_by: DevScore | None = None


class ObjectiveConfig(_Section):
    """What is learnt: the references' likelihood, or a way to tell look-alikes apart."""

    name: Literal["likelihood", "distil", "self-critical"] = "likelihood"
    photos: PositiveInt | None = None
    look_alikes: Annotated[int, Field(gt=0, le=MAX_DISTRACTORS)] = DEFAULT_DISTRACTORS
    listener: str | None = None
    decoding: dict[str, Any] = {}
    samples: Annotated[int, Field(ge=2, le=100)] = 4
    retrieval: NonNegativeFloat = 1.0
    likelihood: NonNegativeFloat = 0.05


class Config(_Section):
    """A whole training run. docs/training.md describes each setting."""

    version: int = VERSION
    output: Path | None = None
    data_root: Path = Path()
    data: Annotated[list[DataConfig], Field(min_length=1)]
    encoder: EncoderConfig = EncoderConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    objective: ObjectiveConfig = ObjectiveConfig()
    decoding: dict[str, Any] = {}

    @property
    def best_by(self) -> DevScore:
        """The dev score that chooses the epoch."""
        usual: DevScore = "loss" if self.objective.name == "likelihood" else "reward"
        return self.training.best_by or usual


def find_config(name: Path) -> Path:
    """The file itself or, if there is none, the package's config of that name, such as "adapt"."""
    if name.is_file() or name.parent.parts not in [(), ("configs",)]:
        return name
    shipped = packaged("configs") / f"{name.name.removesuffix('.toml')}.toml"
    is_own_file = name.suffix and not name.parent.parts  # "word.toml" in the wrong folder
    return shipped if shipped.is_file() and not is_own_file else name


def load_config(path: Path, data_root: Path | None = None) -> Config:
    """Read a config. Its paths start from its folder, and data paths from `data_root`."""
    try:
        settings = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        is_bad_escape = "hex" in str(error) or "'\\'" in str(error)
        hint = "; write a Windows path in single quotes" if is_bad_escape else ""
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from None
    check_version(str(path), settings.get("version", 1), VERSION)
    try:
        config = Config.model_validate(settings)
        _check_across_settings(config)
    except ValidationError as error:
        first = error.errors()[0]
        reason = "no such setting" if first["type"] == "extra_forbidden" else first["msg"].lower()
        setting = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: {setting}: {reason}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    _anchor_paths(config, path.parent, data_root)
    return config


def _check_across_settings(config: Config) -> None:
    objective = config.objective
    _check_options("decoding", config.decoding)
    _check_options("objective.decoding", objective.decoding)
    for name in sorted(objective.model_fields_set & ONLY_FOR.keys()):
        if objective.name not in ONLY_FOR[name]:
            raise InputError(f"objective.{name} has no use in the objective {objective.name}")
    if config.model.init is not None:
        for section, allowed in BESIDE_INIT.items():
            if given := getattr(config, section).model_fields_set - allowed:
                setting = f"{section}.{min(given)}"
                raise InputError(f"{setting} comes from the model.init checkpoint: remove it")
    elif objective.name != "likelihood":
        raise InputError(f"the objective {objective.name} improves a trained model: set model.init")
    elif config.best_by in ("retrieval", "reward") and not objective.listener:
        raise InputError(f"training.best_by = {config.best_by} needs an objective.listener")


def _check_options(section: str, options: dict[str, Any]) -> None:
    if unknown := options.keys() - {field.name for field in fields(Options)}:
        raise InputError(f"{section}.{min(unknown)}: no such setting")
    if not Options(**options).built_in:
        raise InputError(f"{section}.method: a config can name only a built-in method")


def _anchor_paths(config: Config, folder: Path, data_root: Path | None) -> None:
    root = data_root or folder / config.data_root.expanduser()
    for data in config.data:
        data.path = (folder if data.beside_config else root) / data.path.expanduser()
        if data.images is not None:
            data.images = root / data.images.expanduser()
    if config.output is not None:
        config.output = folder / config.output.expanduser()
    if config.encoder.folder is not None:
        config.encoder.folder = folder / config.encoder.folder.expanduser()
    config.model.init = _anchored_model(config.model.init, folder)
    config.model.teacher = _anchored_model(config.model.teacher, folder)
    config.objective.listener = _anchored_model(config.objective.listener, folder)


def _anchored_model(model: str | None, folder: Path) -> str | None:
    if model is None or model in SHIPPED:
        return model
    return str(folder / Path(model).expanduser())
