// Reads { name: WGSL } on stdin and writes Dawn's complaints. Its null backend has every feature and needs no driver.
import { json } from "node:stream/consumers";
import { create } from "webgpu";
import { complaints } from "./compile.js";

const gpu = create(["backend=null"]);
const adapter = await gpu.requestAdapter();
const requiredLimits = {};
for (const limit in adapter.limits) if (limit.startsWith("max")) requiredLimits[limit] = adapter.limits[limit];
const device = await adapter.requestDevice({ requiredFeatures: ["shader-f16", "subgroups"], requiredLimits });
const found = await complaints(device, await json(process.stdin), true);
// Dawn keeps Node alive for as long as `gpu` is, and crashes if that is collected first.
process.stdout.write(JSON.stringify(found), () => gpu && process.exit());
