// Downloads a plan's shaders and makes its pipelines.
import { downloadText } from "./files.js";
import { guarded } from "./gpu.js";

const SHADER_SEPARATOR = /^\/\/ ======== .*\s*/m;

/** The pipelines that are `wanted`, by their indices in the plan, and the shaders that they use. */
export async function compile(device, plan, wanted, files, options) {
  const { subgroupMinSize, subgroupMaxSize } = device.adapterInfo ?? {};
  const width = device.features.has("subgroups") && subgroupMinSize === subgroupMaxSize ? subgroupMinSize : 0;
  const texts = {};
  const modules = [];

  async function moduleOf({ file, bytes, part }) {
    const text = await (texts[file] ??= downloadText(files, file, options));
    const [name, source] = part === undefined ? [file, text] : [`${file} #${part + 1}`, text.split(SHADER_SEPARATOR)[part] ?? ""];
    const explain = (cause) => {
      const isShort = new TextEncoder().encode(text).length < bytes;
      throw new Error(`${file} ${isShort ? "is truncated, and " : ""}does not compile: ${cause.message}`, { cause });
    };
    const module = await guarded(device, () => device.createShaderModule({ label: name, code: source })).catch(explain);
    return { name, source, module, explain };
  }

  const pipelines = plan.pipelines.map(async ({ shader, withSubgroups, entryPoint, bindings, constants }, index) => {
    if (!wanted.has(index)) return null;
    if (width && withSubgroups?.width === width) shader = withSubgroups.shader;
    const { module, explain } = await (modules[shader] ??= moduleOf(plan.shaders[shader]));
    const entries = bindings.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } }));
    const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
    return device.createComputePipelineAsync({ layout, compute: { module, entryPoint, constants } }).catch(explain);
  });
  return {
    pipelines: await Promise.all(pipelines),
    shaders: (await Promise.all(modules.flat())).map(({ name, source }) => ({ name, source })),
  };
}
