// A plan on a device: buffers, shaders and dispatches that Python worked out. Nothing here knows what they compute.
import { compile } from "./shaders.js";
import { streamWeights } from "./weights.js";

// Loading waits for the GPU whenever it has finished with this much, so that no weight is held twice for long.
const SPENT_BYTES = 32 << 20;

export class Program {
  #plan;
  #space;
  #buffers = [];
  #pipelines;
  #commands;
  #ahead;

  constructor(plan, space) {
    this.#plan = plan;
    this.#space = space;
  }

  async load(files, options) {
    const [plan, space] = [this.#plan, this.#space];
    const [{ shaders, pipelines }] = await Promise.all([
      compile(space.device, plan, files, options),
      streamWeights(plan.weights, files, options, (data, start) => space.guarded(() => this.#fill(data, start))),
    ]);
    [this.shaders, this.#pipelines] = [shaders, pipelines];
    await this.#setUp();
    await space.guarded(() => {
      this.#commands = plan.launches.map((launch) => this.#bind(launch));
      this.reset();
      this.encodeAhead();
    });
  }

  buffer(index) {
    return (this.#buffers[index] ??= this.#space.allocate(this.#plan.buffers[index]));
  }

  /** Where shaders report a fault, if any can. */
  get record() {
    return this.#plan.record === null ? null : this.buffer(this.#plan.record);
  }

  reset() {
    const { device } = this.#space;
    const encoder = device.createCommandEncoder();
    for (const [index, first] of this.#plan.state) {
      const buffer = this.buffer(index);
      if (first === null) encoder.clearBuffer(buffer);
      else encoder.copyBufferToBuffer(this.buffer(first), 0, buffer, 0, buffer.size);
    }
    device.queue.submit([encoder.finish()]);
  }

  /** Submits one call's dispatches between two encoders' commands. Long work goes in parts, so no watchdog fires. */
  submit(before, after) {
    const parts = (this.#ahead ?? this.#encode(this.#commands)).map((part) => [part]);
    this.#ahead = null;
    if (before) parts[0].unshift(before.finish());
    if (after) parts.at(-1).push(after.finish());
    parts.forEach((part) => this.#space.device.queue.submit(part));
  }

  /** For while the GPU is busy with the last call. */
  encodeAhead() {
    this.#ahead ??= this.#encode(this.#commands);
  }

  #fill(data, start) {
    const { queue } = this.#space.device;
    for (const [index, first, bytes] of this.#plan.fills) {
      const [from, to] = [Math.max(first, start), Math.min(first + bytes, start + data.byteLength)];
      if (from < to) queue.writeBuffer(this.buffer(index), from - first, data, from - start, to - from);
    }
    // The browser keeps its own copy of a write until the GPU has it.
    queue.submit([]);
    return queue.onSubmittedWorkDone();
  }

  async #setUp() {
    const space = this.#space;
    const { queue } = space.device;
    const pending = this.#plan.setup.toReversed();
    while (pending.length) {
      await space.guarded(() => {
        const [commands, spent] = [[], []];
        for (let bytes = 0; pending.length && bytes < SPENT_BYTES; ) {
          const { frees = [], ...launch } = pending.pop();
          commands.push(this.#bind(launch));
          for (const index of frees) bytes += this.#plan.buffers[index];
          spent.push(...frees.map((index) => this.buffer(index)));
        }
        this.#encode(commands).forEach((part) => queue.submit([part]));
        [...spent, ...commands.flatMap(({ uniform }) => uniform ?? [])].forEach((buffer) => space.release(buffer));
        return queue.onSubmittedWorkDone();
      });
    }
  }

  #bind({ pipeline: index, ranges, params, grid, flush }) {
    const { device } = this.#space;
    const pipeline = this.#pipelines[index];
    const resources = ranges.map(([buffer, offset, size]) => ({ buffer: this.buffer(buffer), offset, size }));
    const uniform = params && this.#space.allocate(4 * params.length, GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST);
    if (uniform) {
      device.queue.writeBuffer(uniform, 0, new Uint32Array(params));
      resources.push({ buffer: uniform });
    }
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    return { pipeline, group, uniform, grid, flush };
  }

  #encode(commands) {
    const parts = [[]];
    for (const command of commands) (command.flush ? parts.push([command]) : parts.at(-1).push(command));
    return parts.map((part) => {
      const encoder = this.#space.device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const { pipeline, group, grid } of part) {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, group);
        pass.dispatchWorkgroups(...grid);
      }
      pass.end();
      return encoder.finish();
    });
  }
}
