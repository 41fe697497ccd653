"""Reads and writes any type through 32-bit words, the only small unit that WGSL's memory has."""

from collections.abc import Iterator

from wgpuops.translator import ir, layout, limits, types
from wgpuops.translator.lower import arithmetic, constants, long_integers, regions, vectors
from wgpuops.translator.lower.constants import unsigned
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import Raw, Region
from wgpuops.translator.types import BOOL, F16, F32, U32, Array, Matrix, Scalar, Struct, Type, Vector

_FLOAT2 = Vector(F32, 2)


def bitcast(value: ir.Expression, target: Type) -> ir.Expression:
    """Between 32-bit types of one width."""
    source, scalar = types.scalar_of(value.type), types.scalar_of(target)
    assert source is not None and scalar is not None
    if types.held_in(source) == types.held_in(scalar):
        return value if value.type == target else ir.Convert(target, (value,))
    if (known := constants.known(value)) is not None and source.bits == scalar.bits == 32:
        if (folded := constants.reinterpret(known, source, scalar)) is not None:
            return folded
        if scalar == F32:
            return ir.Call(target, (constants.literal(U32, known),), "from_bits")
    if isinstance(value, ir.Call) and value.function == "bitcast" and value.operands[0].type == target:
        return value.operands[0]
    if source.is_integer and scalar.is_integer:
        return ir.Convert(target, (value,))
    return ir.Call(target, (value,), "bitcast")


def word_at(cx: Context, region: Region, index: ir.Expression) -> ir.Expression:
    return vectors.element(cx, ir.name(region.variable), index) if _is_held_flat(region) else constants.zero(U32)


def _is_held_flat(region: Region) -> bool:
    """False in a round of lowering that has just learnt the region must be flat; that round is thrown away."""
    held = region.variable.type
    return isinstance(held, Array | Vector) and isinstance(types.element_of(held)[0], Scalar)


def first_word(cx: Context, place: Raw) -> ir.Expression:
    shift = {1: 2, 2: 1, 4: 0}[place.region.grain]
    return arithmetic.binary(cx, ">>", place.offset, unsigned(shift)) if shift else place.offset


def _read_word(cx: Context, region: Region, index: ir.Expression) -> ir.Expression:
    word = word_at(cx, region, index)
    return ir.Call(word.type, (ir.Operator(word.type, (word,), "&"),), "atomicLoad") if region.form.atomic else word


def _write_word(cx: Context, region: Region, index: ir.Expression, value: ir.Expression) -> None:
    word = word_at(cx, region, index)
    if region.form.atomic:
        _atomically(cx, "atomicStore", word, value)
    else:
        regions.assign(cx, word, bitcast(value, word.type))


def _atomically(cx: Context, function: str, word: ir.Expression, value: ir.Expression) -> None:
    operands = (ir.Operator(word.type, (word,), "&"), bitcast(value, word.type))
    cx.emit(ir.Evaluate([ir.Call(types.VOID, operands, function)]))


def leaves(cx: Context, type_: Type, rule: layout.Rule) -> list[tuple[int, Scalar]]:
    """The byte offset and type of every scalar inside."""

    def walk(inner: Type, start: int) -> Iterator[tuple[int, Scalar]]:
        if isinstance(inner, types.Pointer):
            raise cx.fail("a struct that holds a pointer cannot lie in a buffer, or be reached through a cast")
        if isinstance(inner, Scalar):
            yield start, inner
        for offset, child in layout.children(inner, rule):
            yield from walk(child, start + offset)

    if layout.size(type_, rule) > 4 * limits.COPIED_SCALARS:
        raise cx.fail(f"copying a {type_} through a cast passes the limit of {limits.COPIED_SCALARS} words")
    found = list(walk(type_, 0))
    cx.facts.steps += len(found)
    return found


def gather(type_: Type, scalars: Iterator[ir.Expression]) -> ir.Expression:
    if isinstance(type_, Scalar):
        return next(scalars)
    items = [gather(child, scalars) for _, child in layout.children(type_, "c")]
    return vectors.assemble(type_, items) if isinstance(type_, Vector) else ir.Construct(type_, tuple(items))


def scatter(cx: Context, value: ir.Expression) -> list[ir.Expression]:
    if isinstance(value.type, Scalar | Vector | Matrix):
        return vectors.lanes(cx, value)
    value = value if isinstance(value, ir.Construct) else vectors.share(cx, value)
    if isinstance(value.type, Struct):
        items = [regions.field_of(value, field) for field in value.type.fields]
    else:
        assert isinstance(value.type, Array)
        items = [vectors.element(cx, value, constants.integer(i)) for i in range(value.type.length or 0)]
    return [each for item in items for each in scatter(cx, item)]


def _decode(cx: Context, word: ir.Expression, shift: ir.Expression, scalar: Scalar, size: int) -> ir.Expression:
    """The scalar of `size` bytes that starts `shift` bits into a word."""
    if scalar == F16:
        pair = ir.Call(_FLOAT2, (vectors.pin(cx, bitcast(word, U32)),), "unpack2x16float")
        return ir.Convert(F16, (vectors.element(cx, pair, arithmetic.binary(cx, ">>", shift, unsigned(4))),))
    held = U32 if scalar == BOOL else scalar
    value = bitcast(word, types.held_in(held))
    value = ir.Call(held, (value, shift, unsigned(8 * size)), "extractBits") if size < 4 else bitcast(value, held)
    return arithmetic.convert(cx, value, scalar)


def _encode(cx: Context, value: ir.Expression) -> ir.Expression:
    """A narrow scalar's bits, at the bottom of a word."""
    if value.type == F16:
        return ir.Call(U32, (ir.Construct(_FLOAT2, (vectors.pin(cx, value), constants.zero(F32))),), "pack2x16float")
    scalar = arithmetic.scalar_in(cx, value)
    return arithmetic.convert(cx, arithmetic.convert(cx, value, types.integer(scalar.bits, signed=False)), U32)


def decode(cx: Context, words: dict[int, ir.Expression], type_: Type, rule: layout.Rule) -> ir.Expression:
    """A value from the words that hold it, by their number."""
    found = leaves(cx, type_, rule)
    sharing = [at // 4 for at, _ in found]
    words = {i: vectors.share(cx, word, "word") if sharing.count(i) > 1 else word for i, word in words.items()}
    scalars = [_decode(cx, words[at // 4], unsigned(at % 4 * 8), s, layout.size(s, rule)) for at, s in found]
    value = gather(type_, iter(scalars))
    if any(scalar.bits == 64 for _, scalar in found):
        variable = cx.temporary(type_, "low_bits", value)
        variable.overflows = True
        return ir.name(variable)
    return value


def encode(cx: Context, value: ir.Expression, rule: layout.Rule) -> dict[int, tuple[ir.Expression, int]]:
    """By its number, each word that holds some of the value, and a mask of the bits that it takes there."""
    grouped: dict[int, list[tuple[int, ir.Expression]]] = {}
    for (at, scalar), item in zip(leaves(cx, value.type, rule), scatter(cx, value), strict=True):
        if layout.size(scalar, rule) == 8:
            long_integers.require_fit(cx, item, "storing it")
            item = vectors.share(cx, arithmetic.convert(cx, item, types.held_in(scalar)))
            high = arithmetic.binary(cx, ">>", item, unsigned(31)) if scalar.kind == "int" else unsigned(0)
            grouped[at // 4 + 1] = [(0, high)]
        elif scalar == BOOL and rule != "c":
            item = arithmetic.convert(cx, item, U32)
        grouped.setdefault(at // 4, []).append((at % 4 * 8, item))
    return {i: _joined(cx, items) for i, items in sorted(grouped.items())}


def _joined(cx: Context, items: list[tuple[int, ir.Expression]]) -> tuple[ir.Expression, int]:
    taken = sum(((1 << arithmetic.scalar_in(cx, item).bits) - 1) << shift for shift, item in items)
    if arithmetic.scalar_in(cx, items[0][1]).bits == 32:
        return items[0][1], taken
    if [item.type for _, item in items] == [F16, F16]:
        pair = vectors.pin(cx, vectors.assemble(Vector(F16, 2), [item for _, item in items]))
        return ir.Call(U32, (pair,), "pack2x16float"), taken
    word: ir.Expression | None = None
    for shift, item in items:
        bits = arithmetic.binary(cx, "<<", _encode(cx, item), unsigned(shift)) if shift else _encode(cx, item)
        word = bits if word is None else arithmetic.binary(cx, "|", word, bits)
    assert word is not None
    return word, taken


def _prepare(cx: Context, place: Raw) -> bool:
    """Whether the place is sure to start on a word."""
    region = place.region
    if regions.word_type(region) == F32 and layout.scalars_in(place.type) != {F32}:
        region.form.mixed = True  # drivers may change the bits of a float that is not a number
        cx.revise()
    if layout.alignment(place.type, region.rule) % 4 == 0 or region.grain == 4:
        return True
    if any(layout.size(scalar, region.rule) >= 4 for scalar in layout.scalars_in(place.type)):
        raise cx.fail(f"a {place.type} is packed, so its members may straddle the 32-bit words that WGSL can reach")
    return False


def _position(cx: Context, place: Raw, at: int) -> tuple[ir.Expression, ir.Expression]:
    """The word, and the bit in it, of the byte `at` bytes into an unaligned place."""
    region = place.region
    offset = vectors.share(cx, regions.advance(cx, region, place.offset, constants.integer(at), 1), "at")
    within = arithmetic.binary(cx, "&", arithmetic.convert(cx, offset, U32), unsigned(4 // region.grain - 1))
    return first_word(cx, Raw(place.type, region, offset)), arithmetic.binary(
        cx, "*", within, unsigned(8 * region.grain)
    )


def load(cx: Context, place: Raw) -> ir.Expression:
    region, found = place.region, leaves(cx, place.type, place.region.rule)
    if isinstance(place.type, Scalar) and place.type.bits == 64:
        pair = load(cx, Raw(long_integers.WORDS, region, place.offset))
        return long_integers.from_words(cx, place.type, pair, "stored")
    if _prepare(cx, place):
        start = first_word(cx, place)
        start = vectors.share(cx, start, "at") if len(found) > 1 else start
        words = {at // 4: _read_word(cx, region, regions.add(cx, start, constants.integer(at // 4))) for at, _ in found}
        return decode(cx, words, place.type, region.rule)
    place = Raw(place.type, region, vectors.share(cx, place.offset, "at"))
    scalars = []
    for at, scalar in found:
        index, shift = _position(cx, place, at)
        scalars.append(_decode(cx, _read_word(cx, region, index), shift, scalar, scalar.bits // 8))
    return gather(place.type, iter(scalars))


def store(cx: Context, place: Raw, value: ir.Expression) -> None:
    region = place.region
    if isinstance(value, ir.Name) and value.variable.temporary and value.variable in cx.long_variables:
        place, value = Raw(long_integers.WORDS, region, place.offset), long_integers.both_words(cx, value, "storing it")
    if _prepare(cx, place):
        words = encode(cx, value, region.rule)
        start = first_word(cx, place)
        start = vectors.share(cx, start, "at") if len(words) > 1 else start
        for i, (word, taken) in words.items():
            index = regions.add(cx, start, constants.integer(i))
            if taken == 0xFFFFFFFF:
                _write_word(cx, region, index, word)
            else:
                _write_bits(cx, region, index, word, unsigned(taken))
        return
    place = Raw(place.type, region, vectors.share(cx, place.offset, "at"))
    for (at, scalar), item in zip(leaves(cx, place.type, region.rule), scatter(cx, value), strict=True):
        index, shift = _position(cx, place, at)
        shift = vectors.share(cx, shift, "shift")
        bits, mask = (arithmetic.binary(cx, "<<", x, shift) for x in (_encode(cx, item), unsigned(2**scalar.bits - 1)))
        _write_bits(cx, region, index, bits, mask)


def _write_bits(cx: Context, region: Region, index: ir.Expression, bits: ir.Expression, taken: ir.Expression) -> None:
    """Writes part of a word. Another thread may be writing the rest of it."""
    kept = arithmetic.unary(cx, "~", taken)
    if region.variable.space not in ("storage", "workgroup"):
        old = arithmetic.binary(cx, "&", bitcast(_read_word(cx, region, index), U32), kept)
        _write_word(cx, region, index, arithmetic.binary(cx, "|", old, bits))
        return
    if not region.form.atomic:
        region.form.atomic = U32
        cx.revise()
    bits = vectors.share(cx, bits, "bits")
    word = word_at(cx, region, vectors.share(cx, index, "word"))
    _atomically(cx, "atomicAnd", word, kept)
    _atomically(cx, "atomicOr", word, bits)


def reinterpret(cx: Context, value: ir.Expression, target: Type) -> ir.Expression:
    """OpenCL's `as_T` and Metal's `as_type<T>`."""
    source, scalar = arithmetic.scalar_in(cx, value), types.scalar_of(target)
    if scalar is None or layout.size(value.type, "c") != layout.size(target, "c"):
        raise cx.fail(f"cannot reinterpret {value.type} as {target}, which has another size")
    if types.with_scalar(value.type, scalar) == target:
        if source == scalar or (source.is_integer and scalar.is_integer):
            return arithmetic.convert(cx, value, target)
        if source.bits == scalar.bits == 32:
            pins = scalar == F32 and constants.known(value) is None
            return vectors.piecewise(cx, target, lambda t, x: bitcast(vectors.pin(cx, x) if pins else x, t), value)
    encoded = encode(cx, value, "c")
    needed = {at // 4 for at, _ in leaves(cx, target, "c")}
    return decode(cx, {i: encoded[i][0] if i in encoded else unsigned(0) for i in sorted(needed)}, target, "c")
