"""The runtime on its own, with hand-written launches."""

import gc
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from wgpuops.runtime import (
    Binding,
    Capabilities,
    DeviceError,
    DeviceLostError,
    Launch,
    OutOfMemoryError,
    Shader,
    ShaderError,
    copying,
    current_device,
    memory,
    stream,
)
from wgpuops.runtime.selection import reopen

ADD = Shader(
    "add",
    """
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> sums: array<u32>;
@group(0) @binding(2) var<uniform> p: vec2<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < p.x { sums[id.x] = source[id.x] + p.y; }
}""",
    trusted=True,
)


def add(count, amount=1, **changes):
    bindings = (Binding(0, 0, 4 * count, False), Binding(1, 0, 4 * count, True))
    return replace(Launch(ADD, bindings, struct.pack("2I", count, amount), (-(-count // 64), 1, 1)), **changes)


def words(storage):
    return storage.device.read(storage, 0, storage.nbytes).view(np.uint32)


def run(device, launch, source):
    result = device.allocate(source.nbytes)
    device.run([launch], [source, result])
    return result


@pytest.fixture(scope="module")
def device():
    return reopen(current_device(), Capabilities())


@given(st.binary(max_size=70), st.data())
def test_any_range_of_an_upload_reads_back(device, contents, data):
    start = data.draw(st.integers(0, len(contents)))
    count = data.draw(st.integers(0, len(contents) - start))
    storage = device.upload(np.frombuffer(contents, np.uint8))
    assert device.read(storage, start, count).tobytes() == contents[start : start + count]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_transfer_of_several_pieces_is_whole(device, rng, monkeypatch, threads):
    monkeypatch.setattr(copying, "THREADS", threads)
    contents = rng.integers(0, 256, 2 * stream.PIECE_BYTES + 1235, np.uint8)
    assert np.array_equal(device.read(device.upload(contents), 3, contents.size - 4), contents[3:-1])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["upload", "add", "add", "drop", "read"]), st.integers(0, 99)), min_size=20))
def test_work_takes_effect_in_order_while_buffers_are_recycled(device, actions):
    alive = []
    for action, number in actions:
        if action == "upload" or not alive:
            alive.append((device.upload(np.full(5, number, np.uint32)), number))
        elif action == "add":
            storage, value = alive[number % len(alive)]
            alive.append((run(device, add(5, number), storage), value + number))
            del storage
        elif action == "drop":
            del alive[number % len(alive)]
        else:
            assert words(alive[-1][0])[0] == alive[-1][1]
    assert [words(storage)[4] for storage, _ in alive] == [value for _, value in alive]


def test_a_chain_longer_than_every_batch_and_cache(device):
    value = device.upload(np.zeros(3, np.uint32))
    for amount in range(5000):
        value = run(device, add(3, amount), value)
    assert_array_equal(words(value), [sum(range(5000))] * 3)


def test_long_work_is_split_between_submissions(device, monkeypatch):
    gpu, batches = device.open().gpu, []
    value = run(device, add(3), device.upload(np.zeros(3, np.uint32)))
    device.wait()
    encode = gpu.encode
    monkeypatch.setattr(gpu, "encode", lambda commands, *rest: batches.append(len(commands)) or encode(commands, *rest))
    device.run([add(3, flops=device.capabilities.max_work // 2 + 1)] * 4, [value, device.allocate(12)])
    assert batches == [1, 1, 1, 1]


def test_empty_buffers_and_grids_are_harmless(device):
    empty = device.allocate(0)
    device.run([add(0), add(0, grid=(1, 1, 1))], [empty, device.upload(np.empty((0, 3)))])
    assert device.read(empty, 0, 0).shape == (0,)
    device.wait()


NEEDS_64_BYTES = ADD._replace(source=ADD.source.replace("source: array<u32>", "source: array<u32, 16>"), trusted=False)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"grid": (65536, 1, 1)}, DeviceError, "65535"),
        ({"grid": (-1, 1, 1)}, DeviceError, "65535"),
        ({"shader": ADD._replace(source="fn main( {")}, ShaderError, "add: the shader does not compile"),
        ({"shader": ADD._replace(entry_point="other")}, ShaderError, "other"),
        ({"shader": NEEDS_64_BYTES}, ShaderError, "do not fit the shader"),
        ({"params": b""}, ShaderError, "add"),
        ({"params": bytes(70_000)}, DeviceError, "70000 bytes of parameters"),
        ({"bindings": (Binding(0, 0, 4, False), Binding(0, 0, 4, True))}, ValueError, "both read-only and writable"),
        ({"bindings": (Binding(0, 4, 4, False), Binding(1, 0, 4, True))}, ValueError, "multiple of 256"),
        ({"bindings": (Binding(0, 0, 4096, False), Binding(1, 0, 4, True))}, ValueError, "within its 12 bytes"),
        ({"bindings": (Binding(0, 0, 1 << 28, False),)}, DeviceError, "134217728"),
        ({"bindings": (Binding(2, 0, 4, False),)}, ValueError, "holds no storage"),
        ({"bindings": (Binding(0, 0, 4, False),) * 9}, DeviceError, "limit is 8"),
    ],
)
def test_a_bad_launch_raises_at_its_call_and_spares_the_batch(device, changes, error, message):
    source = device.upload(np.arange(3, dtype=np.uint32))
    waiting = run(device, add(3), source)
    with pytest.raises(error, match=message):
        device.run([add(3, **changes)], [source, device.allocate(12), None])
    assert_array_equal(words(waiting), [1, 2, 3])


def test_another_devices_storage_is_refused(device):
    foreign = current_device().allocate(12)
    with pytest.raises(ValueError, match="runs on another"):
        run(device, add(3), foreign)
    with pytest.raises(ValueError, match="is not on"):
        device.read(foreign, 0, 4)


def test_an_allocation_past_the_limit_names_it(device):
    with pytest.raises(OutOfMemoryError, match=r"268,435,457 bytes .* 268,435,456"):
        device.allocate((256 << 20) + 1)


@given(st.integers(0, 1 << 32))
def test_size_classes_waste_little(nbytes):
    capacity = memory.size_class(nbytes, 1 << 62)
    assert capacity % 16 == 0
    assert nbytes <= capacity <= max(256, nbytes * (2 if nbytes <= 1 << 16 else 1.0625))


def test_idle_memory_is_reused_bounded_and_can_be_given_back(monkeypatch):
    monkeypatch.setattr(memory, "IDLE_ALLOWANCE", 1 << 20)
    device = reopen(current_device())
    for _ in range(10):
        device.allocate(1 << 20)
    assert device.memory == (0, 1 << 20)
    for nbytes in range(1 << 16, 1 << 21, 30_000):
        device.allocate(nbytes)
        assert device.memory.reserved < 7 << 20
    kept = device.allocate(4096)
    device.trim()
    assert device.memory == (kept.nbytes, kept.nbytes)


def test_a_large_result_keeps_its_memory_while_any_view_of_it_lives(device):
    def read(value):
        return device.read(device.upload(np.full(1 << 20, value, np.uint8)), 0, 1 << 20)

    def in_a_cycle(result):
        cycle = [result]
        cycle.append(cycle)
        return result.ctypes.data

    view, exported = read(1).view(np.uint32)[5:], memoryview(read(2))
    address = in_a_cycle(read(3))
    gc.collect()
    reused, fresh = read(4), read(5)
    assert reused.ctypes.data == address
    device.trim()
    reused += 2
    assert [set(each[::999].tolist()) for each in (view, exported, reused, fresh)] == [{0x01010101}, {2}, {6}, {5}]


def test_only_so_much_host_memory_is_kept_for_results(device, monkeypatch):
    from wgpuops.runtime import results

    monkeypatch.setattr(results, "MAX_KEPT_BYTES", 3 << 20)
    pool = results.HostResults()
    tracemalloc.start()
    held = [pool.take(1 << 20) for _ in range(8)]
    assert tracemalloc.get_traced_memory()[0] >> 20 == len(held)
    del held
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept >> 20 == 3


def test_prepared_shaders_are_built_once_and_dumped(device, tmp_path, monkeypatch):
    monkeypatch.setenv("WGPUOPS_DUMP_SHADERS", str(tmp_path))
    launches = [add(3, shader=Shader("../a b", f"{ADD.source}// {n % 3}")) for n in range(6)]
    before = device.pipelines_built
    device.prepare(launches)
    device.run(launches, [device.allocate(12), device.allocate(12)])
    assert device.pipelines_built - before == 3
    with pytest.raises(DeviceError, match="does not compile"):
        device.prepare([add(3, shader=Shader("broken", "fn main( {"))])
    assert {path.read_text() for path in tmp_path.iterdir()} == {launch.shader.source for launch in launches}


def test_a_shader_that_was_started_but_never_wanted_is_neither_kept_nor_raised(device):
    wanted, unwanted = (add(3, shader=Shader("guess", f"{ADD.source}// guess {n}")) for n in range(2))
    before = device.pipelines_built
    with device.compiling() as compilation:
        compilation.start([unwanted, add(3, shader=Shader("broken", "fn main( {")), wanted])
        compilation.settle_on([wanted])
        assert len(compilation.finish([wanted, wanted])) == 1
    assert device.pipelines_built - before == 1


@pytest.mark.parametrize(
    "text", ["WGPUBufferDescriptor *", "WGPUBuffer[]", "void(WGPULogLevel, uint64_t *)", "char[3]"]
)
def test_types_are_parsed_as_cffi_parses_them(device, text):
    from wgpuops.runtime.native import ffi

    assert ffi._parser.parse_type(text) == type(ffi._parser).parse_type(ffi._parser, text)


def test_timing_runs_each_launch_and_gives_it_a_time(device):
    source, result = device.upload(np.zeros(3, np.uint32)), device.allocate(12)
    first, second = device.time([add(3, 1), add(2, 7)], [source, result], 3)
    assert first > 0
    assert second > 0
    assert_array_equal(words(result), [7, 7, 1])


def test_poison_shows_unwritten_memory_and_stray_writes():
    device = reopen(current_device(), poison=True)
    assert np.isnan(words(device.allocate(8)).view(np.float16)).all()
    assert np.isnan(words(device.allocate(8)).view(np.float32)).all()
    source = device.upload(np.zeros(4, np.uint32))
    assert_array_equal(words(run(device, add(4), source)), [1] * 4)
    stray = run(device, add(4, params=struct.pack("2I", 5, 1)), source)
    with pytest.raises(AssertionError, match="add wrote past the end"):
        words(stray)


def test_a_lost_device_raises_and_never_gives_numbers():
    device = reopen(current_device())
    result = run(device, add(3), device.upload(np.zeros(3, np.uint32)))
    device.wgpu.destroy()
    for call in (lambda: words(result), device.wait, lambda: device.allocate(4)):
        with pytest.raises(DeviceLostError, match="lost"):
            call()


@pytest.mark.parametrize("spin_seconds", [0, 1e-4, 30])
def test_waiting_and_timing_last_until_the_work_is_done(device, monkeypatch, spin_seconds):
    live, count = device.open(), 1 << 21
    monkeypatch.setattr(live.gpu, "_spin_seconds", spin_seconds)
    storages = [device.allocate(4 * count), device.allocate(4 * count)]
    commands = device.bind([add(count)] * 8, storages)
    device.wait()
    # wgpu answers a request only once the submission that fills the buffer is done.
    staging = live.stream.take_staging(4)
    encoded = live.gpu.encode(commands, [(storages[1].buffer, 0, staging.buffer, 0, 4)])
    staging.request(live.stream.submit(encoded, []))
    if not live.gpu.finishes_soon():
        device.wait()
    assert not staging.is_awaited
    # No device moves 20 TB a second.
    assert device.time([add(count)], storages, 8)[0] > 8 * count / 20e12
