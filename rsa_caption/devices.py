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


def working_dtype(device: torch.device, exact: bool) -> torch.dtype:
    """The type that pretrained networks run in: bfloat16 where it is native, unless `exact`."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = mixed_precision(device) == torch.bfloat16
    return torch.bfloat16 if native and not exact else torch.float32


def has_int8(device: torch.device) -> bool:
    """Whether the device is a processor that multiplies 8-bit integers natively."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A host tensor on the device. Pinned memory lets a GPU go on working meanwhile."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
