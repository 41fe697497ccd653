"""What outlives a call or stops one: state, outputs that feed the next call, faults and 64-bit integers."""

import numpy as np
import pytest

import wgpuops as wo
from support.sites import read_plan, visit, with_model

TABLE = np.float32([10, 20, 30])
ONE = np.float32([1])


def python_message(function, *arguments):
    with pytest.raises(IndexError) as caught:
        wo.compile(function)(*arguments).numpy()
    return f"RangeError: {caught.value}"


def decoder():
    cache, position, total = wo.zeros((4, 2)), wo.array(0), wo.array([100.0, 200.0])

    def step(row):
        cache[position] = row
        position[...] += 1
        total[...] += row
        return cache, total

    return step


@pytest.mark.slow
class TestInTheBrowser:
    def test_state_stays_until_it_is_reset(self, page, tmp_path):
        step = decoder()
        plan = read_plan(wo.export(step, np.float32([1, 2]), path=tmp_path / "site"))
        assert [shard["bytes"] for shard in plan["weights"]] == [8]
        body = """const row = (n) => Float32Array.of(n, -n), lists = (outputs) => outputs.map((y) => [...y]);
            model.enqueue(row(1));
            const overlapping = await Promise.all([model.run(row(2)), model.run(row(3))]);
            model.enqueue(row(4));
            const full = await failure(() => model.run(row(5)));
            model.reset();
            return [overlapping.map(lists), full, lists(await model.run(row(7)))];"""
        overlapping, full, again = with_model(page, body)
        in_python = [[y.numpy().ravel().tolist() for y in step(np.float32([n, -n]))] for n in (1, 2, 3, 4)]
        assert overlapping == in_python[1:3]
        assert full == python_message(lambda row: step(row)[1], np.float32([5, -5]))
        assert again == [[7, -7, 0, 0, 0, 0, 0, 0], [107, 193]]
        assert visit(page, "site/") == "passed"

    def test_an_output_feeds_the_next_call(self, page, tmp_path):
        wo.export(lambda a, b: (b, a + b, a.sum()), np.array([0]), np.array([1]), path=tmp_path / "site")
        body = """const [a, b, scalar] = model.outputs;
            const early = await failure(() => model.run(a, b));
            model.enqueue(Int32Array.of(0), Int32Array.of(1));
            for (let i = 0; i < 8; i++) model.enqueue({ a, b });
            return [early, (await model.run(a, b))[0][0], await failure(() => model.run(scalar, b))];"""
        early, tenth, misfit = with_model(page, body)
        assert "there has been none" in early
        assert tenth == 55
        assert misfit == 'RangeError: input "a" is int64[1], got int64[]'

    def test_a_fault_rejects_its_own_call_and_no_other(self, page, tmp_path):
        def look_up(i):
            return wo.take(TABLE, i)

        wo.export(look_up, np.array([0, 1]), path=tmp_path / "site")
        body = """const call = (i) => model.run(BigInt64Array.of(0n, i)).then(([y]) => [...y], (e) => `${e}`);
            const overlapping = await Promise.all([2n, -(2n ** 40n), -1n].map(call));
            const toBuffers = await failure(() => model.runToBuffers(Int32Array.of(0, 3)));
            model.enqueue(Int32Array.of(0, 3));
            const later = [await call(1n), await call(1n)];
            model.enqueue(Int32Array.of(0, 3));
            model.reset();
            return [overlapping, toBuffers, later, await call(1n)];"""
        three, far = (python_message(look_up, np.array([0, i])) for i in (3, -(2**40)))
        assert with_model(page, body) == [[[10, 30], far, [10, 30]], three, [three, [10, 20]], [10, 20]]

    def test_a_fault_among_the_constants_rejects_the_load(self, page, tmp_path):
        rows = wo.array([1, 2])
        wo.export(lambda x: x + wo.take(TABLE, rows + 1), ONE, path=tmp_path / "site", demo=False)
        message = page.evaluate("import('/site/model.js').then(({ load }) => load()).catch((e) => `${e}`)")
        assert message == "RangeError: take: index 3 is out of range for axis 0, whose size is 3"

    def test_64_bit_results_fit_or_reject(self, page, tmp_path):
        example = np.array([2**40 + 1]), np.uint64([2**63 + 1])
        wo.export(lambda x, u: (x * 3, u + u // 2), *example, path=tmp_path / "site")
        body = """const wide = await load({ int64: "bigint" });
            const told = (outputs) => outputs.map((y) => `${y.constructor.name} ${y}`);
            const large = [BigInt64Array.of(-(2n ** 60n) - 1n), BigUint64Array.of(2n ** 63n)];
            return [
                [model, wide].map(({ outputs }) => outputs.map((port) => port.dtype)),
                told(await model.run(Int32Array.of(-5), Uint32Array.of(4))),
                told(await wide.run(...large)),
                await failure(() => model.run(Int32Array.of(2 ** 30), Int32Array.of(0))),
                await failure(() => model.runToBuffers(Int32Array.of(0), Uint32Array.of(2 ** 31))),
                await failure(() => model.run(Int32Array.of(0), Int32Array.of(-1))),
            ];"""
        dtypes, narrow, wide, signed, unsigned, negative = with_model(page, body)
        assert dtypes == [["int32", "int32"], ["int64", "uint64"]]
        assert narrow == ["Int32Array -15", "Int32Array 6"]
        assert wide == [f"BigInt64Array {-3 * 2**60 - 3}", f"BigUint64Array {3 * 2**62}"]
        assert signed == (
            'RangeError: output "output_0" is int64[1]: element 0 is 3221225472, which does not fit an Int32Array;'
            ' use load({ int64: "bigint" })'
        )
        assert '"bigint"' in unsigned
        assert "element 0 is -1, which does not fit" in negative
        assert visit(page, "site/") == "passed"

    @pytest.mark.parametrize(("mode", "size"), [("int32", 12), ("bigint", 24)])
    def test_a_buffer_holds_the_dtype_that_its_port_names(self, page, tmp_path, mode, size):
        wo.export(lambda x: x * 2 - 1, np.arange(3), path=tmp_path / "site")
        body = """const own = await load({ int64: argument });
            const [buffer] = await own.runToBuffers(Int32Array.of(-4, 0, 9));
            return [buffer.size, `${(await own.run(buffer))[0]}`];"""
        assert with_model(page, body, mode) == [size, "-19,-3,33"]


def test_exporting_leaves_the_state_alone(tmp_path):
    step = decoder()
    wo.export(step, np.float32([1, 2]), path=tmp_path)
    assert step(np.float32([1, 2]))[1].numpy().tolist() == [101, 202]


def test_the_part_of_a_state_that_is_never_touched_is_not_published(tmp_path):
    table = wo.array(np.float32([1, 2, 3, 4]))

    def step(x):
        table[1:3] += x
        return table[1:2]

    [weights] = wo.export(step, ONE, path=tmp_path).glob("weights-*")
    assert np.fromfile(weights, np.float32).tolist() == [0, 2, 3, 0]


def test_an_example_with_a_bad_index_is_refused(tmp_path):
    with pytest.raises(ValueError, match="on the example, index 7"):
        wo.export(lambda i: wo.take(TABLE, i), np.array([7]), path=tmp_path)


def keeps_a_cache(x):
    x[wo.array([0]) * 1] = 5
    return x.sum()


def writes_after_its_result(x):
    y = x.copy()
    x += 1
    return y


@pytest.mark.parametrize("function", [keeps_a_cache, writes_after_its_result])
def test_a_write_that_only_the_caller_would_see_is_refused(tmp_path, function):
    with pytest.raises(ValueError, match="writes to its argument 'x'"):
        wo.export(function, TABLE, path=tmp_path)


def test_a_write_that_a_result_shows_is_exported(tmp_path):
    def normalises(x):
        x -= 1
        return x * 2

    for function in (normalises, lambda x: (keeps_a_cache(x), x)):
        assert read_plan(wo.export(function, TABLE, path=tmp_path))["builds"][0]["state"] == []


def test_state_that_python_keeps_or_reads_is_refused(tmp_path):
    position, calls = wo.array(0), []

    def reads(x):
        row = x[int(position)]
        position[...] += 1
        return row

    with pytest.raises(ValueError, match="Python reads the values"):
        wo.export(reads, TABLE, path=tmp_path)
    with pytest.raises(ValueError, match="each call differs from the last, because of calls"):
        wo.export(lambda x: calls.append(0) or x * len(calls), TABLE, path=tmp_path)
    wo.export(lambda x: calls.append(0) or x * 2, TABLE, path=tmp_path)
