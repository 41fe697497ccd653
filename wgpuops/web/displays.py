"""How the demo page shows each input and output."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph.declarations import Declared
from wgpuops.ops.view import View
from wgpuops.sizes import Size
from wgpuops.web.files import Json
from wgpuops.web.plan_files import ports, range_of
from wgpuops.web.recording import Arrays, Recording

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# With a shorter side than this, an array is not taken for a picture unless `show` says so.
_SMALLEST_SIDE = 16


@dataclass(frozen=True)
class Image:
    """A picture, [H, W], [C, H, W] or [H, W, C] after any axes of size one, with 1, 3 (RGB) or 4 (RGBA) channels.

    Its values are `(pixel - mean) / std` for pixels from 0 to 1: by default the pixels themselves, or 0 to 255 if the
    dtype is an integer. A visitor's photo is cut to fit, and then to its central `crop`.
    """

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] | None = None
    crop: float = 1.0


@dataclass(frozen=True)
class Scores:
    """The five highest of a row of class scores, as bars.

    By default they go through a softmax unless the example's are all from 0 to 1.
    """

    labels: Sequence[str] | None = None
    softmax: bool | None = None


@dataclass(frozen=True)
class Slider:
    """A control for an input of one element."""

    low: float
    high: float


@dataclass(frozen=True)
class Numbers:
    """A plot and the first values."""


Display: TypeAlias = Image | Scores | Slider | Numbers
# By the name of an input or an output, or by an input's position.
Show: TypeAlias = Mapping[Any, Display]


def displays(
    recording: Recording, expected: Arrays | None, show: Show, labels: Sequence[str] | None
) -> tuple[list[Json], list[Json]]:
    """The inputs and the outputs, each with its display. What `show` leaves open is guessed from the example."""
    graph, names = recording.graph, [*recording.input_names, *recording.output_names]
    by_position = dict(enumerate(recording.input_names))
    # An input and an output may share a name. A position is the input's alone, and so is a slider.
    for_outputs = {
        key: each for key, each in show.items() if not (key in recording.input_names and type(each) is Slider)
    }
    show = {by_position.get(key, key): display for key, display in show.items()}
    if unknown := [name for name in show if name not in names]:
        raise ValueError(f"export: show names {unknown[0]!r}, but the inputs and outputs are {', '.join(names)}")
    inputs, outputs = ports(recording.input_names, graph.inputs), ports(recording.output_names, graph.outputs)
    photo = None
    for position, (port, view, values) in enumerate(zip(inputs, graph.inputs, recording.inputs, strict=True)):
        chosen = show.get(port["name"])
        is_for_output = isinstance(chosen, Scores) and port["name"] in recording.output_names
        display = chosen if chosen and not is_for_output else _guess_input(view, values)
        port["display"] = describe(display, port["name"], view, is_input=True)
        if isinstance(display, Image):
            photo = photo or port["display"]
            port["display"]["guessed"] = display is not chosen and view.dtype.kind == "f"
            port["display"] |= _photo_ranges(recording.declared, position, view, port["display"]["axes"])

    if labels is not None:
        scored = [port["name"] for port in outputs if _row_length(port["shape"]) == len(labels)]
        if not scored:
            shapes = ", ".join(f"{port['name']} {list(port['shape'])}" for port in outputs)
            raise ValueError(f"export: there are {len(labels)} labels, but no output is a row of that many: {shapes}")
        for_outputs = {**dict.fromkeys(scored, Scores(labels)), **for_outputs}
    for index, (port, view) in enumerate(zip(outputs, graph.outputs, strict=True)):
        display = for_outputs.get(port["name"]) or _guess_output(view, expected[index] if expected else None, photo)
        port["display"] = describe(display, port["name"], view, is_input=False)
        if isinstance(display, Scores) and display.softmax is None and expected:
            low, high = _extremes(expected[index])
            port["display"]["softmax"] = low < 0 or high > 1
    return inputs, outputs


def _photo_ranges(declared: Declared, position: int, view: View, axes: Sequence[int]) -> Json:
    """The heights and widths that a photo may have. A size that another axis shares stays as in the example."""
    uses = list(declared.axes.values())
    indices = [declared.axes.get((position, axis)) for axis in axes]
    free = [None if index is None or uses.count(index) > 1 else declared.sizes[index] for index in indices]
    sizes = [size or Size(view.shape[axis], view.shape[axis]) for size, axis in zip(free, axes, strict=True)]
    return {"ranges": list(map(range_of, sizes))}


def image_layout(shape: Sequence[int]) -> Json | None:
    sizes = list(shape)
    while len(sizes) > 2 and sizes[0] == 1:
        del sizes[0]
    last = len(shape) - 1
    planar, interleaved = {"planar": True, "axes": [last - 1, last]}, {"planar": False, "axes": [last - 2, last - 1]}
    match sizes:
        case _ if 0 in sizes:
            return None
        case [height, width]:
            return {"width": width, "height": height, "channels": 1} | planar
        case [3 | 4 as channels, height, width] if width > 4 or height <= 4:
            return {"width": width, "height": height, "channels": channels} | planar
        case [height, width, 1 | 3 | 4 as channels]:
            return {"width": width, "height": height, "channels": channels} | interleaved
    return None


def _row_length(shape: Sequence[int]) -> int | None:
    size = math.prod(shape)
    return size if size in shape else None


def _likely_layout(view: View) -> Json | None:
    layout = image_layout(view.shape)
    if layout is None or min(layout["width"], layout["height"]) < _SMALLEST_SIDE:
        return None
    # Floats with two axes are more often a matrix.
    return layout if view.dtype == np.uint8 or (view.dtype.kind == "f" and view.ndim > 2) else None


def _extremes(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)


def _guess_input(view: View, values: NDArray[Any]) -> Display:
    if (layout := _likely_layout(view)) is None:
        return Numbers()
    low, high = _extremes(values)
    if view.dtype == np.uint8 or (low >= 0 and high <= 1):
        return Image()
    if layout["channels"] != 3:
        return Numbers()
    if low >= 0:
        return Image(std=1 / 255)
    return Image(0.5, 0.5) if low >= -1 and high <= 1 else Image(IMAGENET_MEAN, IMAGENET_STD)


def _guess_output(view: View, values: NDArray[Any] | None, photo: Json | None) -> Display:
    if (layout := _likely_layout(view)) is None:
        is_row = view.ndim == 2 and view.shape[0] == 1 and view.size > 1 and view.dtype.kind == "f"
        return Scores() if photo and is_row else Numbers()
    if view.dtype == np.uint8:
        return Image()
    if not photo and layout["channels"] != 3:
        return Numbers()
    low, high = (0.0, 1.0) if values is None else _extremes(values)
    # A filter such as sharpening overshoots its input's range.
    if low >= -0.5 and high <= 1.5:
        return Image()
    if photo and photo["channels"] == layout["channels"]:
        ends = np.outer([low, high], photo["std"]) + photo["mean"]
        if ends.min() >= -0.5 and ends.max() <= 1.5:
            return Image(photo["mean"], photo["std"])
    span = high - low or 1.0
    return Image(-low / span, 1 / span)


def describe(display: Display, name: str, view: View, *, is_input: bool) -> Json:
    refusal = f"export: {name} is {view.dtype}{list(view.shape)}, and cannot be shown as {type(display).__name__}:"
    match display:
        case Numbers():
            return {"kind": "numbers"}
        case Image():
            return _describe_image(display, view, refusal)
        case Scores(labels, softmax):
            length = _row_length(view.shape)
            if is_input or not length:
                raise ValueError(f"{refusal} that takes an output of one row")
            if labels is not None and (isinstance(labels, str | Mapping) or len(labels) != length):
                raise ValueError(f"{refusal} labels must be a list of {length} names")
            return {"kind": "scores", "labels": None if labels is None else list(map(str, labels)), "softmax": softmax}
        case Slider(low, high):
            if not is_input or view.size != 1 or not -math.inf < low < high < math.inf:
                raise ValueError(f"{refusal} that takes an input of one element, and low < high")
            low, high = _ends_within(view.dtype, low, high)
            if low > high:
                raise ValueError(f"{refusal} it holds no value from {display.low} to {display.high}")
            return {"kind": "slider", "low": float(low), "high": float(high)}
    raise TypeError(f"export: show takes Image, Scores, Slider and Numbers from wgpuops.web; {name} has {display!r}")


def _ends_within(dtype: np.dtype[Any], low: float, high: float) -> tuple[float, float]:
    """So that the dtype holds each value that a slider stops at."""
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return max(low, -largest), min(high, largest)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return max(math.ceil(low), least), min(math.floor(high), most)


def _describe_image(image: Image, view: View, refusal: str) -> Json:
    if (layout := image_layout(view.shape)) is None:
        raise ValueError(f"{refusal} that takes [H, W], [C, H, W] or [H, W, C], with 1, 3 or 4 channels")
    default_std = 1 / 255 if view.dtype.kind in "iu" else 1.0
    mean, std = (
        np.asarray(each, float).ravel() for each in (image.mean, default_std if image.std is None else image.std)
    )
    channels = layout["channels"]
    if not {mean.size, std.size} <= {1, channels} or not np.isfinite([*mean, *std]).all() or not std.all():
        raise ValueError(f"{refusal} mean and std must be 1 or {channels} finite numbers, and std not zero")
    if not 0 < image.crop <= 1:
        raise ValueError(f"{refusal} crop must be above 0 and at most 1, not {image.crop}")
    scaling = {"mean": np.resize(mean, channels).tolist(), "std": np.resize(std, channels).tolist()}
    return {"kind": "image", **layout, **scaling, "crop": float(image.crop)}
