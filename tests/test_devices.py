"""Choosing a device and joining other processes, with the GPU's faults injected."""

import pytest
import torch
import torch.distributed as dist

from rsa_caption import InputError, devices, parallel
from rsa_caption.features.encode import stacked_on

CPU = torch.device("cpu")
OUT_OF_MEMORY = [
    torch.OutOfMemoryError(),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, max allowed: 9.07 GB)."),
]


def failing(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


@pytest.mark.parametrize("fault", ["no kernel image is available", "out of memory"])
def test_a_gpu_that_cannot_run_a_kernel_gives_way_to_the_cpu(fault, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", failing(RuntimeError(f"CUDA error: {fault}\nFor debugging")))
    assert devices.choose_device("auto") == CPU
    assert caplog.messages == [
        f"note: running on the CPU, since the GPU cannot be used: CUDA error: {fault}"
    ]
    with pytest.raises(InputError, match=f"'cuda' is not available here.*{fault}"):
        devices.choose_device("cuda")


def test_the_processors_own_lack_of_memory_is_recognised():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert devices.is_out_of_memory(caught.value)


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_features_that_do_not_fit_the_device_are_one_line(error, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", failing(error))
    with pytest.raises(InputError, match="too little memory for the features of 2 images"):
        stacked_on(CPU, [torch.zeros(3), torch.zeros(3)])


def test_a_torch_that_cannot_describe_the_processor_runs_in_float32(monkeypatch):
    for name in ("get_capabilities", "_is_avx512_bf16_supported"):
        monkeypatch.delattr(torch.cpu, name, raising=False)
    assert devices.working_dtype(CPU, exact=False) == torch.float32


def test_bfloat16_is_asked_of_the_chosen_gpu(monkeypatch):
    current = [0]

    class Current:
        def __init__(self, device):
            self.index = device.index

        def __enter__(self):
            current.append(self.index)

        def __exit__(self, *error):
            current.pop()

    monkeypatch.setattr(torch.cuda, "device", Current)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: current[-1] == 1)
    assert devices.working_dtype(torch.device("cuda:1"), exact=False) == torch.bfloat16
    assert devices.working_dtype(torch.device("cuda:0"), exact=False) == torch.float32


@pytest.mark.parametrize(
    ("gpus", "has_nccl", "backend"),
    [(2, True, "cpu:gloo,cuda:nccl"), (1, True, "gloo"), (2, False, "gloo"), (0, True, "gloo")],
)
def test_nccl_is_used_only_where_it_works(gpus, has_nccl, backend, monkeypatch):
    asked = []
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    monkeypatch.setattr(dist, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(dist, "init_process_group", lambda name, timeout: asked.append(name))
    monkeypatch.setattr(dist, "get_rank", lambda: 0)
    monkeypatch.setattr(dist, "get_world_size", lambda: 2)
    monkeypatch.setattr(dist, "destroy_process_group", lambda: None)
    monkeypatch.setattr(dist, "all_reduce", failing(RuntimeError("Duplicate GPU\ndetected")))
    with parallel.joined(), pytest.raises(InputError, match="Duplicate GPU detected"):
        parallel.add_up([torch.zeros(1)])
    assert asked == [backend]
