// A build on a device: buffers, shaders and dispatches that Python worked out. Nothing here knows what they compute.
import { roundUp } from "./arrays.js";
import { isFirefox } from "./gpu.js";
import { compile } from "./shaders.js";
import { caseFor, numberFrom } from "./sizes.js";
import { streamWeights } from "./weights.js";

// Loading waits for the GPU whenever it has finished with this much, so that no weight is held twice for long.
const SPENT_BYTES = 32 << 20;
// A buffer whose size varies may always stay this large.
const SLACK_BYTES = 1 << 20;
const MOST_BOUND_BYTES = 128 << 20;
const UNIFORM_ALIGNMENT = 256;
const WORK_PER_BYTE = 8;

/** The first build that suits the device. Firefox compiles large workgroup arrays too slowly for any but the last. */
export function buildFor(plan, { features, limits, adapterInfo }) {
  const isCapable = features.has("subgroups") && !isFirefox();
  const offers = (needs) =>
    needs.vendors.includes(adapterInfo?.vendor) &&
    needs.workgroupBytes <= limits.maxComputeWorkgroupStorageSize &&
    (needs.features ?? []).every((name) => features.has(name)) &&
    (needs.language ?? []).every((name) => globalThis.navigator?.gpu?.wgslLanguageFeatures?.has(name));
  return plan.builds.find(({ needs }) => !needs || (isCapable && offers(needs)));
}

export class Program {
  #plan;
  #build;
  #space;
  #buffers = [];
  // Replaced by larger or smaller ones, but the next call may still read them.
  #retired = [];
  #pipelines;
  // For each list of launches, its uniform buffer and the bind groups that it last ran with.
  #bound = new Map();
  #layout;
  #prepared;
  #commands;
  #ahead;

  constructor(plan, build, space) {
    [this.#plan, this.#build, this.#space] = [plan, build, space];
  }

  async load(files, options) {
    const [plan, { setup, cases }, space] = [this.#plan, this.#build, this.#space];
    const launches = [...setup, ...cases.flatMap((each) => each.launches)];
    const [{ shaders, pipelines }] = await Promise.all([
      compile(space.device, plan, new Set(launches.map((each) => each.pipeline)), files, options),
      streamWeights(plan.weights, files, options, (data, start) => space.guarded(() => this.#fill(data, start))),
    ]);
    [this.shaders, this.#pipelines] = [shaders, pipelines];
    await this.#setUp();
    await space.guarded(() => {
      this.reset();
      if (!plan.sizes.length) this.prepare(this.layout([]));
    });
  }

  buffer(index) {
    return (this.#buffers[index] ??= this.#space.allocate(roundUp(this.#build.buffers[index] || 1, 16)));
  }

  /** Where shaders report a fault, if any can. */
  get record() {
    return this.#build.record === null ? null : this.buffer(this.#build.record);
  }

  get dispatches() {
    return (this.#prepared?.chosen ?? this.#build.cases[0]).launches.length;
  }

  /** What a call at these sizes runs, and its ports with their shapes and buffers. */
  layout(sizes) {
    if (this.#layout?.key === `${sizes}`) return this.#layout;
    const [chosen, number] = caseFor(this.#build.cases, sizes);
    const placed = (side, shapeOf) =>
      this.#plan[side].map((port, i) => ({ ...port, shape: shapeOf(port, i).map(number), buffer: this.#build[side][i] }));
    const [inputs, outputs] = [placed("inputs", (port) => port.shape), placed("outputs", (_, i) => chosen.shapes[i])];
    return (this.#layout = { key: `${sizes}`, chosen, number, inputs, outputs });
  }

  /** Makes the buffers, parameters and commands those of this layout. */
  prepare(layout) {
    if (layout === this.#prepared) return;
    this.#prepared = this.#ahead = null;
    for (const [index, bytes] of layout.chosen.buffers) this.#fit(index, layout.number(bytes));
    this.#commands = this.#bind(layout.chosen.launches, layout.number);
    this.#prepared = layout;
  }

  reset() {
    const { device } = this.#space;
    const encoder = device.createCommandEncoder();
    for (const [index, first] of this.#build.state) {
      const buffer = this.buffer(index);
      if (first === null) encoder.clearBuffer(buffer);
      else encoder.copyBufferToBuffer(this.buffer(first), 0, buffer, 0, buffer.size);
    }
    device.queue.submit([encoder.finish()]);
  }

  /** Submits one call's dispatches between two encoders' commands. */
  submit(before, after) {
    const parts = (this.#ahead ?? this.#encode(this.#commands)).map((part) => [part]);
    this.#ahead = null;
    if (before) parts[0].unshift(before.finish());
    if (after) parts.at(-1).push(after.finish());
    parts.forEach((part) => this.#space.device.queue.submit(part));
    this.#retired.splice(0).forEach((buffer) => this.#space.release(buffer));
  }

  /** For while the GPU is busy with the last call. */
  encodeAhead() {
    if (this.#prepared) this.#ahead ??= this.#encode(this.#commands);
  }

  #fit(index, bytes) {
    const old = this.#buffers[index];
    if (old && old.size >= bytes && old.size <= 4 * bytes + SLACK_BYTES) return;
    const most = this.#space.device.limits.maxBufferSize;
    if (bytes > most) throw new RangeError(`at these sizes an array needs ${bytes} bytes, and the device allows ${most}`);
    if (old) this.#retired.push(old);
    // With room to grow, so that a length that creeps up seldom needs new buffers.
    this.#buffers[index] = this.#space.allocate(Math.min(roundUp(1.25 * bytes + 4096, 16), most));
  }

  #fill(data, start) {
    const { queue } = this.#space.device;
    for (const [index, first, bytes] of this.#build.fills) {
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
    const pending = this.#build.setup.toReversed();
    while (pending.length) {
      const [launches, spent] = [[], []];
      for (let bytes = 0; pending.length && bytes < SPENT_BYTES; ) {
        launches.push(pending.pop());
        const { frees = [] } = launches.at(-1);
        spent.push(...frees);
        for (const index of frees) bytes += this.#build.buffers[index];
      }
      await space.guarded(() => {
        this.#encode(this.#bind(launches, numberFrom([]))).forEach((part) => queue.submit([part]));
        [...spent.map((index) => this.buffer(index)), this.#bound.get(launches).uniform].forEach((each) => space.release(each));
        this.#bound.delete(launches);
        return queue.onSubmittedWorkDone();
      });
    }
  }

  #bind(launches, number) {
    const { device } = this.#space;
    if (!this.#bound.has(launches)) {
      const offsets = [0];
      for (const { params = [] } of launches) offsets.push(offsets.at(-1) + roundUp(4 * params.length, UNIFORM_ALIGNMENT));
      const uniform = this.#space.allocate(offsets.at(-1), GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST);
      this.#bound.set(launches, { uniform, offsets, groups: [] });
    }
    const { uniform, offsets, groups } = this.#bound.get(launches);
    const words = new Uint32Array(uniform.size / 4);
    const commands = launches.map(({ pipeline: index, ranges, params, grid, flops = 0, loose }, i) => {
      const pipeline = this.#pipelines[index];
      let bytes = 0;
      const resources = ranges.map(([slot, start, length]) => {
        const [buffer, offset, size] = [this.buffer(slot), number(start), roundUp(number(length), 4)];
        bytes += size;
        // Binding all the rest lets a bind group serve many sizes.
        const rest = Math.min(buffer.size - offset, MOST_BOUND_BYTES);
        return { buffer, offset, size: loose && Array.isArray(length) ? rest : size };
      });
      if (params) {
        words.set(params.map(number), offsets[i] / 4);
        resources.push({ buffer: uniform, offset: offsets[i], size: 4 * params.length });
      }
      if (!groups[i]?.resources.every((old, at) => isSameRange(old, resources[at]))) {
        const entries = resources.map((resource, binding) => ({ binding, resource }));
        groups[i] = { resources, group: device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }) };
      }
      return { pipeline, group: groups[i].group, grid: grid.map(number), work: Math.max(number(flops), WORK_PER_BYTE * bytes) };
    });
    device.queue.writeBuffer(uniform, 0, words);
    return commands.filter(({ grid }) => !grid.includes(0));
  }

  /** Long work goes in several command buffers, each submitted alone, so that no watchdog fires. */
  #encode(commands) {
    const parts = [[]];
    let work = 0;
    for (const command of commands) {
      if (work && work + command.work > this.#plan.maxWork) {
        parts.push([]);
        work = 0;
      }
      work += command.work;
      parts.at(-1).push(command);
    }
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

const isSameRange = (a, b) => a.buffer === b.buffer && a.offset === b.offset && a.size === b.size;
