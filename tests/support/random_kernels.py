"""Seeded random kernels in OpenCL, Metal and GLSL whose results are fully defined.

Floats stay multiples of a small power of two and signed integers stay small, so nothing rounds or overflows and two
correct compilers agree to the bit. Unsigned integers wrap freely.
"""

import random
from dataclasses import dataclass, replace

import numpy as np

THREADS, WORKGROUP, INPUTS, OUTPUTS = 32, 8, 64, 24
KINDS = ("float", "int", "uint")
LANES = "xyzw"
# Bits before and after the point in any float variable, and before it in any int variable.
WHOLE, FRACTION, EXACT = 6, 2, 22

ENTRY = {
    "opencl": """__kernel void shuffle_about(__global const float* floats, __global const int* ints,
    __global const uint* uints, __global float* out_floats, __global int* out_ints, __global uint* out_uints) {
  __local int shared_ints[8];
  int id = get_global_id(0);
  int lane = get_local_id(0);""",
    "metal": """kernel void shuffle_about(const device float* floats [[buffer(0)]],
    const device int* ints [[buffer(1)]],
    const device uint* uints [[buffer(2)]], device float* out_floats [[buffer(3)]], device int* out_ints [[buffer(4)]],
    device uint* out_uints [[buffer(5)]], uint position [[thread_position_in_grid]],
    uint local_position [[thread_position_in_threadgroup]]) {
  threadgroup int shared_ints[8];
  int id = position;
  int lane = local_position;""",
    "glsl": """void main() {
  int id = int(gl_GlobalInvocationID.x);
  int lane = int(gl_LocalInvocationID.x);""",
}
HEADER = {
    "opencl": "",
    "metal": "#include <metal_stdlib>\nusing namespace metal;\n",
    "glsl": "#version 450\nlayout(local_size_x = 8) in;\nshared int shared_ints[8];\n"
    + "".join(
        f"layout(binding = {3 * written + index}) {'' if written else 'readonly '}buffer Block{3 * written + index} "
        f"{{ {kind} {'out_' * written}{kind}s[]; }};\n"
        for written in (0, 1)
        for index, kind in enumerate(KINDS)
    ),
}
BARRIER = {
    "opencl": "barrier(CLK_LOCAL_MEM_FENCE);",
    "metal": "threadgroup_barrier(mem_flags::mem_threadgroup);",
    "glsl": "barrier();",
}
SUFFIXES = {"opencl": ".cl", "metal": ".metal", "glsl": ".comp"}


@dataclass(frozen=True)
class Term:
    text: str
    kind: str
    lanes: int = 1
    whole: int = WHOLE
    fraction: int = FRACTION


def random_arguments(seed):
    rng = np.random.default_rng(seed)
    inputs = [
        (rng.integers(-40, 41, INPUTS) / 4).astype(np.float32),
        rng.integers(-60, 61, INPUTS).astype(np.int32),
        rng.integers(0, 2**32, INPUTS, dtype=np.uint32) >> rng.integers(0, 32, INPUTS, dtype=np.uint32),
    ]
    return [*inputs, *(np.zeros(THREADS * OUTPUTS, array.dtype) for array in inputs)]


def random_kernel(language, seed, statements=14):
    """The source of a kernel that takes `random_arguments`, and its name."""
    return _Writer(language, seed).program(statements), "main" if language == "glsl" else "shuffle_about"


class _Writer:
    def __init__(self, language, seed):
        self.language, self.random = language, random.Random(seed)
        self.variables, self.counters, self.helpers, self.serial = [], [], [], 0

    def program(self, statements):
        helpers = [self.helper(kind) for kind in KINDS]
        self.variables, self.counters = [], ["id"]
        body = ["int table[4];", "for (int k = 0; k < 4; k++) table[k] = ints[(id + k) & 63];", "Pair pair;"]
        body += ["pair.count = ints[id];", "pair.weight = floats[id];"]
        self.variables += [Term("pair.count", "int"), Term("pair.weight", "float")]
        for kind in KINDS:
            for lanes in (1, 1, self.random.choice((2, 3)), 4):
                body.append(self.declaration(kind, lanes))
        for index in range(statements):
            body += self.statement(2, in_loop=False)
            if index == statements // 2:
                body += [f"shared_ints[lane] = {self.bounded('int', 1)};", BARRIER[self.language]]
                body.append(f"pair.count = shared_ints[(lane + {self.random.randrange(8)}) & 7];")
        for kind in KINDS:
            values = [
                variable.text + (f".{LANES[lane]}" if variable.lanes > 1 else "")
                for variable in self.variables
                if variable.kind == kind
                for lane in range(variable.lanes)
            ]
            values += [f"table[{index}]" for index in range(4) if kind == "int"]
            values += [self.term(kind, 1, 3).text for _ in range(4)]
            body += [f"out_{kind}s[id * {OUTPUTS} + {index}] = {value};" for index, value in enumerate(values)]
            body.append(f"if ({self.condition(1)} && id > 24) return;")
        members = "{ int count; float weight; }"
        pair = f"typedef struct {members} Pair;" if self.language == "opencl" else f"struct Pair {members};"
        return "\n".join([HEADER[self.language], pair, *helpers, ENTRY[self.language], *_indent(body), "}\n"])

    def helper(self, kind):
        """A function that changes one argument and returns a value."""
        declared, changed = {
            "opencl": (f"{kind}* changed", "(*changed)"),
            "metal": (f"thread {kind}& changed", "changed"),
            "glsl": (f"inout {kind} changed", "changed"),
        }[self.language]
        self.variables, self.counters = [Term("given", kind), Term(changed, kind)], []
        body = [f"if ({self.condition(1)}) return {self.bounded(kind, 1)};"]
        body += [f"{changed} = {self.bounded(kind, 1)};", f"given = {self.bounded(kind, 1)};", "return given;"]
        return "\n".join([f"{kind} change_{kind}({kind} given, {declared}) {{", *_indent(body), "}"])

    def declaration(self, kind, lanes):
        name = self.name(kind[0])
        text = f"{self.type(kind, lanes)} {name} = {self.bounded(kind, lanes)};"
        self.variables.append(Term(name, kind, lanes))
        return text

    def statement(self, depth, in_loop):
        pick = self.random.choice
        forms = ["assign", "assign", "swizzle", "compound", "table", "call", "lane", "narrow"]
        form = pick(forms + ["if", "for", "while", "do", "switch", "scope"] * (depth > 0) + ["jump"] * 3 * in_loop)
        target = pick(self.variables)
        if form == "swizzle" and target.lanes > 1:
            lanes = self.random.sample(LANES[: target.lanes], self.random.randint(1, target.lanes))
            return [f"{target.text}.{''.join(lanes)} = {self.bounded(target.kind, len(lanes))};"]
        if form == "lane" and target.lanes > 1 and self.language != "opencl":
            return [f"{target.text}[{self.index(2)}] = {self.bounded(target.kind, 1)};"]
        if form == "compound" and target.kind == "uint":
            symbol = pick(["+=", "-=", "*=", "^=", "|=", "&="])
            return [f"{target.text} {symbol} {self.term('uint', pick([1, target.lanes]), 2).text};"]
        if form == "narrow" and self.language != "glsl":
            name, narrow = self.name("n"), pick(["char", "uchar", "short", "ushort"])
            start, step = (
                self.term("uint", 1, 1).text,
                pick([f"{name}++", f"--{name}", f"{name} *= 37", f"{name} >>= 1"]),
            )
            return [f"{{ {narrow} {name} = {start}; {step}; pair.count = {name} % 61; }}"]
        if form == "table":
            return [f"table[{self.index(4)}] = {self.bounded('int', 1)};"]
        if form == "call":
            changed = pick([variable for variable in self.variables if variable.lanes == 1])
            argument = f"&{changed.text}" if self.language == "opencl" else changed.text
            call = f"change_{changed.kind}({self.bounded(changed.kind, 1)}, {argument})"
            guarded = f"{self.condition(1)} {pick(['&&', '||'])} {call} > {self.literal(changed.kind).text}"
            return [f"if ({guarded}) table[1] = {self.bounded('int', 1)};"]
        if form == "jump":
            return [f"if ({self.condition(1)}) {pick(['break', 'continue'])};"]
        if form in ("if", "for", "while", "do", "switch", "scope"):
            return self.compound_statement(form, depth - 1, in_loop)
        return [f"{target.text} = {self.bounded(target.kind, target.lanes)};"]

    def compound_statement(self, form, depth, in_loop):
        def block(in_loop=in_loop):
            return _indent([line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)])

        if form == "if":
            return [f"if ({self.condition(2)}) {{", *block(), "} else {", *block(), "}"]
        if form == "switch":
            lines = [f"switch ({self.index(4)}) {{"]
            for label in self.random.sample(["case 0:", "case 1:", "case 2:", "default:"], 3):
                lines += [label, *block(), *["  break;"] * (self.random.random() < 0.6)]
            return [*lines, "}"]
        if form == "scope":
            lines = ["{", f"  {self.declaration(self.random.choice(KINDS), 1)}", *block(), "}"]
            self.variables.pop()
            return lines
        counter, limit = self.name("k"), self.random.choice(["3", "(id & 3)", "lane / 2"])
        if form == "do" and self.language == "glsl":
            # Mesa 22 miscompiles a `do` loop that threads leave at different times, so the original would be wrong.
            limit = "3"
        self.counters.append(counter)
        body = block(in_loop=form != "do" or self.language != "glsl")
        self.counters.pop()
        if form == "for":
            return [f"for (int {counter} = 0; {counter} < {limit}; ++{counter}) {{", *body, "}"]
        if form == "while":
            return [f"{{ int {counter} = 0; while ({counter}++ < {limit}) {{", *body, "} }"]
        return [f"{{ int {counter} = 0; do {{", *body, f"}} while (++{counter} < {limit}); }}"]

    def bounded(self, kind, lanes):
        """An expression that fits a variable."""
        term = self.term(kind, lanes, 3)
        text = term.text
        if kind == "float" and term.fraction > FRACTION:
            text = f"floor({text} * 4.0f) * 0.25f"
        if kind == "uint" or term.whole <= WHOLE:
            return text
        if kind == "int":
            return f"((({text}) & 63) - 32)"
        return f"clamp({text}, {self.splat('-40.0f', kind, lanes)}, {self.splat('40.0f', kind, lanes)})"

    def term(self, kind, lanes, depth):
        if depth == 0 or self.random.random() < 0.15:
            return self.leaf(kind, lanes)
        pick = self.random.choice
        left, right = self.term(kind, lanes, depth - 1), self.term(kind, lanes, depth - 1)
        either = replace(left, whole=max(left.whole, right.whole), fraction=max(left.fraction, right.fraction))
        form = pick(["add", "multiply", "extreme", "choose", "convert", "negate", "own", "own", "own"])
        if form == "multiply" and left.whole + right.whole + left.fraction + right.fraction <= EXACT - 4:
            sizes = {"whole": left.whole + right.whole, "fraction": left.fraction + right.fraction}
            return replace(left, text=f"({left.text} * {right.text})", **sizes)
        if form == "extreme":
            return replace(either, text=f"{pick(['min', 'max'])}({left.text}, {right.text})")
        if form == "negate":
            return replace(left, text=f"({'-' if kind == 'float' else pick('-~')} {left.text})", whole=left.whole + 1)
        if form == "choose":
            return replace(either, text=self.choice_between(left, right, depth - 1))
        if form == "convert":
            return self.converted(kind, lanes, depth - 1)
        if form == "own":
            return self.float_term(left, right) if kind == "float" else self.integer_term(left, right)
        return replace(either, text=f"({left.text} {pick('+-')} {right.text})", whole=either.whole + 1)

    def float_term(self, left, right):
        glsl = self.language == "glsl"
        rounding = ["floor", "ceil", "trunc", "sign", *(["roundEven", "abs"] if glsl else ["round", "rint", "fabs"])]
        options = [f"{name}({left.text})" for name in rounding] + [f"step({left.text}, {right.text})"]
        options.append(f"{'mod' if glsl else 'fmod'}({left.text}, {self.splat('2.0f', 'float', left.lanes)})")
        if left.lanes == 1:
            options.append(f"dot({self.leaf('float', 3).text}, {self.splat('-1.0f', 'float', 3)})")
        return replace(left, text=self.random.choice(options), whole=max(left.whole, WHOLE + 1) + 1)

    def integer_term(self, left, right):
        signed = left.kind == "int"
        suffix = "" if signed else "u"
        options = [f"({left.text} {symbol} {right.text})" for symbol in "&|^"]
        options.append(f"({left.text} / ({right.text} | 1{suffix}))")
        options.append(f"({left.text} >> ({right.text} & {3 if signed else 31}{suffix}))")
        if not signed:
            options.append(f"({left.text} << ({right.text} & 31u))")
        # GLSL leaves the remainder of negative numbers undefined.
        if not signed or self.language != "glsl":
            options.append(f"({left.text} % ({right.text} | 1{suffix}))")
        if signed and self.language == "opencl":
            options.append(f"({left.text} {self.comparison()} {right.text})")
        if not signed and left.lanes == 1 and self.language != "glsl":
            options.append(f"({left.text} / ({self.leaf('int', 1).text} | 1))")
        return replace(left, text=self.random.choice(options), whole=max(left.whole, right.whole) + 1)

    def choice_between(self, left, right, depth):
        if left.lanes == 1 or self.random.random() < 0.3:
            return f"({self.condition(depth)} ? {left.text} : {right.text})"
        first, second = (self.term(left.kind, left.lanes, depth).text for _ in range(2))
        if self.language == "glsl":
            return f"mix({left.text}, {right.text}, lessThan({first}, {second}))"
        return f"select({left.text}, {right.text}, {first} {self.comparison()} {second})"

    def converted(self, kind, lanes, depth):
        # Only an int is in range for a float, and a negative float is out of range for a uint.
        source = self.term(self.random.choice(["float", "uint"]) if kind == "int" else "int", lanes, depth)
        if source.kind == "uint":
            source = Term(f"({source.text} % 61u)", "uint", lanes)
        target = self.type(kind, lanes)
        function = f"convert_{target}" if self.language == "opencl" else target
        return Term(f"{function}({source.text})", kind, lanes, source.whole)

    def condition(self, depth):
        if depth > 0 and self.random.random() < 0.3:
            symbol, negation = self.random.choice(["&&", "||"]), self.random.choice(["", "!"])
            return f"{negation}({self.condition(depth - 1)} {symbol} {self.condition(depth - 1)})"
        kind = self.random.choice(KINDS)
        other = self.random.choice(["int", "uint"]) if kind != "float" else kind
        return f"({self.term(kind, 1, depth).text} {self.comparison()} {self.term(other, 1, depth).text})"

    def leaf(self, kind, lanes):
        pick = self.random.choice
        candidates = [found for found in self.variables if found.kind == kind and (found.lanes > 1 or lanes == 1)]
        if candidates and self.random.random() < 0.65:
            found = pick(candidates)
            if (found.lanes == lanes and self.random.random() < 0.7) or found.lanes == 1:
                return found
            return Term(f"{found.text}.{''.join(pick(LANES[: found.lanes]) for _ in range(lanes))}", kind, lanes)
        if lanes > 1:
            return Term(self.splat(", ".join(self.leaf(kind, 1).text for _ in range(lanes)), kind, lanes), kind, lanes)
        if not self.counters or self.random.random() < 0.3:
            return self.literal(kind)
        counter, offset = pick(self.counters), self.random.randrange(32)
        options = [f"{kind}s[{counter} + {offset}]"] * 2
        if self.language != "glsl":
            options += [f"(*({kind}s + {counter} + {offset}))", f"({kind}s + {offset})[{counter}]"]
        if kind == "int":
            options += [counter, f"table[{counter} & 3]"]
        return Term(pick(options), kind)

    def literal(self, kind):
        number = self.random.randint(-20, 20)
        large = self.random.choice([abs(number), self.random.getrandbits(32)])
        return Term({"float": f"({number / 4}f)", "int": f"({number})", "uint": f"{large}u"}[kind], kind)

    def index(self, count):
        return f"{self.term('int', 1, 1).text} & {count - 1}"

    def comparison(self):
        return self.random.choice(["<", "<=", ">", ">=", "==", "!="])

    def splat(self, text, kind, lanes):
        if lanes == 1:
            return text
        return f"(({kind}{lanes})({text}))" if self.language == "opencl" else f"{self.type(kind, lanes)}({text})"

    def type(self, kind, lanes):
        if lanes == 1:
            return kind
        return f"{kind[0].strip('f')}vec{lanes}" if self.language == "glsl" else f"{kind}{lanes}"

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}_{self.serial}"


def _indent(lines):
    return [f"  {line}" for line in lines]
