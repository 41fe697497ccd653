"""What a CUDA kernel takes after its parameters: the variables that the host sets, then dynamic shared memory."""

from dataclasses import replace

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import memory, resolve
from wgpuops.translator.lower.arguments import Argument
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Declared
from wgpuops.translator.lower.values import Address, Raw, Typed, Value
from wgpuops.translator.types import Array, Image, Pointer, Qualifiers, Reference, Struct, Type, Written


def add_known(cx: Context) -> None:
    """Those that earlier rounds met, in the order of their declarations."""
    for declared in sorted(cx.facts.symbols, key=lambda each: each.declaration.at.index):
        symbol(cx, declared)


def symbol(cx: Context, declared: Declared) -> Value:
    if isinstance(found := cx.resolved.get(declared), Value):
        return found
    declaration = declared.declaration
    assert isinstance(declaration, syntax.Variable)
    with cx.within(declared.scope, cx.entry), cx.writing(cx.prologue):
        type_, qualifiers = types.split(resolve.declared_type(cx, declaration.type))
        is_constant = "host_constant" in declaration.qualifiers
        element = resolve.complete(cx, type_.element if isinstance(type_, Array) else type_)
        if cx.unevaluated:
            return memory.imagined(cx, Reference(type_, qualifiers))
        if declared not in cx.facts.symbols:
            cx.facts.symbols.add(declared)
            cx.facts.packed.clear()  # the later ones move up
            cx.revise()
        (name,) = declaration.attributes["symbol"]
        assert isinstance(name, syntax.Text)
        if isinstance(type_, Struct) and type_.name == "texture_reference":
            texel, axes = cx.known.classes[type_].arguments
            assert isinstance(texel, Type) and isinstance(axes, ir.Literal)
            cx.facts.textures[declaration], type_ = (resolve.complete(cx, texel), int(axes.value)), types.TEXTURE
        if isinstance(type_, Image) or (is_constant and not isinstance(type_, Array | Pointer)):
            place = cx.arguments.add(Argument(declaration, declaration.name, type_, "constant", symbol=name.value))
        else:
            argument = Argument(declaration, declaration.name, Pointer(element), "pointer", symbol=name.value)
            address = cx.arguments.add(argument)
            assert isinstance(address, Address)
            place = replace(memory.target_of(cx, address), type=type_)
    cx.resolved[declared] = place = replace(place, qualifiers=qualifiers) if isinstance(place, Typed | Raw) else place
    return place


def dynamic_shared(cx: Context, declaration: syntax.Variable, written: Written) -> Raw:
    """Every `extern __shared__` array starts at the same address."""
    type_, qualifiers = types.split(written)
    if not isinstance(type_, Array):
        raise cx.fail(f"'{declaration.name}' is extern and shared, so it must be an array")
    if isinstance(resolve.complete(cx, type_.element), Pointer):  # such an array can only be cast to another type
        type_ = Array(types.U64, None)
    if "dynamic shared" not in cx.resolved:
        pointer = Pointer(cx.facts.dynamic_element or type_.element, Qualifiers(space="workgroup"))
        cx.resolved["dynamic shared"] = cx.arguments.add(Argument(declaration, declaration.name, pointer, "pointer"))
    address = cx.resolved["dynamic shared"]
    assert isinstance(address, Address)
    return replace(memory.target_of(cx, address), type=type_, qualifiers=qualifiers)
