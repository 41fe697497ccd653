"""All that tells one source language from another, as data. No other code asks which language it is reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wgpuops.translator import types
from wgpuops.translator.sources import Language
from wgpuops.translator.types import BOOL, DOUBLE, F16, F32, I8, I16, I32, I64, SIZE, U8, U16, U32, U64, Type


def _same(words: str) -> dict[str, str]:
    return {word: word for word in words.split()}


_C_QUALIFIERS = _same(
    "const volatile static inline __inline __inline__ extern restrict __restrict __restrict__ __extension__"
)
_OPENCL_QUALIFIERS = {"global": "device", "local": "workgroup", "private": "thread"} | _same(
    "constant kernel generic read_only write_only read_write"
)
# Each spelling's meaning, in one vocabulary.
_QUALIFIERS: dict[Language, dict[str, str]] = {
    "opencl": _C_QUALIFIERS
    | _OPENCL_QUALIFIERS
    | {f"__{word}": meaning for word, meaning in _OPENCL_QUALIFIERS.items()}
    | _same("register typedef"),
    "metal": _C_QUALIFIERS
    | {"threadgroup": "workgroup"}
    | _same("device constant thread kernel vertex fragment constexpr explicit typedef typename friend mutable"),
    "glsl": {"shared": "workgroup"}
    | _same("const in out inout uniform buffer readonly writeonly coherent volatile restrict")
    | _same("highp mediump lowp precise invariant devicecoherent workgroupcoherent nonprivate"),
}
ADDRESS_SPACES = ("device", "constant", "workgroup", "thread")
INTEGER_WORDS = ("signed", "unsigned", "char", "short", "int", "long")


def address_space(qualifiers: set[str]) -> str:
    return next((space for space in ADDRESS_SPACES if space in qualifiers), "thread")


_C_SCALARS = {"bool": BOOL, "char": I8, "uchar": U8, "short": I16, "ushort": U16, "int": I32, "uint": U32}
_C_SCALARS |= {"long": I64, "ulong": U64, "half": F16, "float": F32, "double": DOUBLE}
_SIZED = {f"{'u' * (s.kind == 'uint')}int{s.bits}_t": s for s in (I8, U8, I16, U16, I32, U32, I64, U64)}
_C_TYPES: dict[str, Type] = {
    "void": types.VOID,
    **_C_SCALARS,
    **{f"{name}{n}": types.Vector(scalar, n) for name, scalar in _C_SCALARS.items() for n in (2, 3, 4, 8, 16)},
    **{"size_t": SIZE, "uintptr_t": U64, "ptrdiff_t": I32},
    **{"atomic_int": I32, "atomic_uint": U32, "atomic_float": F32},
}
_WIDTHS = (2, 3, 4)
_GLSL_VECTORS = {"": F32, "i": I32, "u": U32, "b": BOOL, "d": DOUBLE, "f16": F16, "f32": F32, "f64": DOUBLE}
_GLSL_VECTORS |= {f"{s.kind[0]}{s.bits}": s for s in _SIZED.values()}
_GLSL_MATRICES = {"": F32, "f16": F16, "f32": F32, "d": DOUBLE}

_TYPES: dict[Language, dict[str, Type]] = {
    "opencl": {
        **_C_TYPES,
        **{f"image{n}d_t": types.Image(n) for n in (1, 2, 3)},
        **{"image1d_buffer_t": types.Image(1), "sampler_t": U32, "event_t": U32, "cl_mem_fence_flags": U32},
    },
    "metal": {
        **_C_TYPES,
        **_SIZED,
        **{f"packed_{name}{n}": types.Vector(s, n, packed=True) for name, s in _C_SCALARS.items() for n in _WIDTHS},
        **{f"{s.name}{c}x{r}": types.Matrix(s, c, r) for s in (F16, F32) for c in _WIDTHS for r in _WIDTHS},
        "sampler": types.SAMPLER,
    },
    "glsl": {
        **{"void": types.VOID, "bool": BOOL, "int": I32, "uint": U32, "float": F32, "double": DOUBLE},
        **{"float16_t": F16, "float32_t": F32, "float64_t": DOUBLE},
        **_SIZED,
        **{f"{prefix}vec{n}": types.Vector(s, n) for prefix, s in _GLSL_VECTORS.items() for n in _WIDTHS},
        **{f"{prefix}mat{n}": types.Matrix(s, n, n) for prefix, s in _GLSL_MATRICES.items() for n in _WIDTHS},
        **{
            f"{p}mat{c}x{r}": types.Matrix(s, c, r) for p, s in _GLSL_MATRICES.items() for c in _WIDTHS for r in _WIDTHS
        },
        **{
            f"{prefix}{word}{n}D": types.Image(n, scalar)
            for prefix, scalar in (("", F32), ("i", I32), ("u", U32))
            for word in ("image", "sampler")
            for n in (1, 2, 3)
        },
    },
}
# `__like<S, V>` is V with its lanes changed to S, and `__scalar<V>` is one lane; the standard library uses them.
METAL_TYPE_TEMPLATES = ("vec", "packed_vec", "matrix", "array", "atomic", "__like", "__scalar")
METAL_TEXTURES = {"texture1d": 1, "texture2d": 2, "texture3d": 3, "texture2d_array": 3}

GLSL_TYPE_TEMPLATES = ("coopmat", "fcoopmatNV", "icoopmatNV", "ucoopmatNV")
# Types that are known, and known to be out of reach.
REFUSED_TYPES: dict[str, str] = {
    **dict.fromkeys(GLSL_TYPE_TEMPLATES, "WGSL has no cooperative matrices"),
    **dict.fromkeys(("bfloat", "bfloat2", "bfloat4", "bfloat4x4", "bfloat16_t"), "WGSL has no bfloat16 type"),
}

# Metal's own functions that programs add overloads to. Any other function of the user's hides the library's.
METAL_OVERLOADED = _same(
    "abs all any ceil clamp cos cross distance dot exp exp2 floor fma fmax fmin fmod length log log2 max min mix "
    "normalize pow round rsqrt saturate select sign sin sqrt tan tanh transpose trunc"
)


@dataclass(frozen=True, eq=False)
class Dialect:
    name: Language
    # Each spelling's meaning, in one vocabulary.
    qualifiers: Mapping[str, str]
    types: Mapping[str, Type]
    type_templates: tuple[str, ...] = ()
    function_templates: tuple[str, ...] = ()
    # Its own files in `library`, and the namespaces that its standard functions are in.
    library: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    overloaded: Mapping[str, str] = field(default_factory=dict)

    # C's pointers, casts, `sizeof`, `unsigned long` and arrays that decay; and C++ on top of that.
    is_c: bool = True
    is_cpp: bool = False
    # How a kernel gets its arguments: as "parameters" in order, as parameters with "attributes", or as global "blocks".
    arguments: str = "parameters"
    # `(float2)(x, y)`, whose lanes must all be given; `.lo` and `.s0`; names such as `convert_int4_sat`.
    has_vector_literals: bool = False
    has_lane_groups: bool = False
    has_name_families: bool = False
    has_implicit_int: bool = False
    # A comparison gives an int, or for vectors a mask of all ones.
    truths_are_integers: bool = False
    # Scalars narrower than int compute as int.
    promotes: bool = True
    # Vectors convert implicitly as their lanes do, and a scalar can be swizzled.
    converts_vectors: bool = False
    evaluates_in_order: bool = False
    # `%` takes the divisor's sign, and `==` gives one truth for a whole vector, array or struct.
    has_floored_remainder: bool = False
    compares_wholes: bool = False
    # Each thread has its own copy of a global variable.
    has_private_globals: bool = False


OPENCL = Dialect(
    "opencl",
    _QUALIFIERS["opencl"],
    _TYPES["opencl"],
    library=("opencl",),
    has_vector_literals=True,
    has_lane_groups=True,
    has_name_families=True,
    has_implicit_int=True,
    truths_are_integers=True,
)
METAL = Dialect(
    "metal",
    _QUALIFIERS["metal"],
    _TYPES["metal"],
    type_templates=(*METAL_TYPE_TEMPLATES, *METAL_TEXTURES),
    function_templates=("as_type", "__lanes", "__is_float", "__texels"),
    library=("metal", "simdgroup_matrices"),
    namespaces=("metal", "fast", "precise", "std", "simd"),
    overloaded=METAL_OVERLOADED,
    is_cpp=True,
    arguments="attributes",
)
GLSL = Dialect(
    "glsl",
    _QUALIFIERS["glsl"],
    _TYPES["glsl"],
    type_templates=GLSL_TYPE_TEMPLATES,
    library=("glsl",),
    is_c=False,
    arguments="blocks",
    promotes=False,
    converts_vectors=True,
    evaluates_in_order=True,
    has_floored_remainder=True,
    compares_wholes=True,
    has_private_globals=True,
)
DIALECTS = {each.name: each for each in (OPENCL, METAL, GLSL)}
# The standard functions of every language are written in this one.
LIBRARY = METAL
