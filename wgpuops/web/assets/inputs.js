// Checks a call's arguments, and puts them in the plan's buffers.
import { bytesOf, DTYPES, encode, isLong, kindOf, lengthOf, roundUp, signature } from "./arrays.js";

export const copiedBytes = (port) => roundUp(bytesOf(port), 4);

/** The arguments in the order of the ports, whether they came by position or by name. */
export function arranged(ports, given) {
  const names = ports.map((port) => port.name);
  const listed = names.join(", ") || "none";
  const [named] = given;
  if (given.length === 1 && kindOf(named) === "Object" && !Array.isArray(named.shape)) {
    const unknown = Object.keys(named).find((name) => !names.includes(name));
    if (unknown !== undefined) throw new TypeError(`there is no input "${unknown}"; the inputs are ${listed}`);
    const absent = names.find((name) => !Object.hasOwn(named, name));
    if (absent !== undefined) throw new TypeError(`input "${absent}" is missing; the inputs are ${listed}`);
    return names.map((name) => named[name]);
  }
  if (given.length !== ports.length) {
    throw new TypeError(`expected ${ports.length} input${ports.length === 1 ? "" : "s"} (${listed}), got ${given.length}`);
  }
  return given;
}

/** An input's data, with its shape if it gives one. An output knows its own, which counts if it has the port's axes. */
export function unpacked(port, value) {
  if (kindOf(value) === "Object") {
    if (!value.data || !Array.isArray(value.shape) || !value.shape.every(Number.isInteger)) {
      throw new TypeError(`input "${port.name}" is an object, so it needs { data, shape } with an Array of numbers, or to be an output of this model`);
    }
    return { data: ofRightKind(port, value.data), shape: value.shape };
  }
  const knowsShape = value?.shape?.length === port.shape.length;
  return { data: ofRightKind(port, value), shape: knowsShape ? value.shape : undefined, length: value.length };
}

function ofRightKind(port, data) {
  const { returned, also } = DTYPES[port.dtype];
  const kinds = [returned.name, ...also];
  if ([...kinds, "GPUBuffer"].includes(kindOf(data))) return data;
  throw new TypeError(`input "${port.name}" is ${signature(port)}: expected ${kinds.join(", ")} or GPUBuffer, got ${kindOf(data)}`);
}

/** A GPUBuffer, or the bytes to upload. Where 64-bit integers are `narrow`, a GPUBuffer holds 32 bits of each. */
export function checked(port, data, narrow) {
  if (kindOf(data) !== "GPUBuffer") return inWholeWords(encode(port, data));
  const input = `input "${port.name}" is ${signature(port)}`;
  const size = narrow && isLong(port) ? 4 * lengthOf(port) : copiedBytes(port);
  if (data.size < size) throw new RangeError(`${input}: its GPUBuffer needs ${size} bytes, and has ${data.size}`);
  if (!(data.usage & GPUBufferUsage.COPY_SRC)) throw new TypeError(`${input}: its GPUBuffer needs the usage COPY_SRC`);
  return data;
}

function inWholeWords(values) {
  if (values.byteLength % 4 === 0) return values;
  const padded = new Uint8Array(roundUp(values.byteLength, 4));
  padded.set(new Uint8Array(values.buffer, values.byteOffset, values.byteLength));
  return padded;
}

const widening = (high) => `
@group(0) @binding(0) var<storage> narrow: array<i32>;
@group(0) @binding(1) var<storage, read_write> wide: array<vec2<i32>>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if id.x < arrayLength(&narrow) { wide[id.x] = vec2(narrow[id.x], ${high}); }
}`;
// As many as one dispatch can reach, in whole multiples of the alignment.
const WIDENED_AT_ONCE = 1 << 23;

/** Returns a function that copies a GPUBuffer of 32-bit integers to the buffer of a 64-bit port. */
export function widener(space, dtype) {
  const { device } = space;
  const module = device.createShaderModule({ code: widening(dtype === "int64" ? "narrow[id.x] >> 31u" : "0") });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  let copy;
  return (encoder, source, target, length) => {
    // The caller's buffer need not be one that a shader can read.
    if (!(copy?.size >= 4 * length)) copy = space.allocate(4 * length);
    encoder.copyBufferToBuffer(source, 0, copy, 0, 4 * length);
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    for (let first = 0; first < length; first += WIDENED_AT_ONCE) {
      const count = Math.min(length - first, WIDENED_AT_ONCE);
      const entry = (buffer, binding) => ({ binding, resource: { buffer, offset: first * (4 << binding), size: count * (4 << binding) } });
      pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries: [copy, target].map(entry) }));
      pass.dispatchWorkgroups(Math.ceil(count / 256));
    }
    pass.end();
  };
}
