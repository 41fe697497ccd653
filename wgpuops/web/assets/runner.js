// What `load` returns: takes each call's inputs to the GPU, and its outputs and faults back.
import { decode, isLong, kindOf, lengthOf, signature, withShape } from "./arrays.js";
import { downloadText } from "./files.js";
import { openDevice, requireFeatures } from "./gpu.js";
import { arranged, checked, copiedBytes, unpacked, widener } from "./inputs.js";
import { buildFor, Program } from "./program.js";
import { sizesOf } from "./sizes.js";
import { arrayUsage, Workspace } from "./workspace.js";

const PLAN_VERSION = 2;

export async function loadModel(files, options = {}) {
  if (![undefined, "int32", "bigint"].includes(options.int64)) throw new TypeError('int64 must be "int32" or "bigint"');
  if (options.device && !options.device.queue) throw new TypeError(`device must be a GPUDevice, got ${kindOf(options.device)}`);
  const plan = await downloadText(files, "plan.json", options, JSON.parse);
  if (plan?.version !== PLAN_VERSION) {
    throw new Error(`plan.json has version ${plan?.version}, and this runner reads version ${PLAN_VERSION}`);
  }
  return Model.load(plan, files, options);
}

class Model {
  #plan;
  #space;
  #program;
  #narrow;
  #wideners = {};
  // The outputs of the latest call, which the next may take as inputs.
  #latest = null;
  // Rejects if the device refused a call that nothing has waited for.
  #unawaited = null;

  static async load(plan, files, options) {
    const space = new Workspace(options.device ?? (await openDevice(plan.features)), !options.device);
    const stop = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, stop.signal]) : stop.signal;
    try {
      requireFeatures(space.device, plan.features);
      const program = new Program(plan, buildFor(plan, space.device), space);
      await program.load(files, { ...options, signal });
      const model = new Model(plan, space, program, options.int64 !== "bigint");
      if (program.record) await model.#read(null, [], (after) => space.device.queue.submit([after.finish()]));
      signal.throwIfAborted();
      return model;
    } catch (error) {
      const cause = space.loss.error ?? error;
      stop.abort();
      space.dispose();
      throw cause;
    }
  }

  constructor(plan, space, program, narrow) {
    const describe = (port) => ({
      name: port.name,
      shape: port.shape.map((size) => (Number.isInteger(size) ? size : null)),
      dtype: narrow && isLong(port) ? "int32" : port.dtype,
    });
    const ranges = ({ shape }) => shape.map((size) => (Array.isArray(size) ? { ...plan.sizes[size] } : null));
    this.inputs = plan.inputs.map((port) => ({ ...describe(port), ...(ranges(port).some(Boolean) && { ranges: ranges(port) }) }));
    this.outputs = plan.outputs.map(describe);
    this.device = space.device;
    this.shaders = program.shaders;
    [this.#plan, this.#space, this.#program, this.#narrow] = [plan, space, program, narrow];
  }

  get dispatches() {
    return this.#program.dispatches;
  }

  async run(...given) {
    const call = this.#checked(given);
    return this.#read(call.layout, call.layout.outputs, (after) => this.#submit(call, after));
  }

  enqueue(...given) {
    const call = this.#checked(given);
    const accepted = this.#space.guarded(() => {
      this.#program.prepare(call.layout);
      this.#submit(call);
    });
    this.#unawaited = Promise.all([this.#unawaited, accepted]).then(() => {});
    this.#unawaited.catch(() => {});
  }

  async runToBuffers(...given) {
    const call = this.#checked(given);
    const narrowed = call.layout.outputs.filter((port) => this.#narrow && isLong(port));
    const buffers = [];
    const submit = (after) => {
      for (const port of call.layout.outputs) {
        const size = narrowed.includes(port) ? 4 * lengthOf(port) : copiedBytes(port);
        buffers.push(withShape(this.device.createBuffer({ label: port.name, size, usage: arrayUsage() }), port));
        if (!narrowed.includes(port)) after.copyBufferToBuffer(this.#program.buffer(port.buffer), 0, buffers.at(-1), 0, size);
      }
      this.#submit(call, after);
    };
    try {
      const values = await this.#read(call.layout, narrowed, submit);
      narrowed.forEach((port, i) => this.device.queue.writeBuffer(buffers[call.layout.outputs.indexOf(port)], 0, values[i]));
      return buffers;
    } catch (error) {
      buffers.forEach((buffer) => buffer.destroy());
      throw error;
    }
  }

  reset() {
    this.#space.throwIfUnusable();
    this.#program.reset();
    // Nothing is left of the calls that were never read, so nor are their faults.
    const { record } = this.#program;
    if (record) this.device.queue.writeBuffer(record, 0, new Uint8Array(record.size));
    this.#latest = this.#unawaited = null;
  }

  dispose() {
    this.#space.dispose();
  }

  /** The call's layout, and for each input the bytes to upload or the buffer to copy. */
  #checked(given) {
    this.#space.throwIfUnusable();
    const ports = this.#plan.inputs;
    const parts = arranged(ports, given).map((value, i) => (this.outputs.includes(value) ? this.#fed(ports[i], value) : unpacked(ports[i], value)));
    const layout = this.#program.layout(sizesOf(this.#plan, parts));
    const sources = layout.inputs.map((port, i) => {
      const { data, isOwn } = parts[i];
      return isOwn ? { data } : { data: checked(port, data, this.#narrow), isNarrow: this.#narrow && isLong(port) };
    });
    return { layout, sources };
  }

  #fed(port, output) {
    const last = this.#latest?.[this.outputs.indexOf(output)];
    if (!last) throw new Error(`input "${port.name}" is an output of the last call, and there has been none`);
    if (last.dtype !== port.dtype) throw new TypeError(`input "${port.name}" is ${signature(port)}, got ${signature(last)}`);
    return { data: this.#program.buffer(last.buffer), shape: last.shape, isOwn: true };
  }

  // This never waits, so calls that overlap cannot disturb each other's buffers.
  #submit({ layout: { inputs, outputs }, sources }, after) {
    let before;
    sources.forEach(({ data, isNarrow }, i) => {
      const [port, target] = [inputs[i], this.#program.buffer(inputs[i].buffer)];
      if (kindOf(data) !== "GPUBuffer") return this.device.queue.writeBuffer(target, 0, data);
      before ??= this.device.createCommandEncoder();
      if (!isNarrow) return before.copyBufferToBuffer(data, 0, target, 0, copiedBytes(port));
      (this.#wideners[port.dtype] ??= widener(this.#space, port.dtype))(before, data, target, lengthOf(port));
    });
    this.#program.submit(before, after);
    this.#latest = outputs;
  }

  /** These outputs, after `submit(encoder)` has sent the work before them. Any fault since the last read rejects. */
  async #read(layout, ports, submit) {
    const [space, program, unawaited] = [this.#space, this.#program, this.#unawaited];
    this.#unawaited = null;
    const outcome = await space.guarded(() => {
      if (layout) program.prepare(layout);
      const { record } = program;
      const sources = ports.map((port) => [program.buffer(port.buffer), copiedBytes(port)]);
      if (record) sources.push([record, record.size]);
      const after = this.device.createCommandEncoder();
      const receive = sources.length ? space.copyOut(after, sources) : null;
      if (record) after.clearBuffer(record);
      submit(after);
      const received = receive?.((places) => {
        try {
          if (record) this.#throwFault(new DataView(...places.at(-1)));
          return ports.map((port, i) => decode(port, ...places[i], this.#narrow));
        } catch (error) {
          return error;
        }
      });
      program.encodeAhead();
      return received ?? [];
    });
    await unawaited;
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }

  /** The record's layout is that of wgsl/core/faults.wgsl. */
  #throwFault(record) {
    const code = record.getUint32(4, true);
    if (!code) return;
    const [before, after] = this.#plan.faults[code];
    throw new RangeError(`${before}${record.getBigInt64(8, true)}${after}${record.getUint32(16, true)}`);
  }
}
