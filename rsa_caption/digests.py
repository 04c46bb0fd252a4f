"""Short hashes that name a model by what it computes."""

import hashlib
from collections.abc import Iterable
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


def weights_digest(model: torch.nn.Module, dtype: torch.dtype | None = None) -> str:
    """Names a model by its weights, rounded to `dtype`, whatever file or name they came from."""
    return tensors_digest(tensor.to(dtype) for _, tensor in sorted(model.state_dict().items()))


def tensors_digest(tensors: Iterable[torch.Tensor]) -> str:
    """A short hash of the tensors' values, in their order."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.flatten().view(torch.uint8).numpy(force=True).data)
    return digest.hexdigest()[:12]
