"""Short hashes that name a model by what it computes."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Protocol, runtime_checkable

import torch


@runtime_checkable
class HasDigest(Protocol):
    """A speaker or listener whose results may be stored, and reused by a later run."""

    @property
    def digest(self) -> str:
        """Any text that changes whenever the model's results may."""


def digest_of(model: object) -> str | None:
    """The digest of a speaker or listener, if it has one."""
    return model.digest if isinstance(model, HasDigest) else None


def weights_digest(
    model: torch.nn.Module, dtype: torch.dtype | None = None, also: Iterable[torch.Tensor] = ()
) -> str:
    """Names a model by its weights, rounded to `dtype`, whatever file or name they came from.

    `also` are further tensors that decide its results.
    """
    return tensors_digest(model.state_dict(), dtype, also)


def tensors_digest(
    named: Mapping[str, torch.Tensor],
    dtype: torch.dtype | None = None,
    also: Iterable[torch.Tensor] = (),
) -> str:
    """As `weights_digest`, for weights by name."""
    digest = hashlib.sha256()
    for tensor in (*(named[name] for name in sorted(named)), *also):
        digest.update(tensor.to(dtype).flatten().view(torch.uint8).numpy(force=True).data)
    return digest.hexdigest()[:12]
