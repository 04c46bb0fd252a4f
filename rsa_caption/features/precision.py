"""Keeping an encoder's float32 convolutions in float32."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# The setting is the whole process's. Two threads in the block at once could leave it changed.
_SETTING = threading.RLock()


@contextmanager
def convolution_precision(exact: bool) -> Iterator[None]:
    """If `exact`, turn off TF32 inside the block. By default cuDNN rounds float32 inputs to it."""
    if not exact:
        yield
        return
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    with _SETTING:
        before = convolutions.fp32_precision
        convolutions.fp32_precision = "ieee"
        try:
            yield
        finally:
            convolutions.fp32_precision = before
