// Reads { name: WGSL } on stdin, and writes Dawn's complaints to the file named: Dawn logs to stdout.
// Its null backend has every feature and needs no driver.
import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { create } from "webgpu";
import { complaints } from "./compile.js";

const gpu = create(["backend=null"]);
const adapter = await gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["shader-f16", "subgroups"] });
writeFileSync(process.argv[2], JSON.stringify(await complaints(device, await json(process.stdin))));
// Dawn keeps Node alive for as long as `gpu` is, and crashes if that is collected first.
if (gpu) process.exit();
