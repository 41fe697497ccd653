"""Hands out WGSL identifiers that stay as close to the original's as WGSL allows."""

import re
from functools import lru_cache

from wgpuops.translator import helpers

_KEYWORDS = """
alias break case const const_assert continue continuing default diagnostic discard else enable false fn for if let loop
override requires return struct switch true var while NULL Self abstract active alignas alignof as asm asm_fragment
async attribute auto await become binding_array cast catch class co_await co_return co_yield coherent column_major
common compile compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete demote
demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough filter final finally friend
from fxgroup get goto groupshared highp impl implements import inline instanceof interface layout lowp macro
macro_rules match mediump meta mod module move mut mutable namespace new nil noexcept noinline nointerpolation
non_coherent noncoherent noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
precise precision premerge priv protected pub public readonly ref regardless register reinterpret_cast require resource
restrict self set shared sizeof smooth snorm static static_assert static_cast std subroutine super target template this
thread_local throw trait try type typedef typeid typename typeof union unless unorm unsafe unsized use using varying
virtual volatile wgsl where with writeonly yield
"""
# WGSL lets a program hide these, but the translation may need them.
_PREDECLARED = """
array atomic bool f16 f32 i32 u32 ptr function private workgroup uniform storage read read_write bitcast all any select
arrayLength abs acos acosh asin asinh atan atanh atan2 ceil clamp cos cosh countLeadingZeros countOneBits
countTrailingZeros cross degrees determinant distance dot exp exp2 extractBits faceForward firstLeadingBit
firstTrailingBit floor fma fract frexp insertBits inverseSqrt ldexp length log log2 max min mix modf normalize pow
radians reflect refract reverseBits round saturate sign sin sinh smoothstep sqrt step tan tanh transpose trunc
storageBarrier workgroupBarrier workgroupUniformLoad
"""
KEYWORDS = frozenset(_KEYWORDS.split())
RESERVED = KEYWORDS | frozenset(_PREDECLARED.split()) | frozenset(helpers.names())
_PREDECLARED_FAMILIES = re.compile(
    r"vec[234][fiuh]?|mat[234]x[234][fh]?|atomic[A-Z][A-Za-z]+|(un)?pack[24]x\w+[mt]|subgroup[A-Z][A-Za-z]+"
)


@lru_cache(maxsize=4096)
def _identifier(wanted: str) -> str:
    stem = re.sub(r"\W", "_", wanted, flags=re.ASCII)
    stem = stem.lstrip("_") if stem.startswith("__") or stem == "_" else stem
    return stem if stem and not stem[0].isdigit() else f"v{stem}"


class Namer:
    def __init__(self, reserved: frozenset[str] = RESERVED) -> None:
        self.taken: set[str] = set()
        self._reserved = reserved

    def claim(self, wanted: str) -> str:
        stem = _identifier(wanted)
        name = f"{stem}_" if stem in self._reserved or _PREDECLARED_FAMILIES.fullmatch(stem) else stem
        number = 1
        while name in self.taken:
            number = number + 1 if number < 50 else max(number + 1, len(self.taken))
            name = f"{stem}_{number}"
        self.taken.add(name)
        return name
