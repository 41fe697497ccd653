import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import wgpu

import wgpuops as wo
from wgpuops.cli import main
from wgpuops.runtime import Capabilities, adapters, find_device, selection
from wgpuops.runtime.selection import reopen


@pytest.fixture
def machine(monkeypatch):
    """Adapters as a laptop with two GPUs lists them. Opening one does nothing, unless it has a `refusal`."""

    def open_or_refuse(device):
        if hasattr(device.adapter, "refusal"):
            raise wo.DeviceError(f"{device.name} could not be opened: {device.adapter.refusal}")

    def adapter(name, kind, backend):
        return SimpleNamespace(info={"device": name, "adapter_type": kind, "backend_type": backend, "description": ""})

    found = [
        adapter("llvmpipe", "CPU", "Vulkan"),
        adapter("GeForce RTX 4090/PCIe", "Unknown", "OpenGL"),
        adapter("Intel Iris Xe", "IntegratedGPU", "Vulkan"),
        adapter("GeForce RTX 4090", "DiscreteGPU", "D3D12"),
        adapter("GeForce RTX 4090", "DiscreteGPU", "Vulkan"),
    ]
    monkeypatch.setattr(wgpu, "gpu", SimpleNamespace(enumerate_adapters_sync=lambda: found))
    monkeypatch.setattr(selection.Device, "open", open_or_refuse)
    monkeypatch.setattr(adapters, "_vulkan_if_enough", list)
    monkeypatch.setattr(selection, "_devices", [])
    monkeypatch.setattr(selection, "_devices_pid", None)
    monkeypatch.setattr(selection, "_choices", type(selection._choices)())
    monkeypatch.setattr(selection, "_scoped", type(selection._scoped)("test", default=None))
    monkeypatch.delenv("WGPUOPS_DEVICE", raising=False)
    return found


def test_the_fastest_real_gpu_comes_first(machine):
    assert [(device.kind, device.backend) for device in wo.devices()] == [
        ("discrete", "Vulkan"),
        ("discrete", "D3D12"),
        ("integrated", "Vulkan"),
        ("other", "OpenGL"),
        ("software", "Vulkan"),
    ]
    assert wo.current_device() is wo.devices()[0]


@pytest.mark.parametrize(
    ("wanted", "index"), [(2, 2), ("2", 2), ("INTEL", 2), ("4090", 0), ("rtx d3d12", 1), ("software", 4)]
)
def test_a_device_is_chosen_by_index_or_words(machine, monkeypatch, wanted, index):
    assert find_device(wanted) is wo.devices()[index]
    monkeypatch.setenv("WGPUOPS_DEVICE", str(wanted))
    assert wo.current_device() is wo.devices()[index]


@pytest.mark.parametrize("wanted", ["radeon", "", 9, "9", -1])
def test_an_unknown_device_lists_the_known_ones(machine, wanted):
    with pytest.raises(wo.DeviceError, match=r"no device matches .* 2: Intel Iris Xe \(Vulkan\)"):
        wo.use(wanted)


def test_a_variable_that_matches_no_device_is_named(machine, monkeypatch):
    monkeypatch.setenv("WGPUOPS_DEVICE", "radeon")
    with pytest.raises(wo.DeviceError, match="WGPUOPS_DEVICE: no device matches 'radeon'"):
        wo.current_device()


def test_use_holds_for_the_process_and_a_block_for_its_thread(machine):
    devices = wo.devices()
    wo.use(1)
    with ThreadPoolExecutor(1) as pool, wo.use(2):
        with wo.use(3):
            assert wo.current_device() is devices[3]
        assert wo.current_device() is devices[2]
        assert pool.submit(wo.current_device).result() is devices[1]
    assert wo.current_device() is devices[1]


def test_an_adapter_that_does_not_open_gives_way_to_the_next(machine):
    machine[4].refusal = "no driver"
    assert wo.current_device() is find_device("rtx") is wo.devices()[1]
    assert find_device(0) is wo.devices()[0]


def test_the_warning_about_software_says_why_no_gpu_opened(machine):
    for adapter in machine[1:]:
        adapter.refusal = "too old"
    with pytest.warns(RuntimeWarning, match="Iris Xe could not be opened: too old.*llvmpipe"):
        wo.current_device()


def test_a_software_adapter_is_named_once(machine):
    del machine[1:]
    with pytest.warns(RuntimeWarning, match="llvmpipe") as warnings:
        wo.current_device()
        wo.current_device()
    assert len(warnings) == 1


def test_without_a_driver_the_error_says_what_to_install(machine, monkeypatch, capsys):
    machine.clear()
    monkeypatch.setattr(adapters.sys, "platform", "linux")
    with pytest.raises(wo.DeviceError, match="apt install mesa-vulkan-drivers"):
        wo.array([1.0])
    assert main(["devices"]) == 1
    assert "mesa-vulkan-drivers" in capsys.readouterr().err


def test_arrays_from_two_devices_do_not_mix_until_moved():
    other = reopen(wo.current_device())
    here, there = wo.array([1.0]), wo.array([2.0], device=other)
    for function in (wo.add, wo.compile(wo.add)):
        with pytest.raises(ValueError, match="different devices"):
            function(here, there)
        assert function(np.ones(1), there).device is other
        assert function(here, wo.array(there, device=here.device)).item() == 3


def test_the_command_lists_devices_and_portable_mode_has_a_browsers_limits():
    environment = os.environ | {"WGPUOPS_PORTABLE": "1"}
    code = "import sys, wgpuops.cli; assert 'wgpu' not in sys.modules; wgpuops.cli.main(['devices', '--json'])"
    printed = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True).stdout
    (default,) = [row for row in json.loads(printed)["devices"] if row["default"]]
    assert default["name"] == selection.default_device().name
    assert default["capabilities"] | {"parallel_threads": 0} == asdict(Capabilities(parallel_threads=0))
