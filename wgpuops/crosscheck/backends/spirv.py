"""Reads a SPIR-V module's interface: its bindings, push constants, specialisation constants and workgroup size."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wgpuops.crosscheck.backends.arguments import Layout, Scalar

# Numbers from the SPIR-V specification: opcodes, decorations, storage classes.
_NAME, _MEMBER_NAME, _EXECUTION_MODE, _BOOL, _INT, _FLOAT, _VECTOR, _MATRIX = 5, 6, 16, 20, 21, 22, 23, 24
_ARRAY, _RUNTIME_ARRAY, _STRUCT, _POINTER, _CONSTANT = 28, 29, 30, 32, 43
_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _SPEC_COMPOSITE, _VARIABLE, _ARRAY_LENGTH = 48, 49, 50, 51, 59, 68
_DECORATE, _MEMBER_DECORATE = 71, 72
_SPEC_ID, _ROW_MAJOR, _ARRAY_STRIDE, _MATRIX_STRIDE, _BUILTIN, _BINDING, _SET, _OFFSET = 1, 4, 6, 7, 11, 33, 34, 35
_UNIFORM, _PUSH_CONSTANT, _STORAGE_BUFFER = 2, 9, 12
_CAPABILITY, _SUBGROUP_CAPABILITY = 17, 61
HEADER_WORDS = 5
_LOCAL_SIZE_MODE, _WORKGROUP_SIZE_BUILTIN = 17, 25


class Binding(NamedTuple):
    set: int
    binding: int
    name: str
    is_uniform: bool
    layout: Layout


class Constant(NamedTuple):
    id: int
    name: str
    dtype: np.dtype[Any]


class Interface:
    def __init__(self, code: bytes) -> None:
        self._names: dict[int | tuple[int, int], str] = {}
        self._decorations: dict[int | tuple[int, int], dict[int, int]] = defaultdict(dict)
        self._types: dict[int, tuple[int, ...]] = {}
        self._values: dict[int, int] = {}
        self.bindings: list[Binding] = []
        self.push_constants: dict[str, Layout] = {}
        self.constants: list[Constant] = []
        self.workgroup = [1, 1, 1]
        # For each axis, the specialisation constant that sets it.
        self.workgroup_ids: list[int | None] = [None] * 3
        self.reads_array_lengths = False
        self.uses_subgroups = False
        for opcode, operands in instructions(code):
            self._read(opcode, operands)
        self.bindings.sort(key=lambda binding: binding[:2])

    def _read(self, opcode: int, operands: tuple[int, ...]) -> None:
        if opcode == _NAME:
            self._names[operands[0]] = _string(operands[1:])
        elif opcode == _MEMBER_NAME:
            self._names[operands[0], operands[1]] = _string(operands[2:])
        elif opcode == _DECORATE:
            self._decorations[operands[0]][operands[1]] = operands[-1]
        elif opcode == _MEMBER_DECORATE:
            self._decorations[operands[0], operands[1]][operands[2]] = operands[-1]
        elif opcode == _EXECUTION_MODE and operands[1] == _LOCAL_SIZE_MODE:
            self.workgroup = list(operands[2:])
        elif _BOOL <= opcode <= _POINTER:
            self._types[operands[0]] = (opcode, *operands[1:])
        elif opcode in (_CONSTANT, _SPEC_CONSTANT, _SPEC_TRUE, _SPEC_FALSE):
            type_id, result, *value = operands
            self._values[result] = value[0] if value else 0
            if (number := self._decorations[result].get(_SPEC_ID)) is not None:
                self.constants.append(Constant(number, self._names.get(result, ""), self._dtype(type_id)))
        elif opcode == _SPEC_COMPOSITE and self._decorations[operands[1]].get(_BUILTIN) == _WORKGROUP_SIZE_BUILTIN:
            self.workgroup_ids = [self._decorations[part].get(_SPEC_ID) for part in operands[2:]]
        elif opcode == _VARIABLE:
            self._read_variable(*operands[:3])
        elif opcode == _CAPABILITY and operands[0] == _SUBGROUP_CAPABILITY:
            self.uses_subgroups = True
        elif opcode == _ARRAY_LENGTH:
            self.reads_array_lengths = True

    def _read_variable(self, pointer: int, variable: int, storage: int) -> None:
        block, decorations = self._types[pointer][2], self._decorations[variable]
        name = self._names.get(variable) or self._names.get(block, "")
        if storage == _PUSH_CONSTANT:
            self.push_constants = self._members(block, 0)
        elif _BINDING in decorations:
            if storage not in (_UNIFORM, _STORAGE_BUFFER) or self._types[block][0] != _STRUCT:
                raise ValueError(f"{name}: the GLSL backend binds only buffers, not images or arrays of blocks")
            found = Binding(
                decorations.get(_SET, 0), decorations[_BINDING], name, storage == _UNIFORM, self._members(block, 0)
            )
            # Blocks that share a binding view one buffer as several types.
            for index, other in enumerate(self.bindings):
                if other[:2] == found[:2]:
                    self.bindings[index] = other._replace(layout=[other.layout, found.layout])
                    return
            self.bindings.append(found)

    def _members(self, type_id: int, offset: int) -> dict[str, Layout]:
        members = {}
        for index, member in enumerate(self._types[type_id][1:]):
            decorations = self._decorations[type_id, index]
            members[self._names[type_id, index]] = self._layout(member, offset + decorations[_OFFSET], decorations)
        return members

    def _layout(self, type_id: int, offset: int, member: dict[int, int]) -> Layout:
        opcode, *operands = self._types[type_id]
        if opcode == _STRUCT:
            return self._members(type_id, offset)
        if opcode in (_ARRAY, _RUNTIME_ARRAY):
            count = self._values.get(operands[1], 1) if opcode == _ARRAY else 1
            stride = self._decorations[type_id][_ARRAY_STRIDE]
            return [self._layout(operands[0], offset + index * stride, member) for index in range(count)]
        if opcode == _MATRIX:
            _, element, rows = self._types[operands[0]]
            dtype = self._dtype(element)
            down, across = (dtype.itemsize, member[_MATRIX_STRIDE])[:: -1 if _ROW_MAJOR in member else 1]
            return [Scalar(offset + c * across + r * down, dtype) for c in range(operands[1]) for r in range(rows)]
        if opcode == _VECTOR:
            dtype = self._dtype(operands[0])
            return [Scalar(offset + lane * dtype.itemsize, dtype) for lane in range(operands[1])]
        return Scalar(offset, self._dtype(type_id))

    def _dtype(self, type_id: int) -> np.dtype[Any]:
        opcode, *operands = self._types[type_id]
        if opcode == _BOOL:
            return np.dtype(np.uint32)
        if opcode not in (_INT, _FLOAT):
            raise ValueError("the GLSL backend cannot pass buffer references")
        return np.dtype(f"{'f' if opcode == _FLOAT else 'ui'[operands[1]]}{operands[0] // 8}")


def instructions(code: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each opcode with its operands."""
    words, start = struct.unpack(f"<{len(code) // 4}I", code), HEADER_WORDS
    while start < len(words):
        count, opcode = divmod(words[start], 1 << 16)
        yield opcode, words[start + 1 : start + count]
        start += count


def _string(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode()
