// Downloads an export's files. `files` maps each name to its URL. The pages' `watch` sees every wait, and may end it.

const PIECE_BYTES = 1 << 20;
const unwatched = (arrival) => arrival;

async function request(files, name, { fetch = globalThis.fetch, signal, watch = unwatched }) {
  if (!Object.hasOwn(files, name)) throw new Error(`${name} belongs to another export; reload without the cache`);
  const response = await watch((async () => fetch(files[name], { signal }))()).catch((cause) => {
    signal?.throwIfAborted();
    const advice = String(files[name]).startsWith("file:") ? "; serve the folder over HTTP" : "";
    throw new Error(`${name} could not be downloaded (${cause.message})${advice}`, { cause });
  });
  if (!response.ok) throw new Error(`${name} could not be downloaded (HTTP ${response.status})`);
  return response;
}

async function receive(files, name, options, consume) {
  const response = await request(files, name, options);
  return consume(response).catch((cause) => {
    options.signal?.throwIfAborted();
    throw new Error(`${name} is truncated or damaged: ${cause.message}`, { cause });
  });
}

export function downloadText(files, name, options, parse = String) {
  return receive(files, name, options, (response) => (options.watch ?? unwatched)(response.text()).then(parse));
}

export function downloadInto(data, files, name, options, onBytes) {
  return receive(files, name, options, (response) => readInto(data, response, onBytes, options.watch));
}

/** Fills `data`, which must be just as long as the response. `onBytes` is told the size of each piece that arrives. */
export async function readInto(data, { body }, onBytes = () => {}, watch = unwatched) {
  const next = pieceReader(body);
  let received = 0;
  for (let piece; (piece = await watch(next()))?.length; received += piece.length) {
    if (received + piece.length > data.length) throw new Error(`expected ${data.length} bytes, got more`);
    data.set(piece, received);
    onBytes(piece.length);
  }
  if (received < data.length) throw new Error(`expected ${data.length} bytes, got ${received}`);
}

/** Where it can, it reads every piece into the same memory: the collector lets hundreds of megabytes pile up. */
function pieceReader(stream) {
  try {
    const reader = stream.getReader({ mode: "byob" });
    let piece = new Uint8Array(PIECE_BYTES);
    return async () => (piece = (await reader.read(new Uint8Array(piece.buffer))).value);
  } catch {
    const reader = stream.getReader();
    return async function next() {
      const { value } = await reader.read();
      return value?.length === 0 ? next() : value;
    };
  }
}
