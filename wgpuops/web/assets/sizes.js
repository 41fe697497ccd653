// Works out a call's sizes from its inputs, and a plan's numbers from those. In a plan, [i] stands for value i.
import { fromHalves, lengthOf, signature, toHalves } from "./arrays.js";

const bitsOf = (x) => new Uint32Array(Float32Array.of(x).buffer)[0];

// Those of sizes/formulas.py.
const OPERATIONS = {
  "+": (a, b) => a + b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "//": (a, b) => Math.floor(a / b),
  "**": Math.pow,
  "<": (a, b) => +(a < b),
  "<=": (a, b) => +(a <= b),
  "!=": (a, b) => +(a !== b),
  min: Math.min,
  max: Math.max,
  floor: Math.floor,
  round: (a) => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a)),
  f32: Math.fround,
  f16: (a) => fromHalves(toHalves(Float32Array.of(roundedToOdd(a))))[0],
  bits: bitsOf,
  pow2: (a) => 2 ** (a > 1 ? (a - 1).toString(2).length : 0),
};

/** The float32 from which rounding again gives what rounding once would. */
function roundedToOdd(a) {
  const nearest = Math.fround(a);
  if (nearest === a || !Number.isFinite(nearest) || bitsOf(nearest) & 1) return nearest;
  return new Float32Array(Uint32Array.of(bitsOf(nearest) + (Math.abs(a) > Math.abs(nearest) ? 1 : -1)).buffer)[0];
}

export const numberFrom = (values) => (number) => (Array.isArray(number) ? values[number[0]] : number);

/** The first case that serves these sizes, with a function that gives each of its numbers. */
export function caseFor(cases, sizes) {
  for (const each of cases) {
    const values = [...sizes];
    const number = numberFrom(values);
    for (const [name, ...operands] of each.steps) values.push(OPERATIONS[name](...operands.map(number)));
    if (each.guards.every(number)) return [each, number];
  }
  throw new RangeError(`this model has no plan for the sizes ${sizes.join(", ")}`);
}

/** Each input gives its `shape`, or else its `length` if that is known. Throws, naming the input and its rule. */
export function sizesOf(plan, given) {
  const sizes = plan.sizes.map(() => undefined);
  const setters = [];

  function accept(port, shape) {
    const fits = (size, axis) => Number.isInteger(size) && (size === port.shape[axis] || Array.isArray(port.shape[axis]));
    if (shape.length !== port.shape.length || !shape.every(fits)) {
      throw new RangeError(`input "${port.name}" is ${signature(port)}, got ${port.dtype}[${shape.join(", ")}]`);
    }
    port.shape.forEach((entry, axis) => {
      if (!Array.isArray(entry)) return;
      const [size, { low, high, multipleOf }] = [shape[axis], plan.sizes[entry]];
      const refusal = (rule) => new RangeError(`input "${port.name}" has ${size} on axis ${axis}, which must be ${rule}`);
      if (size < low || size > high || size % multipleOf) {
        throw refusal(`${multipleOf > 1 ? `a multiple of ${multipleOf} ` : ""}from ${low} to ${high}`);
      }
      if ((sizes[entry] ??= size) !== size) throw refusal(`${sizes[entry]}, as ${setters[entry]} is`);
      setters[entry] ??= `axis ${axis} of "${port.name}"`;
    });
  }

  const open = (port) => port.shape.map(numberFrom(sizes)).filter((size) => size === undefined).length;
  plan.inputs.forEach((port, i) => given[i].shape && accept(port, given[i].shape));
  for (let i; (i = plan.inputs.findIndex((port, i) => open(port) === 1 && given[i].length !== undefined)) >= 0; ) {
    const [port, { length }] = [plan.inputs[i], given[i]];
    const known = port.shape.map(numberFrom(sizes));
    const size = length / lengthOf({ shape: known.map((each) => each ?? 1) });
    if (!Number.isInteger(size)) throw new RangeError(`input "${port.name}" is ${signature(port)}: ${length} elements fit no such shape`);
    accept(port, known.map((each) => each ?? size));
  }
  const unsettled = plan.inputs.find(open);
  if (unsettled) throw new TypeError(`input "${unsettled.name}" is ${signature(unsettled)}, so it needs { data, shape }`);
  return sizes;
}
