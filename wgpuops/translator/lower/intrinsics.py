"""What the standard library cannot say in source: WGSL's built-ins, thread ids, atomics and OpenCL's name families."""

import re
from functools import reduce

from wgpuops.translator import ir, layout, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import arithmetic, constants, doubles, memory, pointers, regions, resolve, vectors, words
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Entity, Match, NotYetKnown
from wgpuops.translator.lower.values import NOTHING, Address, Raw, Texture, Value
from wgpuops.translator.types import BOOL, F16, F32, I32, U32, Array, Matrix, Pointer, Scalar, Type, Vector, Written

_CONVERSION = re.compile(r"convert_([a-z]+\d*)(_sat)?(?:_(rt[ezpn]))?")
_TRANSFER = re.compile(r"v(load|store)(a?)(_half)?(2|3|4|8|16|)(?:_(rt[ezpn]))?")
_BLOCK_TRANSFER = re.compile(r"intel_sub_group_block_(read|write)(?:_u[cis])?(2|4|8|16|)")
_ROUNDINGS = {"rte": "rint", "rtp": "ceil", "rtn": "floor"}
# Toward zero, up and down, as the library numbers them.
_DIRECTIONS = {"rtz": 1, "rtp": 2, "rtn": 3}
_THREAD_IDS = ("global_id", "local_id", "group_id", "local_index")


def native(cx: Context, match: Match, arguments: list[ir.Expression]) -> ir.Expression:
    """A library function with no body is WGSL's own."""
    result = types.split(match.result)[0]
    renamed = match.declaration.attributes.get("wgsl")
    name = renamed[0].value if renamed and isinstance(renamed[0], syntax.Text) else match.declaration.name
    if name.startswith("subgroup"):
        cx.frame.function.pure = False
        return vectors.snapshot(cx, ir.Call(result, tuple(arguments), name), "shared_value")
    numbers = [number for each in arguments if (number := constants.known(each)) is not None]
    are_known = len(numbers) == len(arguments)
    if isinstance(result, Scalar) and are_known and (folded := constants.fold_call(name, result, numbers)):
        return folded
    if name in ("any", "all") and vectors.is_wide(arguments[0].type):
        join = "|" if name == "any" else "&"
        arguments = [reduce(lambda x, y: arithmetic.binary(cx, join, x, y), vectors.parts(cx, arguments[0]))]

    def apply(type_: Type, *operands: ir.Expression) -> ir.Expression:
        if types.scalar_of(type_) is BOOL and name in ("min", "max", "clamp"):
            lower = ir.Operator(type_, operands[:2], "&" if name == "min" else "|")
            return ir.Operator(type_, (lower, operands[2]), "&") if name == "clamp" else lower
        if types.is_long(operands[0].type) and name not in ("min", "max"):
            return cx.call(f"{name}_of_long", *operands)
        if all(map(constants.is_static, operands)) and name not in ("min", "max"):
            operands = (vectors.pin(cx, operands[0]), *operands[1:])
        if name == "clamp" and all(map(constants.is_static, operands[1:])):
            low, high = (constants.known_lanes(each) for each in operands[1:])
            if not (low and high and max(low) <= min(high)):  # WGSL refuses constant bounds that cross
                return ir.Call(type_, (ir.Call(type_, operands[:2], "max"), operands[2]), "min")
        return ir.Call(type_, operands, name)

    if isinstance(result, Matrix):
        return apply(result, *arguments)
    return vectors.piecewise(cx, result, apply, *arguments)


def run_time_length(cx: Context, array: Value) -> ir.Expression:
    """A binding is padded, so WGSL's own arrayLength may be too large. The caller says how many bytes it gave."""
    start = constants.known(array.offset) if isinstance(array, Raw) else None
    if not isinstance(array, Raw) or not isinstance(array.type, Array) or start is None:
        raise cx.fail("this buffer shares its binding with others, so its length is not known; pass it")
    region = array.region
    size: ir.Expression = arithmetic.convert(cx, cx.parameter(f"{region.variable.name}_bytes", U32, region), I32)
    cx.sized.add(region)
    if start:
        size = arithmetic.binary(cx, "-", size, constants.integer(int(start) * region.grain))
    return arithmetic.binary(cx, "/", size, constants.integer(layout.stride(array.type, region.rule)))


def call(cx: Context, name: str, given: list[Entity], arguments: list[Value]) -> Value | None:
    """None if there is no such function."""
    if name == "as_type" and len(given) == len(arguments) == 1 and isinstance(given[0], Written):
        return words.reinterpret(cx, memory.read(cx, arguments[0]), resolve.complete(cx, types.split(given[0])[0]))
    if cx.scope.in_library and name.startswith("__"):
        return _primitive(cx, name[2:], given, arguments)
    return _conversion(cx, name, arguments) if cx.dialect.has_name_families else None


def family(cx: Context, name: str) -> tuple[str, list[Entity]] | None:
    """The library's template, and its arguments, for a name such as `vload4`."""
    if cx.dialect.has_name_families and (found := _TRANSFER.fullmatch(name)):
        width = int(found[4] or 1)
        sizes: list[Entity] = [constants.integer(width), constants.integer(4 if found[2] and width == 3 else width)]
        if found[3] and found[1] == "store":
            sizes.append(constants.integer(_DIRECTIONS.get(found[5], 0)))
        return f"v{found[1]}{'_halves' if found[3] else '_lanes'}", sizes
    if cx.dialect.has_name_families and (found := _BLOCK_TRANSFER.fullmatch(name)):
        unit = types.U16 if "_us" in name else types.U8 if "_uc" in name else U32
        return f"block_{found[1]}", [unit, constants.integer(int(found[2] or 1))]
    return None


def is_defined(cx: Context, node: syntax.Expression) -> ir.Expression:
    """Whether the caller sets a function constant. Setting it then translates the kernel again."""
    name = node.text if isinstance(node, syntax.Name) else ""
    if name not in cx.overrides.values():
        raise cx.fail("this is not a function constant")
    if name not in cx.facts.optional:
        cx.facts.optional.add(name)
        cx.revise()
    return constants.literal(BOOL, name in cx.given_constants)


def _conversion(cx: Context, name: str, arguments: list[Value]) -> Value | None:
    if len(arguments) != 1:
        return None
    if name.startswith("as_") and (type_ := resolve.builtin_type(cx, name[3:])):
        return words.reinterpret(cx, memory.read(cx, arguments[0]), type_)
    if (found := _CONVERSION.fullmatch(name)) and (type_ := resolve.builtin_type(cx, found[1])):
        value = memory.read(cx, arguments[0])
        source, target = arithmetic.scalar_in(cx, value), types.scalar_of(type_)
        if target is None or types.width_of(type_) != types.width_of(value.type):
            raise cx.fail(f"no '{name}' takes a {value.type}")
        if target.kind == "float" and found[3] in _DIRECTIONS and (source.kind != "float" or target is F16):
            direction = constants.integer(_DIRECTIONS[found[3]])
            if source.kind != "float":
                value = cx.call("directed_float", value, given=[direction])
            return arithmetic.convert(
                cx, cx.call("directed_half", value, given=[direction]) if target is F16 else value, type_
            )
        if source.kind == "float" and target.is_integer and found[3] in _ROUNDINGS:
            value = cx.call(_ROUNDINGS[found[3]], value)
        return _saturated(cx, value, target) if found[2] and target.is_integer else arithmetic.convert(cx, value, type_)
    return None


def _saturated(cx: Context, value: ir.Expression, target: Scalar) -> ir.Expression:
    source = arithmetic.scalar_in(cx, value)
    low, high = types.range_of(target)
    if source.kind == "float":
        bounds = (constants.literal(target, low), constants.literal(target, high))
        return cx.call("saturated", arithmetic.with_lanes(cx, value, F32), *bounds, given=[target])
    low, high = max(low, types.range_of(source)[0]), min(high, types.range_of(source)[1])
    value = cx.call("clamp", value, constants.literal(source, low), constants.literal(source, high))
    return arithmetic.with_lanes(cx, value, target)


def _primitive(cx: Context, name: str, given: list[Entity], arguments: list[Value]) -> Value:
    if name in _THREAD_IDS:
        return cx.thread_id(name)
    if name in ("group_count", "axes"):
        return cx.grid_parameter(name)
    if name == "group_size":
        return cx.group_size()
    if name == "subgroup_size":
        return constants.unsigned(cx.subgroup_size)
    if name == "running":
        return ir.name(cx.active)
    if name == "is_native":
        cx.uses_subgroups = True
        return constants.literal(BOOL, cx.is_native)
    if name == "hidden":
        value = memory.read(cx, arguments[0])
        return vectors.piecewise(cx, value.type, lambda type_, x: ir.Call(type_, (x,), "as_computed"), value)
    if name in ("barrier", "subgroup_barrier"):
        cx.orders_buffers |= any(constants.known(memory.read(cx, each)) != 0 for each in arguments)
        cx.barrier(subgroup=name != "barrier")
        return NOTHING
    if name.startswith("meet_"):
        mask, lanes = (memory.read(cx, each) for each in arguments)
        if not cx.is_native:  # The emulated form, which is always made first, decides for both.
            cx.emit(ir.Meeting([mask], at=cx.at, kind=name, width=int(constants.known(lanes) or cx.subgroup_size)))
        return NOTHING
    if name == "device_fence":
        if constants.known(memory.read(cx, arguments[0])) != 0:
            cx.device_fence, cx.orders_buffers = cx.at, True
        return NOTHING
    if name == "group_fence":
        cx.orders_buffers = True
        return NOTHING
    if name == "exchange":
        cx.uses_subgroups = True
        return _exchange_memory(cx)
    if name == "select":
        otherwise, then, chooser = (memory.read(cx, each) for each in arguments)
        condition = arithmetic.chooses(cx, chooser)
        width = max(types.width_of(condition.type), types.width_of(then.type))
        if types.width_of(condition.type) not in (1, width) or types.width_of(then.type) not in (1, width):
            raise cx.fail(f"a {chooser.type} cannot choose between values of {then.type}")
        return vectors.select(cx, condition, vectors.splat(cx, then, width), vectors.splat(cx, otherwise, width))
    if name == "chooses":
        return arithmetic.chooses(cx, memory.read(cx, arguments[0]))
    if name == "mask":
        like, condition = (memory.read(cx, each) for each in arguments)
        return arithmetic.mask(cx, condition, arithmetic.scalar_in(cx, like).bits)
    if name == "each_column":
        pair = [memory.read(cx, each) for each in arguments]
        return vectors.piecewise(cx, pair[0].type, lambda _, x, y: arithmetic.binary(cx, "*", x, y), *pair)
    if name == "is_shared":
        region = pointers.convert(cx, arguments[0], pointers.ANY).region
        return constants.literal(BOOL, region is not None and region.variable.space == "workgroup")
    if name == "byte_offset":
        return pointers.byte_offset(cx, pointers.convert(cx, arguments[0], pointers.ANY))
    if name in ("trunc", "floor", "ceil"):  # of one of CUDA's doubles
        value = arithmetic.convert(cx, memory.read(cx, arguments[0]), types.STRAY_DOUBLE)
        if (number := constants.known(value)) is not None:
            return constants.fold_call(name, types.STRAY_DOUBLE, [number]) or value
        return arithmetic.convert(cx, doubles.whole(cx, value, name) or cx.call(name, value), types.STRAY_DOUBLE)
    if name == "is_known":
        return constants.literal(BOOL, constants.known(memory.read(cx, arguments[0])) is not None)
    if given and resolve.is_dependent(given[0]):
        raise NotYetKnown
    if name == "lanes":
        return constants.integer(types.width_of(types.split(given[0])[0]) if isinstance(given[0], Written) else 1)
    if name == "is_float":
        scalar = types.scalar_of(types.split(given[0])[0]) if isinstance(given[0], Written) else None
        return constants.literal(BOOL, scalar is not None and scalar.kind == "float")
    if isinstance(image := arguments[0], Texture):
        return _image_primitive(cx, name, image, given)
    return _atomic(cx, name, pointers.convert(cx, arguments[0], pointers.ANY), arguments[1:])


def _exchange_memory(cx: Context) -> Value:
    """A word for each thread, through which a subgroup shares values."""
    if "exchange" not in cx.resolved:
        region = regions.new_region(cx, "exchange", "subgroup_exchange", Array(U32, None), "workgroup")
        threads = reduce(lambda x, y: arithmetic.binary(cx, "*", x, y), vectors.lanes(cx, cx.group_size()))
        region.variable.length = ir.Variable(cx.namer.claim("workgroup_threads"), U32, "override", threads)
        cx.resolved["exchange"] = regions.whole(region)
    place = cx.resolved["exchange"]
    assert isinstance(place, Value)
    return place


def _image_primitive(cx: Context, name: str, image: Texture, given: list[Entity]) -> Value:
    if name == "size":
        return image.size
    if name == "texture":
        assert isinstance(given[0], Written) and isinstance(given[1], ir.Literal)
        use = (resolve.complete(cx, types.split(given[0])[0]), int(given[1].value))
        if image.key not in cx.facts.textures:
            cx.revise()
        if cx.facts.textures.setdefault(image.key, use) != use:
            raise cx.fail(f"'{image.name}' is used with two types of texel, or two numbers of axes")
        return Address(Pointer(use[0]), image.texels.region, image.texels.offset)
    if name == "texel":
        return constants.zero(cx.facts.textures.get(image.key, (F32,))[0])
    if name == "layered":
        return constants.literal(BOOL, image.type.layered)
    if name in ("channels", "encoding"):
        return constants.integer(image.type.channels if name == "channels" else int(image.type.encoding.rstrip("f")))
    assert isinstance(given[0], Scalar)
    scalar = types.held_in(given[0])
    if image.position not in cx.facts.texels and scalar != F32:
        cx.revise()
    if cx.facts.texels.setdefault(image.position, scalar) != scalar:
        raise cx.fail(f"'{image.name}' is used both as {scalar} and as {cx.facts.texels[image.position]}")
    return Address(Pointer(Vector(scalar, 4)), image.texels.region, image.texels.offset)


def _atomic(cx: Context, function: str, address: Address, values: list[Value]) -> Value:
    """`function` is WGSL's name. A float is passed as its bits."""
    place: Raw = memory.target_of(cx, address)
    region, type_ = place.region, place.type
    if region.variable.space not in ("storage", "workgroup") or type_ not in (I32, U32, F32):
        raise cx.fail("WGSL's atomics work on 32-bit values in buffers and workgroup memory")
    regions.flatten(cx, region)
    if region.form.atomic is None:
        region.form.atomic = I32 if type_ == I32 else U32
        cx.revise()
    if function in ("atomicMin", "atomicMax") and region.form.atomic != type_:
        return cx.call(f"{function}_by_exchange", address, *values)
    word = words.word_at(cx, region, words.first_word(cx, place))
    operands = [words.bitcast(arithmetic.convert(cx, memory.read(cx, each), type_), word.type) for each in values]
    arguments = (ir.Operator(word.type, (word,), "&"), *operands)
    regions.note_write(cx, region)
    region.variable.read = True
    cx.uses_buffer_atomics |= region.variable.space == "storage" and function not in ("atomicLoad", "atomicStore")
    if function == "atomicStore":
        cx.emit(ir.Evaluate([ir.Call(types.VOID, arguments, function)]))
        return NOTHING
    if function != "atomicCompareExchangeWeak":
        return words.bitcast(vectors.snapshot(cx, ir.Call(word.type, arguments, function), "previous"), type_)
    outcome = vectors.snapshot(cx, ir.Call(types.Opaque("outcome"), arguments, function), "outcome")
    previous = words.bitcast(ir.Member(word.type, (outcome,), "old_value"), type_)
    exchanged = arithmetic.convert(cx, ir.Member(BOOL, (outcome,), "exchanged"), type_)
    return vectors.assemble(Vector(arithmetic.scalar_in(cx, previous), 2), [previous, exchanged])
