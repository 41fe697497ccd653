// Exported by wgpuops. model.d.ts describes `load`.

// Converts between the typed arrays that callers use and the elements that the GPU stores.

// For each dtype: how it is stored, how it is returned, and what else an input may be.
const DTYPES = {
  float32: { stored: Float32Array, returned: Float32Array, also: [] },
  float16: { stored: Uint16Array, returned: Float32Array, also: ["Float16Array"] },
  bool: { stored: Uint8Array, returned: Uint8Array, also: [] },
  int32: { stored: Int32Array, returned: Int32Array, also: ["BigInt64Array"] },
  uint32: { stored: Uint32Array, returned: Uint32Array, also: ["Int32Array"] },
  int16: { stored: Int16Array, returned: Int32Array, also: ["Int16Array"] },
  uint16: { stored: Uint16Array, returned: Int32Array, also: ["Uint16Array"] },
  int8: { stored: Int8Array, returned: Int32Array, also: ["Int8Array"] },
  uint8: { stored: Uint8Array, returned: Int32Array, also: ["Uint8Array", "Uint8ClampedArray"] },
};

const roundUp = (value, step) => Math.ceil(value / step) * step;
const lengthOf = ({ shape }) => shape.reduce((product, size) => product * size, 1);
const bytesOf = (port) => lengthOf(port) * DTYPES[port.dtype].stored.BYTES_PER_ELEMENT;
const signature = ({ dtype, shape }) => `${dtype}[${shape.join(", ")}]`;
// Unlike instanceof, this knows arrays that come from another frame.
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** An input's elements as the GPU stores them. Throws if its type, its length or a value does not fit. */
function encode(port, values) {
  const { stored, returned, also } = DTYPES[port.dtype];
  const kind = kindOf(values);
  const input = `input "${port.name}" is ${signature(port)}`;
  if (kind !== returned.name && !also.includes(kind)) {
    throw new TypeError(`${input}: expected ${[returned.name, ...also].join(", ")} or GPUBuffer, got ${kind}`);
  }
  if (values.length !== lengthOf(port)) {
    throw new RangeError(`${input}: expected ${lengthOf(port)} elements, got ${values.length}`);
  }
  if (port.dtype === "bool") return values.map(Boolean);
  if (port.dtype === "float16") return kind === "Float16Array" ? values : toHalves(values);
  if (kind === stored.name || kind === "Uint8ClampedArray") return values;
  const narrowed = new stored(values.length);
  for (let i = 0; i < values.length; i++) {
    const value = (narrowed[i] = Number(values[i]));
    if (narrowed[i] !== value) throw new RangeError(`${input}: element ${i} is ${values[i]}, which does not fit`);
  }
  return narrowed;
}

/** A copy of the array that is stored `offset` bytes into an ArrayBuffer. */
function decode(port, buffer, offset) {
  const { stored, returned } = DTYPES[port.dtype];
  const values = new stored(buffer, offset, lengthOf(port));
  return port.dtype === "float16" ? fromHalves(values) : new returned(values);
}

// Float16Array is too recent to rely on.
function toHalves(floats) {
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

function fromHalves(halves) {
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

// Downloads an export's files. `files` maps each name to its URL.

async function request(files, name, { fetch = globalThis.fetch, signal }) {
  if (!Object.hasOwn(files, name)) throw new Error(`${name} belongs to another export; reload without the cache`);
  const response = await fetch(files[name], { signal }).catch((cause) => {
    signal?.throwIfAborted();
    const advice = String(files[name]).startsWith("file:") ? "; serve the folder over HTTP" : "";
    throw new Error(`${name} could not be downloaded (${cause.message})${advice}`, { cause });
  });
  if (!response.ok) throw new Error(`${name} could not be downloaded (HTTP ${response.status})`);
  return response;
}

async function receive(files, name, options, consume) {
  const response = await request(files, name, options);
  return consume(response).catch((cause) => {
    options.signal?.throwIfAborted();
    throw new Error(`${name} is truncated or damaged: ${cause.message}`, { cause });
  });
}

const downloadText = (files, name, options = {}) => receive(files, name, options, (body) => body.text());
const downloadJson = (files, name, options = {}) => receive(files, name, options, (body) => body.json());

/** An ArrayBuffer of exactly `bytes`. `onBytes` is told the size of each piece that arrives. */
function downloadBytes(files, { file, bytes }, options = {}, onBytes = () => {}) {
  return receive(files, file, options, async (response) => {
    const data = new Uint8Array(bytes);
    const reader = response.body.getReader();
    let received = 0;
    for (let piece; (piece = (await reader.read()).value); received += piece.length) {
      if (received + piece.length > bytes) throw new Error(`expected ${bytes} bytes, got more`);
      data.set(piece, received);
      onBytes(piece.length);
    }
    if (received < bytes) throw new Error(`expected ${bytes} bytes, got ${received}`);
    return data.buffer;
  });
}

// Opens a WebGPU device, and turns the errors that it would only log into exceptions.

async function openDevice(features = []) {
  if (!globalThis.navigator?.gpu) {
    const why = globalThis.isSecureContext === false ? "this page is not on HTTPS or localhost" : "this browser lacks it";
    throw new Error(`WebGPU is not available: ${why}`);
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU is not available: the browser found no GPU that it may use");
  requireFeatures(adapter, features);
  return adapter.requestDevice({ requiredFeatures: features });
}

function requireFeatures(owner, features) {
  const lacking = features.filter((feature) => !owner.features.has(feature));
  if (lacking.length) throw new Error(`this model needs the WebGPU feature ${lacking.join(" and ")}, which is missing`);
}

/** Calls `work` at once, and resolves to its result when the device has accepted all that it did. */
async function guarded(device, work) {
  const scopes = ["validation", "internal", "out-of-memory"];
  scopes.forEach((scope) => device.pushErrorScope(scope));
  const result = (async () => work())();
  const [outcome, ...errors] = await Promise.allSettled([result, ...scopes.map(() => device.popErrorScope())]);
  const error = errors.find((each) => each.value)?.value;
  if (error) throw new Error(`WebGPU reported an error: ${error.message}`, { cause: error });
  if (outcome.reason) throw outcome.reason;
  return outcome.value;
}

const losses = new WeakMap();

/** An object whose `error` is set once the device is lost. It keeps no model alive, as a handler of its own would. */
function lossOf(device) {
  if (!losses.has(device)) {
    const loss = {};
    device.lost.then(({ message, reason }) => {
      loss.error = new Error(`the GPU device was lost (${message || reason}); load the model again`);
    });
    losses.set(device, loss);
  }
  return losses.get(device);
}

// Replays a plan: buffers, shaders and dispatches that Python worked out. Nothing here knows what they compute.

const PLAN_VERSION = 1;
const PARALLEL_DOWNLOADS = 4;
const SHADER_SEPARATOR = /^\/\/ ======== .*\s*/m;

async function loadModel(files, options = {}) {
  const plan = await downloadJson(files, "plan.json", options);
  if (plan?.version !== PLAN_VERSION) {
    throw new Error(`plan.json has version ${plan?.version}, and this runner reads version ${PLAN_VERSION}`);
  }
  return Model.load(plan, files, options);
}

class Model {
  #plan;
  #ownsDevice;
  #loss;
  #disposed = false;
  #owned = new Set();
  #buffers;
  #commands;
  #idleStaging = [];

  static async load(plan, files, options) {
    const model = new Model(plan, options.device ?? (await openDevice(plan.features)), !options.device);
    const stop = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, stop.signal]) : stop.signal;
    try {
      await model.#prepare(files, { ...options, signal });
      signal.throwIfAborted();
      return model;
    } catch (error) {
      const cause = model.#loss.error ?? error;
      stop.abort();
      model.dispose();
      throw cause;
    }
  }

  constructor(plan, device, ownsDevice) {
    const describe = ({ name, shape, dtype }) => ({ name, shape: [...shape], dtype });
    this.inputs = plan.inputs.map(describe);
    this.outputs = plan.outputs.map(describe);
    this.device = device;
    this.dispatches = plan.launches.length;
    this.#plan = plan;
    this.#ownsDevice = ownsDevice;
    this.#loss = lossOf(device);
  }

  async run(...given) {
    const inputs = this.#checked(given);
    const ports = this.#plan.outputs;
    let staging;
    try {
      await this.#guarded(() => {
        const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
        staging = this.#idleStaging.pop() ?? ports.map((port) => this.#allocate(copiedBytes(port) || 4, usage));
        this.#submit(inputs, staging);
        return Promise.all(staging.map((buffer) => buffer.mapAsync(GPUMapMode.READ)));
      });
    } catch (error) {
      staging?.forEach((buffer) => this.#release(buffer));
      throw error;
    }
    this.#throwIfUnusable();
    const outputs = ports.map((port, i) => decode(port, staging[i].getMappedRange(), 0));
    staging.forEach((buffer) => buffer.unmap());
    this.#idleStaging.push(staging);
    return outputs;
  }

  async runToBuffers(...given) {
    const inputs = this.#checked(given);
    return this.#guarded(() => {
      const outputs = this.#plan.outputs.map((port) =>
        this.device.createBuffer({ label: port.name, size: copiedBytes(port), usage: arrayUsage() }),
      );
      this.#submit(inputs, outputs);
      return outputs;
    });
  }

  dispose() {
    this.#disposed = true;
    this.#owned.forEach((buffer) => this.#release(buffer));
    if (this.#ownsDevice) this.device.destroy();
  }

  async #prepare(files, options) {
    const plan = this.#plan;
    requireFeatures(this.device, plan.features);
    await this.#guarded(() => (this.#buffers = plan.buffers.map((size) => this.#allocate(size, arrayUsage()))));
    const [pipelines] = await Promise.all([this.#compile(files, options), this.#uploadWeights(files, options)]);
    await this.#guarded(() => {
      const commands = this.#bind([...plan.setup, ...plan.launches], pipelines);
      this.#commands = commands.splice(plan.setup.length);
      this.device.queue.submit([this.#encode(this.device.createCommandEncoder(), commands).finish()]);
      plan.spent.forEach((index) => this.#release(this.#buffers[index]));
      return this.device.queue.onSubmittedWorkDone();
    });
  }

  async #compile(files, options) {
    const { device } = this;
    const { shaders, pipelines } = this.#plan;
    const names = [...new Set(shaders.map(({ file }) => file))];
    const texts = await Promise.all(names.map((name) => downloadText(files, name, options)));
    const textOf = (file) => texts[names.indexOf(file)];
    this.shaders = shaders.map(({ file, part }) => {
      if (part === undefined) return { name: file, source: textOf(file) };
      return { name: `${file} #${part + 1}`, source: textOf(file).split(SHADER_SEPARATOR)[part] ?? "" };
    });
    const explain = (index) => (cause) => {
      const { file, bytes } = shaders[index];
      const isShort = new TextEncoder().encode(textOf(file)).length < bytes;
      throw new Error(`${file} ${isShort ? "is truncated, and " : ""}does not compile: ${cause.message}`, { cause });
    };
    const modules = await Promise.all(
      this.shaders.map(({ name, source }, i) =>
        guarded(device, () => device.createShaderModule({ label: name, code: source })).catch(explain(i)),
      ),
    );
    return Promise.all(
      pipelines.map(({ shader, entryPoint, bindings, constants }) => {
        const visibility = GPUShaderStage.COMPUTE;
        const entries = bindings.map((type, binding) => ({ binding, visibility, buffer: { type } }));
        const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
        const compute = { module: modules[shader], entryPoint, constants };
        return device.createComputePipelineAsync({ layout, compute }).catch(explain(shader));
      }),
    );
  }

  async #uploadWeights(files, options) {
    const total = this.#plan.weights.reduce((sum, shard) => sum + shard.bytes, 0);
    let loaded = 0;
    const report = (bytes) => {
      loaded += bytes;
      options.onProgress?.({ loaded, total });
    };
    report(0);
    const shards = this.#plan.weights.values();
    const work = async () => {
      for (const shard of shards) {
        const data = await downloadBytes(files, shard, options, report);
        await this.#guarded(() => {
          let start = 0;
          for (const [buffer, offset, size] of shard.pieces) {
            this.device.queue.writeBuffer(this.#buffers[buffer], offset, data, start, size);
            start += size;
          }
        });
      }
    };
    await Promise.all(Array.from({ length: PARALLEL_DOWNLOADS }, work));
  }

  #bind(launches, pipelines) {
    return launches.map(({ pipeline: index, ranges, params, grid, flush }) => {
      const pipeline = pipelines[index];
      const resources = ranges.map(([buffer, offset, size]) => ({ buffer: this.#buffers[buffer], offset, size }));
      if (params) {
        const buffer = this.#allocate(4 * params.length, GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST);
        this.device.queue.writeBuffer(buffer, 0, new Uint32Array(params));
        resources.push({ buffer });
      }
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      const group = this.device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
      return { pipeline, group, grid, flush };
    });
  }

  /** Each input as a GPUBuffer, or as the elements to upload. */
  #checked(given) {
    this.#throwIfUnusable();
    const ports = this.#plan.inputs;
    const names = ports.map((port) => port.name);
    const listed = names.join(", ") || "none";
    if (given.length === 1 && kindOf(given[0]) === "Object") {
      const [named] = given;
      const unknown = Object.keys(named).find((name) => !names.includes(name));
      if (unknown !== undefined) throw new TypeError(`there is no input "${unknown}"; the inputs are ${listed}`);
      const absent = names.find((name) => !Object.hasOwn(named, name));
      if (absent !== undefined) throw new TypeError(`input "${absent}" is missing; the inputs are ${listed}`);
      given = names.map((name) => named[name]);
    }
    if (given.length !== ports.length) {
      throw new TypeError(`expected ${ports.length} input${ports.length === 1 ? "" : "s"} (${listed}), got ${given.length}`);
    }
    return ports.map((port, i) => (kindOf(given[i]) === "GPUBuffer" ? checkedBuffer : encode)(port, given[i]));
  }

  // This never waits, so calls that overlap cannot disturb each other's buffers.
  #submit(inputs, targets) {
    const { queue } = this.device;
    let encoder = this.device.createCommandEncoder();
    const copy = (source, target, port) => encoder.copyBufferToBuffer(source, 0, target, 0, copiedBytes(port));
    this.#plan.inputs.forEach((port, i) => {
      if (kindOf(inputs[i]) === "GPUBuffer") copy(inputs[i], this.#buffers[port.buffer], port);
      else queue.writeBuffer(this.#buffers[port.buffer], 0, inWholeWords(inputs[i]));
    });
    encoder = this.#encode(encoder, this.#commands);
    this.#plan.outputs.forEach((port, i) => copy(this.#buffers[port.buffer], targets[i], port));
    queue.submit([encoder.finish()]);
  }

  /** Long work goes in several submissions, so that no watchdog fires. Returns the encoder that holds the last. */
  #encode(encoder, commands) {
    let pass = encoder.beginComputePass();
    for (const { pipeline, group, grid, flush } of commands) {
      if (flush) {
        pass.end();
        this.device.queue.submit([encoder.finish()]);
        encoder = this.device.createCommandEncoder();
        pass = encoder.beginComputePass();
      }
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(...grid);
    }
    pass.end();
    return encoder;
  }

  async #guarded(work) {
    this.#throwIfUnusable();
    try {
      return await guarded(this.device, work);
    } catch (error) {
      // A failed mapping can be reported a moment before the loss that caused it.
      await new Promise((resolve) => setTimeout(resolve, 50));
      throw error;
    } finally {
      this.#throwIfUnusable();
    }
  }

  #throwIfUnusable() {
    if (this.#disposed) throw new Error("this model has been disposed");
    if (this.#loss.error) throw this.#loss.error;
  }

  #allocate(size, usage) {
    const buffer = this.device.createBuffer({ size, usage });
    this.#owned.add(buffer);
    return buffer;
  }

  #release(buffer) {
    this.#owned.delete(buffer);
    buffer.destroy();
  }
}

const copiedBytes = (port) => roundUp(bytesOf(port), 4);
const arrayUsage = () => GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

function checkedBuffer(port, buffer) {
  const input = `input "${port.name}" is ${signature(port)}`;
  const size = copiedBytes(port);
  if (buffer.size < size) throw new RangeError(`${input}: its GPUBuffer needs ${size} bytes, and has ${buffer.size}`);
  if (!(buffer.usage & GPUBufferUsage.COPY_SRC)) throw new TypeError(`${input}: its GPUBuffer needs the usage COPY_SRC`);
  return buffer;
}

function inWholeWords(values) {
  if (values.byteLength % 4 === 0) return values;
  const padded = new Uint8Array(roundUp(values.byteLength, 4));
  padded.set(new Uint8Array(values.buffer, values.byteOffset, values.byteLength));
  return padded;
}

// Each URL is spelt out, so that bundlers find the file.
const FILES = {
  "weights-ee0053802d.bin": new URL("./weights-ee0053802d.bin", import.meta.url),
  "shaders/elementwise-203277d908.wgsl": new URL("./shaders/elementwise-203277d908.wgsl", import.meta.url),
  "plan.json": new URL("./plan.json", import.meta.url),
};

export const load = (options) => loadModel(FILES, options);
