"""Choosing the device to compute on, and what it can do."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from rsa_caption.errors import InputError

log = logging.getLogger(__name__)


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, checked to work; by default CUDA where it works, else the CPU."""
    if name is None or name == "auto":
        return _best_device()
    if fault := _fault_of(name):
        raise InputError(f"device {str(name)!r} is not available here: try 'cpu' ({fault})")
    return _parsed(name)


def _best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # torch also calls a GPU available that is full, or too old for its kernels.
    if fault := _fault_of("cuda"):
        log.warning("note: running on the CPU, since the GPU cannot be used: %s", fault)
        return torch.device("cpu")
    return torch.device("cuda")


def _fault_of(name: str | torch.device) -> str | None:
    """Why the device cannot run a kernel, if it cannot."""
    try:
        torch.ones(2, device=_parsed(name)).add(1).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:  # it varies by backend
        return _first_sentence(error)
    return None


def _parsed(name: str | torch.device) -> torch.device:
    return torch.device(name.lower() if isinstance(name, str) else name)


def _first_sentence(error: BaseException) -> str:
    """The start of one of torch's messages, which may run to pages."""
    first_line, _, _ = str(error).strip().partition("\n")
    sentence, _, _ = first_line.partition(". ")
    return sentence or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """Whether torch ran out of memory. Only CUDA's allocator has an exception of its own."""
    if isinstance(error, torch.OutOfMemoryError):
        return True
    signs = ("out of memory", "can't allocate memory", "not enough memory", "Invalid buffer size")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


@contextmanager
def needing_memory(what: str, advice: str) -> Iterator[None]:
    """Turns a lack of memory into an error that says what it was wanted for, and what to do."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"the device has too little memory for {what}: {advice}") from None


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device multiplies natively, if it has one."""
    if device.type == "cuda":
        return torch.float16
    if device.type == "cpu" and _cpu_has("avx512_bf16"):
        return torch.bfloat16
    return None


def working_dtype(device: torch.device, exact: bool) -> torch.dtype:
    """The type that pretrained networks run in: bfloat16 where it is native, unless `exact`."""
    if exact:
        return torch.float32
    if device.type == "cuda":
        with torch.cuda.device(device):  # torch answers for the current GPU
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = mixed_precision(device) == torch.bfloat16
    return torch.bfloat16 if is_native else torch.float32


def has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether the device is an x86 processor, on which oneDNN has fast products for this type."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    has_type = dtype in (torch.float32, torch.bfloat16)
    return device.type == "cpu" and is_x86 and has_type and torch.backends.mkldnn.is_available()


def has_amx() -> bool:
    """Whether the processor has Intel's matrix units."""
    return _cpu_has("amx_tile")


def _cpu_has(extension: str) -> bool:
    """Whether the processor has an extension. If torch cannot say, we do without it."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(extension))
    private_tests = {  # all that older releases have
        "avx512_bf16": "_is_avx512_bf16_supported",
        "amx_tile": "_is_amx_tile_supported",
    }
    test = getattr(torch.cpu, private_tests[extension], None)
    return test is not None and bool(test())


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A host tensor on the device. Pinned memory lets a GPU go on working meanwhile."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def without_weights() -> Iterator[None]:
    """Networks that are built here take no memory, and leave the random state alone."""
    with torch.device("meta"), _NoInitialisation():
        yield


class _NoInitialisation(TorchFunctionMode):
    """Random numbers on the meta device import torch's compiler, which takes over a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)
