// Downloads an export's files. `files` maps each name to its URL.

async function request(files, name, { fetch = globalThis.fetch, signal }) {
  if (!Object.hasOwn(files, name)) throw new Error(`${name} belongs to another export; reload without the cache`);
  const response = await fetch(files[name], { signal }).catch((cause) => {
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

export const downloadText = (files, name, options = {}) => receive(files, name, options, (body) => body.text());
export const downloadJson = (files, name, options = {}) => receive(files, name, options, (body) => body.json());

/** An ArrayBuffer of exactly `bytes`. `onBytes` is told the size of each piece that arrives. */
export function downloadBytes(files, { file, bytes }, options = {}, onBytes = () => {}) {
  return receive(files, file, options, async (response) => {
    const data = new Uint8Array(bytes);
    const reader = response.body.getReader();
    let received = 0;
    for (let piece; (piece = (await reader.read()).value); received += piece.length) {
      if (received + piece.length > bytes) throw new Error(`expected ${bytes} bytes, got more`);
      data.set(piece, received);
      onBytes(piece.length);
    }
    if (received < bytes) throw new Error(`expected ${bytes} bytes, got ${received}`);
    return data.buffer;
  });
}
