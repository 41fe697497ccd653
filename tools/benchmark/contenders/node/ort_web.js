import { readFileSync } from "node:fs";

// Whenever its event loop is empty, Node waits for V8 to finish optimising the WebAssembly, which takes half a minute.
setInterval(() => {}, 1000);

// The package gives Node a build without WebGPU. Of the others, only this one can capture a graph.
const dist = (name) => new URL(name, import.meta.resolve("onnxruntime-web"));
const ort = await import(dist("ort.all.min.mjs"));
Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: readFileSync(dist("ort-wasm-simd-threaded.jsep.wasm")) });
ort.env.logLevel = "error";

// Dawn for Node refuses shared memory, which a browser takes.
const { writeBuffer } = GPUQueue.prototype;
GPUQueue.prototype.writeBuffer = function (target, at, data, start = 0, count = undefined) {
  if (data instanceof SharedArrayBuffer) data = new Uint8Array(data);
  if (!(data.buffer instanceof SharedArrayBuffer)) return writeBuffer.apply(this, arguments);
  return writeBuffer.call(this, target, at, data.slice(start, count === undefined ? count : start + count));
};

export async function prepare({ model, capture }, inputs) {
  const options = capture ? { enableGraphCapture: true, preferredOutputLocation: "gpu-buffer" } : {};
  const session = await ort.InferenceSession.create(readFileSync(model), { executionProviders: ["webgpu"], ...options });
  const device = await ort.env.webgpu.device;
  const feeds = {};
  for (const [name, { data, shape }] of Object.entries(inputs)) {
    const dataType = data instanceof BigInt64Array ? "int64" : "float32";
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    feeds[name] = capture
      ? ort.Tensor.fromGpuBuffer(device.createBuffer({ size: data.byteLength, usage }), { dataType, dims: shape })
      : new ort.Tensor(dataType, data, shape);
  }
  return async () => {
    if (capture) for (const name in feeds) device.queue.writeBuffer(feeds[name].gpuBuffer, 0, inputs[name].data);
    const output = (await session.run(feeds))[session.outputNames[0]];
    return { data: await output.getData(), shape: output.dims };
  };
}
