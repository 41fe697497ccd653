// Streams a plan's weights to the GPU, a few files at a time, and keeps the files for the next visit.
import { downloadBytes } from "./files.js";

const PARALLEL_DOWNLOADS = 4;

/** `use(data, start)` takes each file's bytes and their place among all the weights, and resolves when done with them. */
export async function streamWeights(shards, files, options, use) {
  let [loaded, total] = [0, 0];
  const pending = shards.map((shard) => [shard, (total += shard.bytes) - shard.bytes]).values();
  const report = (bytes) => options.onProgress?.({ loaded: (loaded += bytes), total });
  report(0);
  const cache = await openCache(shards, files, options).catch(() => null);

  async function obtain(shard) {
    const url = files[shard.file];
    const kept = await cache?.match(url).then((response) => response?.arrayBuffer()).catch(() => null);
    if (kept && (await isWhole(shard, kept))) return report(shard.bytes), kept;
    const data = await downloadBytes(files, shard, options, report);
    if (!(await isWhole(shard, data))) throw new Error(`${shard.file} is damaged: it is not what was exported`);
    await cache?.put(url, new Response(data)).catch(() => {});
    return data;
  }

  const work = async () => {
    for (const [shard, start] of pending) {
      options.signal.throwIfAborted();
      await use(await obtain(shard), start);
    }
  };
  await Promise.all(Array.from({ length: PARALLEL_DOWNLOADS }, work));
}

/** One cache for each site, without what earlier exports left there. What needs its own `fetch` may be private. */
async function openCache(shards, files, { fetch, cache: isWanted = !fetch }) {
  if (!isWanted || !shards.length) return null;
  const cache = await caches.open(`wgpuops ${files["plan.json"]}`);
  const urls = new Set(shards.map(({ file }) => `${files[file]}`));
  for (const request of await cache.keys()) if (!urls.has(request.url)) await cache.delete(request);
  return cache;
}

/** A file's name ends in the start of its digest. */
async function isWhole({ file }, data) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", data), 0, 5);
  return file.endsWith(`${Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("")}.bin`);
}
