"""Device selection."""

import torch

from crisisflow.models.neural.device import get_device


def test_device_falls_back_to_cpu_without_kernels_for_the_gpu(monkeypatch):
    def raise_missing_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_missing_kernel)
    assert get_device.__wrapped__().type == "cpu"
