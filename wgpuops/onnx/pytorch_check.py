"""Compares what `from_torch` made with the module, because PyTorch's exporter can be wrong without an error."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# As a share of an output's largest value. The wider one is for float16, and for CUDA, whose products may round as much.
_TOLERANCE, _WIDE_TOLERANCE = 1e-3, 3e-2
# A difference is put down to rounding if moving the inputs by this share moves the module's results a tenth as much.
_NUDGE = 1e-6
# Values below this are taken for a mask's, which say nothing of the size of the others.
_MASKED = -5e3
# Rounding may tip this share of the integers or truths that are worked out from floats.
_TIPPED = 0.02
# Zeros give way to integers up to the first of these that the module takes, as it may not for a small table.
_LARGEST_INTEGERS = (99, 1)
# PyTorch leaves open which of several equal values these pick.
_UNSTABLE = ("topk", "sort", "argsort", "kthvalue", "nms")

# An output's position, by how much it differs, and that in words.
_Error = tuple[int, float, str]


class _TieWatch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    has_ties = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _is_unstable(function):
            given = (each for each in (*args, *(kwargs or {}).values()) if torch.is_tensor(each))
            self.has_ties |= any(each.unique().numel() < each.numel() for each in given)
        return function(*args, **kwargs or {})


class Comparison:
    """`module` and `ours` take and give tensors in a row. `program` is the module as PyTorch traced it."""

    def __init__(self, module: Any, ours: Callable[[list[Any]], Sequence[Any]], program: Any) -> None:
        self._module, self._ours = module, ours
        self._program = program

    def _run(self, tensors: list[Any]) -> list[NDArray[Any]] | None:
        """None if the module refuses them, as it may some sizes of a range."""
        try:
            with torch.no_grad():
                results = self._module(tensors)
        except Exception:
            return None
        return [each.detach().cpu().numpy() for each in results]

    def telling(self, tensors: list[Any]) -> list[Any]:
        """The example, with other values in any tensor that holds only one, since those would hide most faults."""
        with torch.random.fork_rng([]):
            torch.random.default_generator.manual_seed(0)
            for most in _LARGEST_INTEGERS:
                varied = [_varied(each, most) for each in tensors]
                if all(map(torch.equal, varied, tensors)) or self._run(varied) is not None:
                    return varied
        return tensors

    def difference(self, tensors: list[Any]) -> str | None:
        """What is wrong with our results for these inputs."""
        with torch.random.fork_rng([]):
            state = torch.get_rng_state()
            with _TieWatch() as watch:
                expected = self._run(tensors)
            if expected is None:
                return None
            try:
                actual = [each.numpy() for each in self._ours([each.cpu() for each in tensors])]
            except (ValueError, IndexError) as error:
                return f"it fails ({error})"
            held = (*tensors, *self._module.parameters())
            is_rough = any(each.dtype == torch.float16 or not each.is_cpu for each in held)
            is_random = not torch.equal(state, torch.get_rng_state())
            leeways = [1.0] * len(expected) if is_random else _leeways(self._program, watch.has_ties)
            if not (errors := list(_errors(actual, expected, _WIDE_TOLERANCE if is_rough else _TOLERANCE, leeways))):
                return None
            again = self._run([x * (1 + _NUDGE * torch.randn_like(x)) if x.is_floating_point() else x for x in tensors])
        unsteady = {
            position: size for position, size, _ in _errors(again or expected, expected, 0, [0] * len(expected))
        }
        return next((text for position, size, text in errors if 10 * unsteady.get(position, 0) < size), None)


def _errors(
    actual: Sequence[Any], expected: Sequence[Any], tolerance: float, leeways: Sequence[float]
) -> Iterator[_Error]:
    for position, (ours, theirs, leeway) in enumerate(zip(actual, expected, leeways, strict=True)):
        if ours.shape != theirs.shape:
            yield position, np.inf, f"output {position} has shape {ours.shape}, not {theirs.shape}"
        elif ours.dtype != theirs.dtype and theirs.dtype != np.float64:
            yield position, np.inf, f"output {position} is {ours.dtype}, not {theirs.dtype}"
        elif theirs.dtype.kind == "f":
            limit = tolerance * np.abs(theirs[np.isfinite(theirs) & (theirs > _MASKED)], dtype=float).max(initial=0)
            if (wrong := ~np.isclose(ours, theirs, tolerance * (theirs <= _MASKED), limit, equal_nan=True)).any():
                ours, theirs = ours[wrong].astype(float), theirs[wrong]
                gaps = np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf)
                worst = gaps.argmax()
                yield position, gaps[worst], f"output {position} has {ours[worst]:.6g} for {theirs[worst]:.6g}"
        else:
            # PyTorch resizes pictures of bytes in fixed point, which may end one step from the nearest.
            wrong = np.abs(ours.astype(int) - theirs) > 1 if theirs.dtype == np.uint8 else ours != theirs
            if (count := wrong.sum()) > leeway * wrong.size:
                yield position, count, f"output {position} has {ours[wrong][0]} for {theirs[wrong][0]}"


def _varied(tensor: Any, most: int) -> Any:
    if tensor.numel() < 2 or (tensor != tensor.flatten()[0]).any():
        return tensor
    noise = torch.rand(tensor.shape).to(tensor.device)
    if tensor.is_floating_point():
        return tensor + noise.to(tensor.dtype)
    if not tensor.is_cpu:  # An index out of range would end CUDA for the process.
        return tensor
    if most > 1 and tensor.dtype != torch.bool and not tensor.any():
        return (noise * (most + 1)).to(tensor.dtype)
    # These stay valid as indices and as masks. The first is kept, so that a row of a mask is seldom empty.
    noise[..., 0] = 0
    return torch.where(noise < 0.75, tensor, (tensor == 0).to(tensor.dtype))


def _is_unstable(operator: Any) -> bool:
    return getattr(operator, "__name__", "").partition(".")[0] in _UNSTABLE


def _leeways(program: Any, has_ties: bool) -> list[float]:
    """For each output, the share of its elements that may differ if it holds no floats."""
    shares: dict[Any, float] = {}
    for node in program.graph.nodes:
        is_open = has_ties and _is_unstable(node.target)
        is_float = getattr(getattr(node.meta.get("val"), "dtype", None), "is_floating_point", False)
        shares[node] = max([1.0 if is_open else _TIPPED * is_float, *map(shares.__getitem__, node.all_input_nodes)])
    results = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    return [shares[node] for node, spec in results if spec.kind.name == "USER_OUTPUT"]
