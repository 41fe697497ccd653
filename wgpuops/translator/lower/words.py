"""Reads and writes any type through 32-bit words, the only small unit that WGSL's memory has."""

from collections.abc import Iterator

from wgpuops.translator import ir, layout, limits, types
from wgpuops.translator.lower import arithmetic, constants, long_integers, memory, vectors
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.lower.constants import unsigned
from wgpuops.translator.lower.values import Raw, Region
from wgpuops.translator.types import BOOL, F16, F32, I32, U32, Array, Matrix, Scalar, Struct, Type, Vector

_FLOAT2 = Vector(F32, 2)


def word_type(region: Region) -> Scalar:
    scalars = layout.scalars_in(region.type)
    if region.form.atomic:
        return region.form.atomic
    return next(iter(scalars)) if scalars in ({F32}, {I32}) and not region.form.mixed else U32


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


def word_at(b: Builder, region: Region, index: ir.Expression) -> ir.Expression:
    return vectors.element(b, ir.name(region.variable), index) if _is_held_flat(region) else constants.zero(U32)


def _is_held_flat(region: Region) -> bool:
    """False in a round of lowering that has just learnt the region must be flat; that round is thrown away."""
    held = region.variable.type
    return isinstance(held, Array | Vector) and isinstance(types.element_of(held)[0], Scalar)


def first_word(b: Builder, place: Raw) -> ir.Expression:
    shift = {1: 2, 2: 1, 4: 0}[place.region.grain]
    return arithmetic.binary(b, ">>", place.offset, unsigned(shift)) if shift else place.offset


def _read_word(b: Builder, region: Region, index: ir.Expression) -> ir.Expression:
    word = word_at(b, region, index)
    return ir.Call(word.type, (ir.Operator(word.type, (word,), "&"),), "atomicLoad") if region.form.atomic else word


def _write_word(b: Builder, region: Region, index: ir.Expression, value: ir.Expression) -> None:
    word = word_at(b, region, index)
    if region.form.atomic:
        _atomically(b, "atomicStore", word, value)
    else:
        memory.assign(b, word, bitcast(value, word.type))


def _atomically(b: Builder, function: str, word: ir.Expression, value: ir.Expression) -> None:
    operands = (ir.Operator(word.type, (word,), "&"), bitcast(value, word.type))
    b.emit(ir.Evaluate([ir.Call(types.VOID, operands, function)]))


def leaves(b: Builder, type_: Type, rule: layout.Rule) -> list[tuple[int, Scalar]]:
    """The byte offset and type of every scalar inside."""

    def walk(inner: Type, start: int) -> Iterator[tuple[int, Scalar]]:
        if isinstance(inner, types.Pointer):
            raise b.fail("a struct that holds a pointer cannot lie in a buffer, or be reached through a cast")
        if isinstance(inner, Scalar):
            yield start, inner
        for offset, child in layout.children(inner, rule):
            yield from walk(child, start + offset)

    if layout.size(type_, rule) > 4 * limits.COPIED_SCALARS:
        raise b.fail(f"copying a {type_} through a cast passes the limit of {limits.COPIED_SCALARS} words")
    found = list(walk(type_, 0))
    b.facts.steps += len(found)
    return found


def gather(type_: Type, scalars: Iterator[ir.Expression]) -> ir.Expression:
    if isinstance(type_, Scalar):
        return next(scalars)
    items = [gather(child, scalars) for _, child in layout.children(type_, "c")]
    return vectors.assemble(type_, items) if isinstance(type_, Vector) else ir.Construct(type_, tuple(items))


def scatter(b: Builder, value: ir.Expression) -> list[ir.Expression]:
    if isinstance(value.type, Scalar | Vector | Matrix):
        return vectors.lanes(b, value)
    value = value if isinstance(value, ir.Construct) else vectors.share(b, value)
    if isinstance(value.type, Struct):
        items = [memory.field_of(value, field) for field in value.type.fields]
    else:
        assert isinstance(value.type, Array)
        items = [vectors.element(b, value, constants.integer(i)) for i in range(value.type.length or 0)]
    return [each for item in items for each in scatter(b, item)]


def _decode(b: Builder, word: ir.Expression, shift: ir.Expression, scalar: Scalar, size: int) -> ir.Expression:
    """The scalar of `size` bytes that starts `shift` bits into a word."""
    if scalar == F16:
        pair = ir.Call(_FLOAT2, (vectors.pin(b, bitcast(word, U32)),), "unpack2x16float")
        return ir.Convert(F16, (vectors.element(b, pair, arithmetic.binary(b, ">>", shift, unsigned(4))),))
    held = U32 if scalar == BOOL else scalar
    value = bitcast(word, types.held_in(held))
    value = ir.Call(held, (value, shift, unsigned(8 * size)), "extractBits") if size < 4 else bitcast(value, held)
    return arithmetic.convert(b, value, scalar)


def _encode(b: Builder, value: ir.Expression) -> ir.Expression:
    """A narrow scalar's bits, at the bottom of a word."""
    if value.type == F16:
        return ir.Call(U32, (ir.Construct(_FLOAT2, (vectors.pin(b, value), constants.zero(F32))),), "pack2x16float")
    scalar = arithmetic.scalar_in(b, value)
    return arithmetic.convert(b, arithmetic.convert(b, value, types.integer(scalar.bits, signed=False)), U32)


def decode(b: Builder, words: dict[int, ir.Expression], type_: Type, rule: layout.Rule) -> ir.Expression:
    """A value from the words that hold it, by their number."""
    found = leaves(b, type_, rule)
    sharing = [at // 4 for at, _ in found]
    words = {i: vectors.share(b, word, "word") if sharing.count(i) > 1 else word for i, word in words.items()}
    scalars = [_decode(b, words[at // 4], unsigned(at % 4 * 8), s, layout.size(s, rule)) for at, s in found]
    value = gather(type_, iter(scalars))
    if any(scalar.bits == 64 for _, scalar in found):
        variable = b.temporary(type_, "low_bits", value)
        variable.overflows = True
        return ir.name(variable)
    return value


def encode(b: Builder, value: ir.Expression, rule: layout.Rule) -> dict[int, tuple[ir.Expression, int]]:
    """By its number, each word that holds some of the value, and a mask of the bits that it takes there."""
    grouped: dict[int, list[tuple[int, ir.Expression]]] = {}
    for (at, scalar), item in zip(leaves(b, value.type, rule), scatter(b, value), strict=True):
        if layout.size(scalar, rule) == 8:
            long_integers.require_fit(b, item, "storing it")
            item = vectors.share(b, arithmetic.convert(b, item, types.held_in(scalar)))
            high = arithmetic.binary(b, ">>", item, unsigned(31)) if scalar.kind == "int" else unsigned(0)
            grouped[at // 4 + 1] = [(0, high)]
        elif scalar == BOOL and rule != "c":
            item = arithmetic.convert(b, item, U32)
        grouped.setdefault(at // 4, []).append((at % 4 * 8, item))
    return {i: _joined(b, items) for i, items in sorted(grouped.items())}


def _joined(b: Builder, items: list[tuple[int, ir.Expression]]) -> tuple[ir.Expression, int]:
    taken = sum(((1 << arithmetic.scalar_in(b, item).bits) - 1) << shift for shift, item in items)
    if arithmetic.scalar_in(b, items[0][1]).bits == 32:
        return items[0][1], taken
    if [item.type for _, item in items] == [F16, F16]:
        pair = vectors.pin(b, vectors.assemble(Vector(F16, 2), [item for _, item in items]))
        return ir.Call(U32, (pair,), "pack2x16float"), taken
    word: ir.Expression | None = None
    for shift, item in items:
        bits = arithmetic.binary(b, "<<", _encode(b, item), unsigned(shift)) if shift else _encode(b, item)
        word = bits if word is None else arithmetic.binary(b, "|", word, bits)
    assert word is not None
    return word, taken


def _prepare(b: Builder, place: Raw) -> bool:
    """Whether the place is sure to start on a word."""
    region = place.region
    if word_type(region) == F32 and layout.scalars_in(place.type) != {F32}:
        region.form.mixed = True  # drivers may change the bits of a float that is not a number
        b.revise()
    if layout.alignment(place.type, region.rule) % 4 == 0 or region.grain == 4:
        return True
    if any(layout.size(scalar, region.rule) >= 4 for scalar in layout.scalars_in(place.type)):
        raise b.fail(f"a {place.type} is packed, so its members may straddle the 32-bit words that WGSL can reach")
    return False


def _position(b: Builder, place: Raw, at: int) -> tuple[ir.Expression, ir.Expression]:
    """The word, and the bit in it, of the byte `at` bytes into an unaligned place."""
    region = place.region
    offset = vectors.share(b, memory.advance(b, region, place.offset, constants.integer(at), 1), "at")
    within = arithmetic.binary(b, "&", arithmetic.convert(b, offset, U32), unsigned(4 // region.grain - 1))
    return first_word(b, Raw(place.type, region, offset)), arithmetic.binary(b, "*", within, unsigned(8 * region.grain))


def load(b: Builder, place: Raw) -> ir.Expression:
    region, found = place.region, leaves(b, place.type, place.region.rule)
    if isinstance(place.type, Scalar) and place.type.bits == 64:
        pair = load(b, Raw(long_integers.WORDS, region, place.offset))
        return long_integers.from_words(b, place.type, pair, "stored")
    if _prepare(b, place):
        start = first_word(b, place)
        start = vectors.share(b, start, "at") if len(found) > 1 else start
        words = {at // 4: _read_word(b, region, memory.add(b, start, constants.integer(at // 4))) for at, _ in found}
        return decode(b, words, place.type, region.rule)
    place = Raw(place.type, region, vectors.share(b, place.offset, "at"))
    scalars = []
    for at, scalar in found:
        index, shift = _position(b, place, at)
        scalars.append(_decode(b, _read_word(b, region, index), shift, scalar, scalar.bits // 8))
    return gather(place.type, iter(scalars))


def store(b: Builder, place: Raw, value: ir.Expression) -> None:
    region = place.region
    if isinstance(value, ir.Name) and value.variable.temporary and value.variable in b.long_variables:
        place, value = Raw(long_integers.WORDS, region, place.offset), long_integers.both_words(b, value, "storing it")
    if _prepare(b, place):
        words = encode(b, value, region.rule)
        start = first_word(b, place)
        start = vectors.share(b, start, "at") if len(words) > 1 else start
        for i, (word, taken) in words.items():
            index = memory.add(b, start, constants.integer(i))
            if taken == 0xFFFFFFFF:
                _write_word(b, region, index, word)
            else:
                _write_bits(b, region, index, word, unsigned(taken))
        return
    place = Raw(place.type, region, vectors.share(b, place.offset, "at"))
    for (at, scalar), item in zip(leaves(b, place.type, region.rule), scatter(b, value), strict=True):
        index, shift = _position(b, place, at)
        shift = vectors.share(b, shift, "shift")
        bits, mask = (arithmetic.binary(b, "<<", x, shift) for x in (_encode(b, item), unsigned(2**scalar.bits - 1)))
        _write_bits(b, region, index, bits, mask)


def _write_bits(b: Builder, region: Region, index: ir.Expression, bits: ir.Expression, taken: ir.Expression) -> None:
    """Writes part of a word. Another thread may be writing the rest of it."""
    kept = arithmetic.unary(b, "~", taken)
    if region.variable.space not in ("storage", "workgroup"):
        old = arithmetic.binary(b, "&", bitcast(_read_word(b, region, index), U32), kept)
        _write_word(b, region, index, arithmetic.binary(b, "|", old, bits))
        return
    if not region.form.atomic:
        region.form.atomic = U32
        b.revise()
    bits = vectors.share(b, bits, "bits")
    word = word_at(b, region, vectors.share(b, index, "word"))
    _atomically(b, "atomicAnd", word, kept)
    _atomically(b, "atomicOr", word, bits)


def reinterpret(b: Builder, value: ir.Expression, target: Type) -> ir.Expression:
    """OpenCL's `as_T` and Metal's `as_type<T>`."""
    source, scalar = arithmetic.scalar_in(b, value), types.scalar_of(target)
    if scalar is None or layout.size(value.type, "c") != layout.size(target, "c"):
        raise b.fail(f"cannot reinterpret {value.type} as {target}, which has another size")
    if types.with_scalar(value.type, scalar) == target:
        if source == scalar or (source.is_integer and scalar.is_integer):
            return arithmetic.convert(b, value, target)
        if source.bits == scalar.bits == 32:
            pins = scalar == F32 and constants.known(value) is None
            return vectors.piecewise(b, target, lambda t, x: bitcast(vectors.pin(b, x) if pins else x, t), value)
    encoded = encode(b, value, "c")
    needed = {at // 4 for at, _ in leaves(b, target, "c")}
    return decode(b, {i: encoded[i][0] if i in encoded else unsigned(0) for i in sorted(needed)}, target, "c")
