// Gives Node a browser's WebGPU, through Dawn, then prepares one job and times it on request. See ../in_node.py.
import { readFileSync, readSync, writeFileSync, writeSync } from "node:fs";
import { create, globals } from "webgpu";

const job = JSON.parse(process.argv[2]);
// Dawn crashes if `gpu` is collected. A browser keeps the bounds checks, so they stay on.
const navigator = { gpu: create(job.flags ?? []), userAgent: "Node" };
Object.defineProperty(Object.assign(globalThis, globals), "navigator", { value: navigator });

// Dawn logs to stdout too.
const answer = (value) => writeSync(1, `\nanswer ${JSON.stringify(value)}\n`);

/** It blocks, since Dawn keeps a core busy for as long as the event loop turns. */
function nextCount() {
  const line = Buffer.alloc(32);
  return Number(line.toString("utf8", 0, readSync(0, line)));
}

function arrayOf({ path, type, shape }) {
  const data = new globalThis[type](new Uint8Array(readFileSync(path)).buffer);
  return { data, shape };
}

const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
if (!adapter) {
  answer({ unsupported: "Dawn finds no GPU; on the CPU it needs Mesa 26" });
} else if (!job.script) {
  answer({ device: adapter.info.description || adapter.info.device, vendor: adapter.info.vendor });
} else {
  const { prepare } = await import(`./${job.script}`);
  const inputs = Object.fromEntries(Object.entries(job.inputs).map(([name, input]) => [name, arrayOf(input)]));
  const call = await prepare(job, inputs);
  await call();
  const { data, shape } = await call();
  writeFileSync(job.output, Float32Array.from(data));
  answer({ shape });
  for (let count; (count = nextCount()); ) {
    const start = performance.now();
    while (count--) await call();
    answer({ seconds: (performance.now() - start) / 1000 });
  }
}
process.exit();
