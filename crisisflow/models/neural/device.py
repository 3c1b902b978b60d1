"""Select the device and the floating-point precision."""

import ctypes
import platform
import warnings
from functools import cache

import torch
from torch import nn

from crisisflow.console import log

# Options of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@cache
def get_device() -> torch.device:
    """Return the CUDA device if a kernel runs on it, and otherwise the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        # `is_available` is also true for a GPU that this torch build has no kernels for.
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        log.warning("Using the CPU: torch %s cannot run on this GPU (%s)", torch.__version__, cause)
        return torch.device("cpu")
    return torch.device("cuda")


def is_gpu() -> bool:
    return get_device().type == "cuda"


@cache
def has_bf16() -> bool:
    """Return whether bfloat16 is native. Emulated bfloat16 is slower than float32."""
    if is_gpu():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def get_storage_dtype() -> torch.dtype:
    """Return the type in which the activations of frozen layers are cached."""
    return torch.bfloat16 if has_bf16() else torch.float16


def describe_numerics() -> tuple[str, str]:
    """Return what a network's output depends on, other than its weights and its input."""
    return get_device().type, str(get_storage_dtype())


def configure_allocator() -> None:
    """Stop glibc from returning each step's tensors to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)


def enable_mixed_precision() -> torch.autocast:
    return torch.autocast(get_device().type, torch.bfloat16, enabled=has_bf16())


def needs_float32(network: nn.Module) -> bool:
    """Detect DeBERTa v1, whose attention mask value (float32's minimum) overflows bfloat16."""
    return getattr(getattr(network, "config", None), "model_type", None) == "deberta"


def prepare_for_inference(network: nn.Module) -> nn.Module:
    """Freeze the network on the device, and cast once what autocast would cast at every call."""
    use_bf16 = has_bf16() and not any(map(needs_float32, network.modules()))
    for name, module in network.named_modules():
        if use_bf16 and isinstance(module, nn.Linear) and name != "head":
            module.bfloat16()
    return network.to(get_device()).eval().requires_grad_(False)
