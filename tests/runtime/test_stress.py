"""Hard use. What could take the process down, or depends on its memory, runs in a process of its own."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wgpuops as wo

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory from /proc")

PRELUDE = """
import os, sys, numpy as np, wgpuops as wo

def megabytes(field=1):
    return int(open("/proc/self/statm").read().split()[field]) * os.sysconf("SC_PAGESIZE") / 2**20

def growth(work):
    work()
    wo.current_device().wait()
    before = megabytes()
    work()
    wo.current_device().wait()
    return megabytes() - before
"""


def in_new_process(code):
    environment = os.environ | {"PYTHONWARNINGS": "ignore", "WGPUOPS_POISON": "0"}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr
    return done.stdout.split()


def test_eight_threads_share_a_device_and_a_compiled_function():
    device, weight = wo.current_device(), wo.array(2 * np.eye(8, dtype=np.float32))
    compiled = wo.compile(lambda x: x @ weight + 1)

    def work(thread):
        with wo.use(device):
            for step in range(100):
                x = np.full((1 + thread % 6, 8), 1000 * thread + step, np.float32)
                results = wo.array(x) @ weight + 1, compiled(x), compiled(wo.array(x))
                assert all(np.array_equal(result.numpy(), 2 * x + 1) for result in results)
        return thread

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(8))) == list(range(8))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
def test_a_forked_child_is_refused_and_can_exit():
    printed = in_new_process("""
        f = wo.compile(wo.relu)
        x = wo.array([1.0]) + 1
        f(x), f(np.ones(1)), f(np.ones(1))
        if not os.fork():
            for call in (x.numpy, lambda: x + 1, lambda: wo.array([1]), lambda: f(np.ones(1)), wo.devices):
                try:
                    call()
                except wo.DeviceError as error:
                    print("spawn" in str(error))
            del f, x
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), x.item())
    """)
    assert printed == ["True"] * 5 + ["7", "2.0"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_ctrl_c_at_any_moment_loses_and_repeats_no_work():
    printed = in_new_process("""
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        step = wo.compile(lambda x: x + 1)
        moves = [lambda x: x + 1, lambda x: x + np.ones(64, np.int32), step, lambda x: step(x.numpy())]
        state, interrupts = (wo.zeros(64, np.int32), 0), 0
        for move in moves * 3:
            move(state[0]).numpy()
        random.seed(0)
        while interrupts < 1500:
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
                while True:
                    state = random.choice(moves)(state[0]), state[1] + 1
            except KeyboardInterrupt:
                interrupts += 1
            assert (state[0].numpy() == state[1]).all()
        print(state[1] > 0)
    """)
    assert printed == ["True"]


@on_linux
def test_running_out_of_memory_raises_and_work_goes_on():
    device = wo.current_device()
    if device.kind != "software" or "Mesa 22" not in device.driver or device.backend != "Vulkan":
        pytest.skip("only Mesa 22's lavapipe reports a cap on the address space as an error")
    printed = in_new_process("""
        import resource
        kept, host = wo.array([1.0, 2.0]) + 1, np.ones(10 << 20, np.float32)
        wo.ones(1 << 22).numpy()
        resource.setrlimit(resource.RLIMIT_AS, (int((megabytes(0) + 600) * 2**20),) * 2)
        for make in (lambda: wo.ones(host.size), lambda: wo.array(host), lambda: wo.ones(2 * host.size)):
            arrays = []
            try:
                while True:
                    arrays.append(make())
            except wo.DeviceError as error:
                print(len(arrays) > 2, "no room" in str(error))
            survivor = arrays[-1]
            del arrays
            print(survivor[-1].item())
            del survivor
        print(*(kept + 1).numpy())
    """)
    assert printed == ["True", "True", "1.0"] * 3 + ["3.0", "4.0"]


@on_linux
@pytest.mark.parametrize(
    ("ops", "shapes", "calls"), [(20_000, 0, 2000), pytest.param(500_000, 5000, 10_000, marks=pytest.mark.slow)]
)
def test_memory_stays_flat(ops, shapes, calls):
    printed = in_new_process(f"""
        import itertools
        x, host, sizes = wo.ones(16), np.ones(4096, np.float32), itertools.count(1)
        f = wo.compile(lambda x: wo.softmax(x) * 2)

        def small_ops():
            y = x
            for _ in range({ops}):
                y = y + x
            assert y.numpy()[0] == {ops} + 1

        def new_shapes():
            for size in itertools.islice(sizes, {shapes}):
                wo.array(np.ones((size % 100 + 1, size // 100 + 1), np.float32)) + 1

        def uploads():
            for _ in range({calls}):
                wo.array(host)

        def compiled_calls():
            for call in range({calls}):
                f(host).numpy() if call % 2 else f(host)

        def dropped_functions():
            for _ in range({calls} // 20):
                g = wo.compile(wo.relu)
                g(host), g(host)

        # The caches of shapes fill and empty once before their memory settles.
        new_shapes()
        print(*map(growth, (small_ops, new_shapes, uploads, compiled_calls, dropped_functions)))
    """)
    assert max(map(float, printed)) < 8, printed


@pytest.mark.slow
def test_an_array_of_several_bindings():
    count = 3 * (1 << 25) + 5
    x = wo.ones(count, np.int32) + wo.ones(1, np.int32)
    assert x.sum().item() == 2 * count
    assert_array_equal(wo.compile(lambda x: x * x + 1)(x)[-3:].numpy(), [5, 5, 5])


@pytest.mark.parametrize("count", [1500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_wrong_calls_raise_clear_errors_and_never_abort(count):
    printed = in_new_process(f"""
        import inspect, random
        random.seed(0)
        functions = [getattr(wo, name) for name in wo.ops.__all__ if name[0].islower()]
        junk = [None, "x", -1, 0, 3, 2**40, 1.5, float("nan"), (), (0, 0), (2, -7), [[1], [2, 3]], {{}}, object(), 1j]
        junk += [wo.ones((2, 3)), wo.ones((1, 2, 5, 5)), wo.ones((0, 7)), np.ones(11, np.int8), np.array(["a"])]
        refused = 0
        while refused < {count}:
            function = random.choice(functions)
            arguments = random.choices(junk, k=random.randint(1, max(1, len(inspect.signature(function).parameters))))
            try:
                function(*arguments)
            except (TypeError, ValueError, wo.DeviceError):
                refused += 1
            except Exception as error:
                raise AssertionError(f"{{function.__name__}}{{arguments}}") from error
        print((wo.ones(2) + 1).sum().item())
    """)
    assert printed == ["4.0"]


def test_arrays_and_compiled_functions_may_die_in_reference_cycles():
    code = """
        import gc

        x = np.ones(1000, np.float32)
        for _ in range(3):
            double = wo.compile(lambda x: x * 2)
            cycle = [wo.array(x), double(x), double(x), double]
            cycle.append(cycle)
            wo.current_device().trim()
            del cycle, double
            gc.collect()
            print((wo.array(x) + 1).numpy().sum())
    """
    assert in_new_process(code) == ["2000.0"] * 3
