// What a device has against each shader, as { name: message }. `pipelines` also builds each one's pipeline.
export async function complaints(device, shaders, pipelines) {
  const found = {};
  for (const [name, code] of Object.entries(shaders)) {
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code });
    const entryPoint = code.match(/@compute\b[^{]*?\bfn\s+(\w+)/)?.[1];
    if (pipelines) device.createComputePipeline({ layout: "auto", compute: { module, entryPoint } });
    const error = await device.popErrorScope();
    if (error) found[name] = error.message;
  }
  return found;
}
