"""Choosing the device to compute on."""

import torch

from rsa_caption.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, checked to work; by default CUDA where there is one, else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name.lower() if isinstance(name, str) else name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):  # torch's choice varies by backend
        raise InputError(f"device {str(name)!r} is not available here: try 'cpu'") from None
    return device


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device multiplies natively, if it has one."""
    if device.type == "cuda":
        return torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None
