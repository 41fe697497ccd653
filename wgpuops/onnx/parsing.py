"""Parses a model's file a piece at a time, so that its weights are never all in memory.

Large tensors go to a temporary file that is mapped. Mapping the model's own would break once that was saved again.
"""

import mmap
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from wgpuops.onnx.dtypes import SUPPORTED
from wgpuops.onnx.operators.registry import HostArray
from wgpuops.ops.dtypes import DType

LARGE_BYTES = 256 << 10
_PIECE_BYTES = 4 << 20
# Each mapping holds a file descriptor, so many tensors share one.
_SEGMENT_BYTES = 256 << 20
_MAX_DEPTH = 64
_TYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in SUPPORTED}
# Protobuf's wire types, and the bytes of the fixed ones.
_VARINT, _SIZED, _FIXED = 0, 2, {1: 8, 5: 4}


class Weights:
    """The large tensors of one model. Each that was set aside has its key here for a doc string, and no data."""

    def __init__(self) -> None:
        self._set_aside: dict[str, HostArray] = {}
        self._file: Any = None
        self._mapping: Any = b""

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def array_of(self, tensor: onnx.TensorProto, folder: Path | None) -> HostArray:
        if tensor.doc_string in self._set_aside:
            return self._set_aside[tensor.doc_string]
        if not onnx.external_data_helper.uses_external_data(tensor):
            return numpy_helper.to_array(tensor)
        # onnx leaves what it reads in the tensor. It refuses data that lies outside the folder, or behind a link.
        data = numpy_helper.to_array(onnx.TensorProto.FromString(tensor.SerializeToString()), str(folder))
        if data.nbytes < LARGE_BYTES or data.dtype not in SUPPORTED:
            return data
        return self._stored(lambda: [data.data], data.nbytes).view(data.dtype).reshape(data.shape)

    def set_aside(self, tensor: onnx.TensorProto, pieces: Callable[[], Iterable[bytes]], nbytes: int) -> None:
        dtype = _TYPES.get(tensor.data_type)
        if dtype is None:
            tensor.raw_data = b"".join(pieces())
            return
        tensor.doc_string = uuid.uuid4().hex
        try:
            self._set_aside[tensor.doc_string] = self._stored(pieces, nbytes).view(dtype).reshape(tensor.dims)
        except ValueError as error:
            raise ValueError(f"tensor {tensor.name!r} cannot be read: {error}") from error

    def _stored(self, pieces: Callable[[], Iterable[Any]], nbytes: int) -> HostArray:
        try:
            if self._file is None or self._file.tell() + nbytes > len(self._mapping):
                self.close()
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                self._file.truncate(max(nbytes, _SEGMENT_BYTES))
                self._mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            start = self._file.tell()
            self._file.writelines(pieces())
            self._file.seek(start + nbytes + -nbytes % 64)
            self._file.flush()
        except OSError:  # The temporary folder is full or read-only.
            self._file = None
            return np.frombuffer(b"".join(pieces()), np.uint8)
        return np.ndarray(nbytes, np.uint8, self._mapping, start)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise DecodeError


def _pieces(file: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    file.seek(start)
    return (file.read(min(_PIECE_BYTES, stop - at)) for at in range(start, stop, _PIECE_BYTES))


def _merge(message: Any, file: BinaryIO, start: int, stop: int, weights: Weights, depth: int = 0) -> None:
    """Protobuf parses each run of small fields. Only large ones are taken apart here."""
    run, at, data = start, start, (0, 0)
    while at < stop and stop - start >= LARGE_BYTES and depth < _MAX_DEPTH:
        file.seek(at)
        number, wire_type = divmod(_varint(file), 8)
        size = _varint(file) * (wire_type == _SIZED) if wire_type in (_VARINT, _SIZED) else _FIXED.get(wire_type)
        if size is None or not number or (end := (first := file.tell()) + size) > stop:
            raise DecodeError
        field = message.DESCRIPTOR.fields_by_number.get(number) if size >= LARGE_BYTES else None
        if field is not None and (field.message_type or field.full_name == "onnx.TensorProto.raw_data"):
            message.MergeFromString(b"".join(_pieces(file, run, at)))
            if field.message_type:
                child = getattr(message, field.name)
                _merge(child.add() if hasattr(child, "add") else child, file, first, end, weights, depth + 1)
            else:
                data = first, end
            run = end
        at = end
    message.MergeFromString(b"".join(_pieces(file, run, stop)))
    if data[1]:
        weights.set_aside(message, lambda: _pieces(file, *data), data[1] - data[0])


def parse(path: Path, weights: Weights) -> onnx.ModelProto:
    model, size = onnx.ModelProto(), path.stat().st_size
    try:
        with path.open("rb") as file:
            if file.seekable():
                _merge(model, file, 0, size, weights)
            else:
                model.MergeFromString(file.read())
    except DecodeError as error:
        raise ValueError(
            f"its {size:,} bytes are not an ONNX model; it may be cut short, a Git LFS pointer or another format"
        ) from error
    return model
