// Starts the demo from files that are inside its page: text as JSON, and the rest as base64.
import { startDemo } from "./demo.js";
import { loadModel } from "./runner.js";

const embedded = {};
for (const { dataset, type, text } of document.querySelectorAll("script[data-file]")) {
  embedded[dataset.file] = type === "application/json" ? JSON.parse(text) : text;
}
// Not through data: URLs, which a notebook's or a mail viewer's security policy may forbid.
async function fetchEmbedded(name) {
  return new Response(name.endsWith(".bin") ? fromBase64(embedded[name]) : embedded[name]);
}

function fromBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

const embeddedNames = Object.fromEntries(Object.keys(embedded).map((name) => [name, name]));
startDemo((options) => loadModel(embeddedNames, options), (name) => name, { fetch: fetchEmbedded });
