"""Changes to a SPIR-V module that alter only what GLSL leaves undefined."""

import struct
from collections.abc import Iterable, Sequence

from wgpuops.crosscheck.backends.spirv import HEADER_WORDS, instructions

# Numbers from the SPIR-V specification: opcodes, storage classes, and an instruction of GLSL.std.450.
_IMPORT, _EXTENDED, _FLOAT, _VECTOR, _POINTER, _CONSTANT_NULL, _VARIABLE, _FLOAT_TO_UNSIGNED = (
    11,
    12,
    22,
    23,
    32,
    46,
    59,
    109,
)
_WORKGROUP, _PRIVATE, _FUNCTION = 4, 6, 7
_ABSOLUTE = 4
# The header's word that holds the first unused id.
_BOUND = 3

Instruction = tuple[int, Sequence[int]]


def with_zeroed_variables(code: bytes) -> bytes:
    """Each variable that has no first value gets zero."""

    def is_unset(opcode: int, operands: Sequence[int]) -> bool:
        return opcode == _VARIABLE and len(operands) == 3 and operands[2] in (_WORKGROUP, _PRIVATE, _FUNCTION)

    pointers = {operands[0] for opcode, operands in instructions(code) if is_unset(opcode, operands)}
    zeros = {pointer: number for number, pointer in enumerate(pointers, _header(code)[_BOUND])}
    changed: list[Instruction] = []
    for opcode, operands in instructions(code):
        changed.append((opcode, (*operands, zeros[operands[0]]) if is_unset(opcode, operands) else operands))
        if opcode == _POINTER and operands[0] in zeros:
            changed.append((_CONSTANT_NULL, (operands[2], zeros[operands[0]])))
    return _assemble(code, changed, len(zeros))


def with_magnitudes_converted(code: bytes) -> bytes:
    """Each float loses its sign before it becomes an unsigned integer."""
    first = unused = _header(code)[_BOUND]
    library, float_types = 0, set()
    type_of: dict[int, int] = {}
    changed: list[Instruction] = []
    for opcode, operands in instructions(code):
        if opcode == _IMPORT:
            library = operands[0] if operands[1] == int.from_bytes(b"GLSL", "little") else library
        elif opcode == _FLOAT or (opcode == _VECTOR and operands[1] in float_types):
            float_types.add(operands[0])
        elif opcode == _FLOAT_TO_UNSIGNED and operands[2] in type_of:
            changed.append((_EXTENDED, (type_of[operands[2]], unused, library, _ABSOLUTE, operands[2])))
            operands, unused = (*operands[:2], unused), unused + 1
        elif len(operands) > 1 and operands[0] in float_types:
            type_of[operands[1]] = operands[0]
        changed.append((opcode, operands))
    return _assemble(code, changed, unused - first)


def _header(code: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{HEADER_WORDS}I", code))


def _assemble(code: bytes, changed: Iterable[Instruction], new_ids: int) -> bytes:
    words = _header(code)
    words[_BOUND] += new_ids
    for opcode, operands in changed:
        words += [(1 + len(operands)) << 16 | opcode, *operands]
    return struct.pack(f"<{len(words)}I", *words)
