"""What is assumed of GPUs that the tests cannot run on, from the way that their adapters describe themselves."""

from types import SimpleNamespace

import pytest

import wgpuops as wo
from wgpuops.runtime import adapters
from wgpuops.runtime.families import family_of


def info(name, vendor_id=0, kind="IntegratedGPU"):
    return {"device": name, "vendor_id": vendor_id, "adapter_type": kind, "backend_type": "Vulkan"}


@pytest.mark.parametrize(
    ("described", "family"),
    [
        (info("Apple M1 Pro"), "Apple"),
        (info("Apple Paravirtual device"), "unknown"),
        (info("Intel(R) UHD Graphics 630"), "Intel"),
        (info("AMD Radeon Pro 5500M"), "AMD"),
        (info("Tesla T4", 0x10DE), "NVIDIA"),
        (info("Mali-G610", 0x13B5), "Arm"),
        (info("Adreno (TM) 740", 0x5143), "unknown"),
        (info("Microsoft Basic Render Driver", 0x1414, "CPU"), "software"),
    ],
)
def test_a_family_is_known_by_its_vendor_id_or_its_name(described, family):
    assert family_of(described).name == family


def measured(monkeypatch, platform, described):
    real = wo.current_device().wgpu
    device = SimpleNamespace(limits=real.limits, features=real.features, adapter=SimpleNamespace(info=described))
    with monkeypatch.context() as patch:
        patch.setattr(adapters, "_probe", lambda *_: (32, False, ""))
        patch.setattr(adapters.sys, "platform", platform)
        return adapters.measure_capabilities(device)


@pytest.mark.parametrize("name", ["Apple M1", "Intel(R) Iris(TM) Plus Graphics", "NVIDIA GeForce GT 750M"])
def test_no_mac_is_trusted_with_large_workgroups(monkeypatch, name):
    limits = measured(monkeypatch, "darwin", info(name))
    assert limits.drops_dispatches and limits.library_invocations == 256
    assert limits.fixed_subgroups == ("Intel" not in name)


def test_submissions_are_shorter_on_windows(monkeypatch):
    windows, linux = (measured(monkeypatch, platform, info("Intel UHD 620")) for platform in ("win32", "linux"))
    assert windows.max_work < linux.max_work
