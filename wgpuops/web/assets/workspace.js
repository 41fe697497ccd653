// One model's use of a device: the buffers that it owns, reading them, and its end.
import { roundUp } from "./arrays.js";
import { guarded, lossOf } from "./gpu.js";

const IDLE_STAGING = 4;

export const arrayUsage = () => GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

export class Workspace {
  #ownsDevice;
  #disposed = false;
  #owned = new Set();
  #idle = [];

  constructor(device, ownsDevice) {
    this.device = device;
    this.loss = lossOf(device);
    this.#ownsDevice = ownsDevice;
  }

  allocate(size, usage = arrayUsage()) {
    const buffer = this.device.createBuffer({ size, usage });
    this.#owned.add(buffer);
    return buffer;
  }

  release(buffer) {
    this.#owned.delete(buffer);
    buffer.destroy();
  }

  dispose() {
    this.#disposed = true;
    this.#owned.forEach((buffer) => this.release(buffer));
    if (this.#ownsDevice) this.device.destroy();
  }

  throwIfUnusable() {
    if (this.#disposed) throw new Error("this model has been disposed");
    if (this.loss.error) throw this.loss.error;
  }

  async guarded(work) {
    this.throwIfUnusable();
    try {
      return await guarded(this.device, work);
    } catch (error) {
      // A failed mapping can be reported a moment before the loss that caused it.
      await new Promise((resolve) => setTimeout(resolve, 50));
      throw error;
    } finally {
      this.throwIfUnusable();
    }
  }

  /**
   * Copies each [buffer, bytes] for the host, with as few mappings as the device allows. Once the encoder has been
   * submitted, call the result with a function, which gets each as [ArrayBuffer, offset] for as long as it runs.
   */
  copyOut(encoder, sources) {
    const sizes = [0];
    const places = sources.map(([, bytes]) => {
      if (sizes.at(-1) + bytes > this.device.limits.maxBufferSize) sizes.push(0);
      const last = sizes.length - 1;
      return [last, (sizes[last] += roundUp(bytes, 8)) - roundUp(bytes, 8)];
    });
    const stagings = sizes.map((size) => this.#staging(size || 8));
    places.forEach(([index, at], i) => encoder.copyBufferToBuffer(sources[i][0], 0, stagings[index], at, sources[i][1]));
    return async (use) => {
      try {
        await Promise.all(stagings.map((buffer, i) => buffer.mapAsync(GPUMapMode.READ, 0, sizes[i] || 8)));
      } catch (error) {
        stagings.forEach((buffer) => this.release(buffer));
        throw error;
      }
      try {
        const mapped = stagings.map((buffer, i) => buffer.getMappedRange(0, sizes[i] || 8));
        return use(places.map(([index, at]) => [mapped[index], at]));
      } finally {
        stagings.forEach((buffer) => buffer.unmap());
        this.#idle.push(...stagings);
        while (this.#idle.length > IDLE_STAGING) this.release(this.#idle.shift());
      }
    };
  }

  #staging(size) {
    const index = this.#idle.findLastIndex((buffer) => buffer.size >= size);
    if (index >= 0) return this.#idle.splice(index, 1)[0];
    return this.allocate(size, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
  }
}
