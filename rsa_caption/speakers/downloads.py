"""A hub model's files, fetched once into the Hugging Face cache: the small ones, then the weights.

A *snapshot* is the cache's folder for one commit of a model, and is named after that commit.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import HfApi, get_cached_repo_tree, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    GatedRepoError,
    LocalEntryNotFoundError,
)

from rsa_caption.errors import InputError

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"  # names the shards of a large model
SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.spm", "*.codes", "*.tiktoken"]
OTHER_FORMATS = "*[!r]/*"  # folders such as onnx/, but not a second tokenizer's
CONVERTER = "SFconvertbot"  # Hugging Face's own account
PATIENCE = 5  # seconds to wait for the hub, where the cache may do without it


def fetch_small_files(repository: str) -> Path:
    """The snapshot with the model's config, tokenizer and processor.

    A snapshot that has its weights is kept, since a newer commit would change the results.
    """
    snapshot = _snapshot_with_weights(repository)
    if snapshot is None:
        with _explaining_errors(repository):
            return _latest_with_safetensors(repository)
    if not _is_complete(repository, snapshot):  # as when transformers fetched it
        with suppress(Exception):  # offline, the snapshot must do as it is
            HfApi().model_info(repository, timeout=PATIENCE)
            _small_files(repository, snapshot.name)
    return snapshot


def fetch_weights(repository: str, snapshot: Path) -> None:
    """Add the weights to a snapshot that `fetch_small_files` gave."""
    if not _has_weights(snapshot):
        with _explaining_errors(repository):
            snapshot_download(repository, revision=snapshot.name, allow_patterns=_weights(snapshot))


def _small_files(repository: str, revision: str, offline: bool = False) -> Path:
    """Fetch the small files. This also puts the commit's list of files in the cache."""
    folder = snapshot_download(
        repository,
        revision=revision,
        allow_patterns=SMALL_FILES,
        ignore_patterns=OTHER_FORMATS,
        local_files_only=offline,
    )
    return Path(folder)


def _snapshot_with_weights(repository: str) -> Path | None:
    """The cached snapshot of the main branch or else of a conversion, if it has all its weights."""
    config = try_to_load_from_cache(repository, CONFIG)
    if not isinstance(config, str):
        return None
    main = Path(config).parent
    conversions = sorted(main.parents[1].glob("refs/refs/pr/*"))
    snapshots = [main]
    if _lacks_safetensors(repository, main.name):
        snapshots += [main.with_name(reference.read_text()) for reference in conversions]
    return next(filter(_has_weights, snapshots), None)


def _latest_with_safetensors(repository: str) -> Path:
    """The latest commit or, if that has only pickled weights, its conversion to safetensors."""
    main = _small_files(repository, "main")
    if not (main / CONFIG).is_file():
        raise InputError(f"{repository!r} is not a transformers model: it has no {CONFIG}")
    if not _lacks_safetensors(repository, main.name):
        return main
    # Many older models have their safetensors only in a pull request that was never merged.
    hub = HfApi()
    for request in hub.get_repo_discussions(
        repository, author=CONVERTER, discussion_type="pull_request", discussion_status="open"
    ):
        reference = f"refs/pr/{request.num}"
        _, parent, *_ = hub.list_repo_commits(repository, revision=reference)
        if request.author == CONVERTER and parent.commit_id == main.name:
            return _small_files(repository, reference)
    raise InputError(f"the model {repository!r} has no safetensors, and pickles are never read")


def _lacks_safetensors(repository: str, commit: str) -> bool:
    try:
        files = get_cached_repo_tree(repository, revision=commit)
    except CachedRepoTreeNotFoundError:
        return False
    return {WEIGHTS, INDEX}.isdisjoint(file.path for file in files)


def _is_complete(repository: str, snapshot: Path) -> bool:
    """Whether the cache lists the commit's files, and holds all the small ones."""
    try:
        get_cached_repo_tree(repository, revision=snapshot.name)
        _small_files(repository, snapshot.name, offline=True)
    except (CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
        return False
    return True


def _weights(snapshot: Path) -> list[str]:
    if (snapshot / WEIGHTS).is_file() or not (snapshot / INDEX).is_file():
        return [WEIGHTS]
    try:
        return sorted(set(json.loads((snapshot / INDEX).read_bytes())["weight_map"].values()))
    except (ValueError, KeyError) as error:
        raise InputError(f"{snapshot / INDEX} does not list the model's shards") from error


def _has_weights(snapshot: Path) -> bool:
    """The hub client gives a file its name only once it is complete."""
    return all((snapshot / name).is_file() for name in _weights(snapshot))


@contextmanager
def _explaining_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub client passes on its HTTP library's errors
        advice = "check its id and the connection, and run this again"
        if isinstance(error, GatedRepoError):
            advice = "accept its terms on its page of the hub, and run hf auth login"
        reason = first_line(error)
        raise InputError(f"cannot download {repository!r}: {advice} ({reason})") from error


def first_line(error: BaseException) -> str:
    """The start of a library's message, which may run to pages."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
