// Streams a plan's weights to the GPU, a few files at a time, and keeps the files for the next visit.
import { downloadInto, readInto } from "./files.js";

const PARALLEL_DOWNLOADS = 2;

/** `use(data, start)` takes each file's bytes and their place among all the weights, and resolves when done with them. */
export async function streamWeights(shards, files, options, use) {
  let [loaded, total] = [0, 0];
  const pending = shards.map((shard) => [shard, (total += shard.bytes) - shard.bytes]).values();
  const report = (bytes) => options.onProgress?.({ loaded: (loaded += bytes), total });
  report(0);
  const cache = await openCache(shards, files, options).catch(() => null);

  async function obtain({ file }, data) {
    const isKept = await cache?.match(files[file]).then((kept) => readInto(data, kept)).then(() => isWhole(file, data), () => false);
    if (isKept) return report(data.length);
    await downloadInto(data, files, file, options, report);
    if (!(await isWhole(file, data))) throw new Error(`${file} is damaged: it is not what was exported`);
    await cache?.put(files[file], new Response(asStream(data))).catch(() => {});
  }

  async function work() {
    let room;
    for (const [shard, start] of pending) {
      options.signal.throwIfAborted();
      // The last file is the only smaller one.
      const data = (room ??= new Uint8Array(shard.bytes)).subarray(0, shard.bytes);
      await obtain(shard, data);
      await use(data, start);
    }
  }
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

/** A Response that is given the bytes themselves keeps a copy until it is collected. */
function asStream(data) {
  return new ReadableStream({
    start(stream) {
      stream.enqueue(data);
      stream.close();
    },
  });
}

/** A file's name ends in the start of its digest. */
async function isWhole(file, data) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", data), 0, 5);
  return file.endsWith(`${Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("")}.bin`);
}
