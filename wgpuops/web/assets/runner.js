// Replays a plan: buffers, shaders and dispatches that Python worked out. Nothing here knows what they compute.
import { bytesOf, decode, encode, kindOf, roundUp, signature } from "./arrays.js";
import { downloadBytes, downloadJson, downloadText } from "./files.js";
import { guarded, lossOf, openDevice, requireFeatures } from "./gpu.js";

const PLAN_VERSION = 1;
const PARALLEL_DOWNLOADS = 4;
const SHADER_SEPARATOR = /^\/\/ ======== .*\s*/m;

export async function loadModel(files, options = {}) {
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
