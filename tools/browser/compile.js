// What a device has against each shader, as { name: message }.
export async function complaints(device, shaders) {
  const found = {};
  for (const [name, code] of Object.entries(shaders)) {
    device.pushErrorScope("validation");
    device.createShaderModule({ code });
    const error = await device.popErrorScope();
    if (error) found[name] = error.message;
  }
  return found;
}
