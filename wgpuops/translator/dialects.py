"""All that tells one source language from another, as data. No other code asks which language it is reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wgpuops.translator import specifications, types
from wgpuops.translator.sources import Language
from wgpuops.translator.types import (
    BF16,
    BOOL,
    DOUBLE,
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Qualifiers,
    Type,
)


def words(text: str) -> list[str]:
    return text.split()


def _same(text: str) -> dict[str, str]:
    return {word: word for word in words(text)}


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
    | _same(
        "device constant thread kernel vertex fragment constexpr explicit typedef typename friend mutable coherent"
    ),
    "cuda": _C_QUALIFIERS
    | _same("constexpr explicit typedef typename friend mutable register __forceinline__ __noinline__")
    | {"__global__": "kernel", "__device__": "on_device", "__managed__": "on_device", "__host__": "on_host"}
    | {"__shared__": "shared", "__constant__": "host_constant"},
    "glsl": {"shared": "workgroup"}
    | _same("const in out inout uniform buffer readonly writeonly coherent volatile restrict")
    | _same("highp mediump lowp precise invariant devicecoherent workgroupcoherent nonprivate"),
}
ADDRESS_SPACES = ("device", "constant", "workgroup", "thread")
INTEGER_WORDS = ("signed", "unsigned", "char", "short", "int", "long")


def type_qualifiers(words: set[str]) -> Qualifiers:
    space = next((each for each in ADDRESS_SPACES if each in words), "")
    return Qualifiers("const" in words or space == "constant", "volatile" in words, space)


# C++'s words for operators.
OPERATOR_WORDS = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "xor": "^",
    "bitand": "&",
    "bitor": "|",
    "compl": "~",
    "not_eq": "!=",
}
# Qualcomm's names for the widths of a subgroup.
WAVE_SIZES = {"half": 64, "full": 128}
# Attributes that change no result: advice to the optimiser, and to whoever reads the warnings.
HINTS = frozenset(
    words(
        """always_inline noinline flatten dont_flatten branch loop unroll dont_unroll opencl_unroll_hint unused
        maybe_unused used nodiscard warn_unused_result fallthrough likely unlikely deprecated availability const
        pure nothrow convergent hot cold nonnull restrict noalias nodebug optnone visibility vec_type_hint
        work_group_size_hint overloadable max_total_threads_per_threadgroup qcom_max_concurrent_subgroups
        qcom_wave_pair_mode
        sub_group_uniform max_constant_size invariant noreturn"""
    )
)
_LAYOUT_ATTRIBUTES = "aligned packed ext_vector_type"
# Each names a function `attribute_<name>` of the library.
METAL_BUILTINS = words(
    """thread_position_in_grid thread_position_in_threadgroup threadgroup_position_in_grid threads_per_grid
    threads_per_threadgroup dispatch_threads_per_threadgroup threadgroups_per_grid thread_index_in_threadgroup
    thread_index_in_simdgroup simdgroup_index_in_threadgroup simdgroups_per_threadgroup threads_per_simdgroup
    dispatch_simdgroups_per_threadgroup thread_execution_width thread_index_in_quadgroup
    quadgroup_index_in_threadgroup quadgroups_per_threadgroup dispatch_quadgroups_per_threadgroup"""
)
# Each with its channels, and how it rounds them.
IMAGE_FORMATS = {
    f"{letters}{encoding}": (len(letters), "32" if encoding.startswith("32") else encoding)
    for letters in ("r", "rg", "rgba")
    for encoding in ("32f", "32i", "32ui", "16f", "8")
}


_C_SCALARS = {"bool": BOOL, "char": I8, "uchar": U8, "short": I16, "ushort": U16, "int": I32, "uint": U32}
_C_SCALARS |= {"long": I64, "ulong": U64, "half": F16, "float": F32, "double": DOUBLE}
_SIZED = {f"{'u' * (s.kind == 'uint')}int{s.bits}_t": s for s in (I8, U8, I16, U16, I32, U32, I64, U64)}
_C_TYPES: dict[str, Type] = {
    "void": types.VOID,
    **_C_SCALARS,
    **{f"{name}{n}": types.Vector(scalar, n) for name, scalar in _C_SCALARS.items() for n in (2, 3, 4, 8, 16)},
    **{"size_t": U64, "uintptr_t": U64, "ptrdiff_t": I64, "intptr_t": I64},
    **{"atomic_int": I32, "atomic_uint": U32, "atomic_float": F32},
}
_WIDTHS = (2, 3, 4)
_GLSL_VECTORS = {
    "": F32,
    "i": I32,
    "u": U32,
    "b": BOOL,
    "d": DOUBLE,
    "f16": F16,
    "f32": F32,
    "f64": DOUBLE,
    "bf16": BF16,
}
_GLSL_VECTORS |= {f"{s.kind[0]}{s.bits}": s for s in _SIZED.values()}
_GLSL_MATRICES = {"": F32, "f16": F16, "f32": F32, "d": DOUBLE}

_LONG_LONGS = {"long long": types.LONG_LONG, "unsigned long long": types.UNSIGNED_LONG_LONG}

_TYPES: dict[Language, dict[str, Type]] = {
    "cuda": {
        **{name: scalar for name, scalar in _C_SCALARS.items() if name != "uchar"},
        **{f"unsigned {scalar.name[1:]}": scalar for scalar in (U8, U16, U32, U64)},
        **{name: _C_TYPES[name] for name in words("void size_t uintptr_t ptrdiff_t intptr_t")},
        **_SIZED,
        **_LONG_LONGS,
        **dict.fromkeys(["signed char", "int8_t"], types.SIGNED_CHAR),
        **{"__half": F16, "__nv_half": F16, "nv_half": F16, "__nv_bfloat16": BF16, "nv_bfloat16": BF16},
        **dict.fromkeys(words("cudaTextureObject_t cudaSurfaceObject_t CUtexObject CUsurfObject"), types.TEXTURE),
        **{"double": types.STRAY_DOUBLE, "ssize_t": I64, "nullptr_t": types.NULLPTR, "auto": types.AUTO},
    },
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
        **{f"{prefix}bfloat{n}": types.Vector(BF16, n, bool(prefix)) for prefix in ("", "packed_") for n in _WIDTHS},
        **{"bfloat": BF16, "signed char": types.SIGNED_CHAR, "int8_t": types.SIGNED_CHAR, "nullptr_t": types.NULLPTR},
        **{"sampler": types.SAMPLER, "atomic_bool": BOOL, "atomic_ulong": U64, "auto": types.AUTO},
    },
    "glsl": {
        **{"void": types.VOID, "bool": BOOL, "int": I32, "uint": U32, "float": F32, "double": DOUBLE},
        **{"float16_t": F16, "float32_t": F32, "float64_t": DOUBLE, "bfloat16_t": BF16},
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
METAL_TEXTURES = {"texture1d": 1, "texture2d": 2, "texture3d": 3, "texture2d_array": 3}
_COOPERATIVE_MATRICES = ("coopmat", "fcoopmatNV", "icoopmatNV", "ucoopmatNV")
# See lower/traits.py.
TYPE_TRAITS = frozenset(
    f"__is_{name}"
    for name in words("""same convertible base_of integral floating_point signed enum class empty pointer array""")
)
# What the library asks of a type; see lower/intrinsics.py.
_TRAITS = "__lanes __is_float __texels __texture"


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
    # The file that has its compiler's macros.
    macros: str = "macros"
    # If set, a program sees only this namespace of the library, as if it were the global one.
    exports: str = ""
    # The attributes that mean something. Any other that is not among the HINTS is refused.
    attributes: frozenset[str] = frozenset()
    # The functions of its specification, which compete with a program's own of the same name, and the names
    # that it has but WGSL cannot serve, each with the reason.
    functions: frozenset[str] = frozenset()
    refused: Mapping[str, str] = field(default_factory=dict)
    # The width of a subgroup, unless the kernel asks for another.
    subgroup_size: int = 32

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
    # A pointer's type says which memory it points into.
    has_address_spaces: bool = True
    # Its files hold the host's code too, and include headers that only the host needs; see front/host.py.
    has_host_code: bool = False
    # A kernel may be given a null pointer, and a struct that holds pointers.
    takes_host_pointers: bool = False
    # A float too large for an integer becomes its largest, and a shift of 32 bits by 32 or more leaves none.
    saturates: bool = False
    # A float quotient or square root is the nearest to the true one.
    rounds_exactly: bool = False
    # Every barrier orders buffer memory, without being asked to.
    barriers_are_fences: bool = False
    # A subgroup's threads see each other's stores to volatile memory at once, and any thread may wait for another's.
    has_lockstep_volatiles: bool = False


OPENCL = Dialect(
    "opencl",
    _QUALIFIERS["opencl"],
    _TYPES["opencl"],
    library=("opencl",),
    attributes=frozenset(
        f"{_LAYOUT_ATTRIBUTES} reqd_work_group_size intel_reqd_sub_group_size qcom_reqd_sub_group_size".split()
    ),
    refused=specifications.OPENCL_REFUSED,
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
    type_templates=(
        *["vec", "packed_vec", "matrix", "array", "atomic", "__like", "__scalar", "__bare", "__unplaced"],
        *METAL_TEXTURES,
    ),
    function_templates=("as_type", *_TRAITS.split()),
    library=("metal", "type_traits", "simdgroup_matrices"),
    namespaces=("metal", "metal::fast", "metal::precise", "std", "simd"),
    attributes=frozenset(
        [
            *f"{_LAYOUT_ATTRIBUTES} kernel host_name buffer texture sampler threadgroup function_constant".split(),
            *METAL_BUILTINS,
        ]
    ),
    functions=specifications.METAL_FUNCTIONS,
    refused=specifications.METAL_REFUSED,
    is_cpp=True,
    arguments="attributes",
)
GLSL = Dialect(
    "glsl",
    _QUALIFIERS["glsl"],
    _TYPES["glsl"],
    type_templates=_COOPERATIVE_MATRICES,
    attributes=frozenset(
        [
            *words(
                """set binding push_constant constant_id std140 std430 scalar row_major column_major offset align"""
            ),
            *(f"local_size_{axis}{suffix}" for axis in "xyz" for suffix in ("", "_id")),
            *IMAGE_FORMATS,
            # GLSL has no way to ask for a width, so the cross-check adds this to try its driver's.
            "intel_reqd_sub_group_size",
        ]
    ),
    functions=specifications.GLSL_FUNCTIONS,
    refused=specifications.GLSL_REFUSED | dict.fromkeys(_COOPERATIVE_MATRICES, "WGSL has no cooperative matrices"),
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
CUDA = Dialect(
    "cuda",
    _QUALIFIERS["cuda"],
    _TYPES["cuda"],
    library=("cuda_types", "cuda_maths", "cuda_halves", "cuda_memory", "cuda_threads", "cuda_groups", "cuda_textures"),
    namespaces=("std",),
    macros="cuda_macros",
    exports="cuda_api",
    attributes=frozenset(["aligned", "packed"]),
    refused=specifications.CUDA_REFUSED,
    is_cpp=True,
    has_address_spaces=False,
    has_host_code=True,
    takes_host_pointers=True,
    saturates=True,
    rounds_exactly=True,
    barriers_are_fences=True,
    has_lockstep_volatiles=True,
)
DIALECTS = {each.name: each for each in (OPENCL, METAL, GLSL, CUDA)}
# The standard functions of every language are written in this one.
LIBRARY = replace(
    METAL,
    types={**METAL.types, **_LONG_LONGS, "__double": types.STRAY_DOUBLE},
    attributes=METAL.attributes | {"wgsl", "collective", "specialised", "variable", "vector", "refused"},
    has_lane_groups=True,
)
