// Converts between the typed arrays that callers use and the elements that the GPU stores.

// For each dtype: how it is stored, how it is returned, and what else an input may be.
export const DTYPES = {
  float32: { stored: Float32Array, returned: Float32Array, also: [] },
  float16: { stored: Uint16Array, returned: Float32Array, also: ["Float16Array"] },
  bool: { stored: Uint8Array, returned: Uint8Array, also: [] },
  int32: { stored: Int32Array, returned: Int32Array, also: ["BigInt64Array"] },
  uint32: { stored: Uint32Array, returned: Uint32Array, also: ["Int32Array"] },
  int64: { stored: BigInt64Array, returned: BigInt64Array, also: ["Int32Array"] },
  uint64: { stored: BigUint64Array, returned: BigUint64Array, also: ["Int32Array", "Uint32Array", "BigInt64Array"] },
  int16: { stored: Int16Array, returned: Int32Array, also: ["Int16Array"] },
  uint16: { stored: Uint16Array, returned: Int32Array, also: ["Uint16Array"] },
  int8: { stored: Int8Array, returned: Int32Array, also: ["Int8Array"] },
  uint8: { stored: Uint8Array, returned: Int32Array, also: ["Uint8Array", "Uint8ClampedArray"] },
};

export const roundUp = (value, step) => Math.ceil(value / step) * step;
export const lengthOf = ({ shape }) => shape.reduce((product, size) => product * size, 1);
export const bytesOf = (port) => lengthOf(port) * DTYPES[port.dtype].stored.BYTES_PER_ELEMENT;
export const isLong = ({ dtype }) => dtype.endsWith("int64");
export const signature = ({ dtype, shape }) => `${dtype}[${shape.map((size) => (Number.isInteger(size) ? size : "?")).join(", ")}]`;
// Not enumerable, so that an output still equals a plain typed array.
export const withShape = (data, { shape }) => Object.defineProperty(data, "shape", { value: [...shape], writable: true });
// Unlike instanceof, this knows arrays that come from another frame.
export const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** An input's elements as the GPU stores them. Throws if its length or a value does not fit. */
export function encode(port, values) {
  const { stored } = DTYPES[port.dtype];
  const kind = kindOf(values);
  const input = `input "${port.name}" is ${signature(port)}`;
  if (values.length !== lengthOf(port)) {
    throw new RangeError(`${input}: expected ${lengthOf(port)} elements, got ${values.length}`);
  }
  if (port.dtype === "bool") return values.map(Boolean);
  if (port.dtype === "float16") return kind === "Float16Array" ? values : toHalves(values);
  if (kind === stored.name || kind === "Uint8ClampedArray") return values;
  return converted(values, stored, input, "");
}

function converted(values, type, what, advice) {
  const result = new type(values.length);
  const cast = type.name.startsWith("Big") ? BigInt : Number;
  for (let i = 0; i < values.length; i++) {
    const value = (result[i] = cast(values[i]));
    if (result[i] !== value) throw new RangeError(`${what}: element ${i} is ${values[i]}, which does not fit${advice}`);
  }
  return result;
}

/** A copy of the array that is stored `offset` bytes into an ArrayBuffer. 64-bit integers may be wanted `narrow`. */
export function decode(port, buffer, offset, narrow = false) {
  const { stored, returned } = DTYPES[port.dtype];
  let values = new stored(buffer, offset, lengthOf(port));
  if (narrow && isLong(port)) {
    const output = `output "${port.name}" is ${signature(port)}`;
    values = converted(values, Int32Array, output, ' an Int32Array; use load({ int64: "bigint" })');
  } else {
    values = port.dtype === "float16" ? fromHalves(values) : new returned(values);
  }
  return withShape(values, port);
}

// Float16Array is too recent to rely on.
export function toHalves(floats) {
  const words = new Uint32Array(floats.buffer, floats.byteOffset, floats.length);
  const halves = new Uint16Array(words.length);
  for (let i = 0; i < words.length; i++) {
    const size = words[i] & 0x7fffffff;
    let half;
    if (size >= 0x47800000) half = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    // Ties go to even: here by adding the lowest bit that is kept, and for subnormals by float64's own rounding.
    else if (size >= 0x38800000) half = (size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13;
    else half = Math.abs(floats[i]) * 2 ** 24 + 2 ** 52 - 2 ** 52;
    halves[i] = half | ((words[i] >>> 16) & 0x8000);
  }
  return halves;
}

export function fromHalves(halves) {
  const floats = new Float32Array(halves.length);
  const words = new Uint32Array(floats.buffer);
  for (let i = 0; i < halves.length; i++) {
    const size = halves[i] & 0x7fff;
    if (size < 0x400) floats[i] = size * 2 ** -24;
    else words[i] = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    words[i] |= (halves[i] & 0x8000) << 16;
  }
  return floats;
}
