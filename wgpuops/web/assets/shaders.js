// Downloads a plan's shaders and makes its pipelines.
import { downloadText } from "./files.js";
import { guarded } from "./gpu.js";

const SHADER_SEPARATOR = /^\/\/ ======== .*\s*/m;

export async function compile(device, plan, files, options) {
  const places = plan.shaders;
  const names = [...new Set(places.map(({ file }) => file))];
  const texts = await Promise.all(names.map((name) => downloadText(files, name, options)));
  const textOf = (file) => texts[names.indexOf(file)];
  const shaders = places.map(({ file, part }) => {
    if (part === undefined) return { name: file, source: textOf(file) };
    return { name: `${file} #${part + 1}`, source: textOf(file).split(SHADER_SEPARATOR)[part] ?? "" };
  });
  const explain = (index) => (cause) => {
    const { file, bytes } = places[index];
    const isShort = new TextEncoder().encode(textOf(file)).length < bytes;
    throw new Error(`${file} ${isShort ? "is truncated, and " : ""}does not compile: ${cause.message}`, { cause });
  };
  const modules = await Promise.all(
    shaders.map(({ name, source }, i) =>
      guarded(device, () => device.createShaderModule({ label: name, code: source })).catch(explain(i)),
    ),
  );
  const pipelines = await Promise.all(
    plan.pipelines.map(({ shader, entryPoint, bindings, constants }) => {
      const visibility = GPUShaderStage.COMPUTE;
      const entries = bindings.map((type, binding) => ({ binding, visibility, buffer: { type } }));
      const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
      const compute = { module: modules[shader], entryPoint, constants };
      return device.createComputePipelineAsync({ layout, compute }).catch(explain(shader));
    }),
  );
  return { shaders, pipelines };
}
