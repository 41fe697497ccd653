// Opens a WebGPU device, and turns the errors that it would only log into exceptions.

export const isFirefox = () => globalThis.navigator?.userAgent?.includes("Firefox");

/** With these features, and with the subgroups, float16 and workgroup memory that a plan's faster shaders may use. */
export async function openDevice(features = []) {
  if (!globalThis.navigator?.gpu) {
    const why = globalThis.isSecureContext === false ? "this page is not on HTTPS or localhost" : "this browser lacks it";
    throw new Error(`WebGPU is not available: ${why}`);
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU is not available: the browser found no GPU that it may use");
  requireFeatures(adapter, features);
  return adapter.requestDevice({
    requiredFeatures: [...features, ...["subgroups", "shader-f16"].filter((name) => adapter.features.has(name))],
    requiredLimits: { maxComputeWorkgroupStorageSize: adapter.limits.maxComputeWorkgroupStorageSize },
  });
}

export function requireFeatures(owner, features) {
  const lacking = features.filter((feature) => !owner.features.has(feature));
  if (lacking.length) throw new Error(`this model needs the WebGPU feature ${lacking.join(" and ")}, which is missing`);
}

/** Calls `work` at once, and resolves to its result when the device has accepted all that it did. */
export async function guarded(device, work) {
  const scopes = ["validation", "internal", "out-of-memory"];
  scopes.forEach((scope) => device.pushErrorScope(scope));
  const result = (async () => work())();
  const stopNudging = nudge(device);
  const [outcome, ...errors] = await Promise.allSettled([result, ...scopes.map(() => device.popErrorScope())]);
  stopNudging();
  const error = errors.find((each) => each.value)?.value;
  if (error) throw new Error(`WebGPU reported an error: ${error.message}`, { cause: error });
  if (outcome.reason) throw outcome.reason;
  return outcome.value;
}

/** Firefox looks for finished work only every 100 ms, and whenever something is submitted. Returns how to stop. */
function nudge(device) {
  if (!isFirefox()) return () => {};
  const timer = setInterval(() => device.queue.submit([]), 1);
  return () => clearInterval(timer);
}

const losses = new WeakMap();

/** An object whose `error` is set once the device is lost. It keeps no model alive, as a handler of its own would. */
export function lossOf(device) {
  if (!losses.has(device)) {
    const loss = {};
    device.lost.then(({ message, reason }) => {
      loss.error = new Error(`the GPU device was lost (${message || reason}); load the model again`);
    });
    losses.set(device, loss);
  }
  return losses.get(device);
}
