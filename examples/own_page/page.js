// Loads the site's model and tokeniser, and keeps the visitor told in #status.
import { Tokenizer } from "./tokenizers.js";

const SLOW_SECONDS = 15;
const status = document.querySelector("#status");
let hasFailed = false;

export function say(text, isProblem = false) {
  if (!hasFailed) Object.assign(status, { textContent: text, className: isProblem ? "problem" : "" });
}

/** The page can do no more. */
export function fail({ message }) {
  const advice = message.startsWith("WebGPU is not available") ? "Try a recent Chrome, Edge or Safari." : "Reload the page to try again.";
  say(`${message[0].toUpperCase()}${message.slice(1).replace("; load the model again", "")}. ${advice}`, true);
  hasFailed = true;
  document.querySelectorAll("button, input, textarea").forEach((control) => (control.disabled = true));
}

// Files that keep their names from one export to the next are checked with the host, or a cache would give old ones.
const fetchCurrent = (url, how) => fetch(url, { ...how, cache: "no-cache" });

async function download(name) {
  const response = await fetchCurrent(name).catch(() => null);
  if (!response?.ok) throw new Error(`the file ${name} could not be downloaded${response ? ` (HTTP ${response.status})` : ""}`);
  return response.text();
}

async function loadModel(onProgress) {
  await download("model/model.js"); // This renews the copy that `import` finds.
  const { load } = await import("./model/model.js");
  const fetchOwn = (url, how) => (url.pathname.endsWith("/plan.json") ? fetchCurrent : fetch)(url, how);
  return load({ onProgress, fetch: fetchOwn, cache: true });
}

/** The model, its tokeniser, and the text of each file that is named. */
export async function loadSite(...names) {
  let timer;
  function report(text) {
    say(text);
    clearTimeout(timer);
    timer = setTimeout(() => say(`${text} This is slow; if nothing changes, check the connection and reload.`), 1000 * SLOW_SECONDS);
  }
  const megabytes = (bytes) => Math.ceil(bytes / 1e6);
  const onProgress = ({ loaded, total }) => report(loaded < total ? `Downloading, ${megabytes(loaded)} of ${megabytes(total)} MB…` : "Getting ready…");

  report("Loading…");
  const files = ["tokenizer.json", "tokenizer_config.json", ...names].map(download);
  const [model, vocabulary, settings, ...texts] = await Promise.all([loadModel(onProgress), ...files]).finally(() => clearTimeout(timer));
  model.device.lost.then(() => fail(new Error("the GPU device was lost")));

  // Without the special tokens, a marker that someone types stays text.
  const { added_tokens: added, ...rest } = JSON.parse(vocabulary);
  const tokenizer = new Tokenizer({ ...rest, added_tokens: added.filter(({ special }) => !special) }, JSON.parse(settings));
  const markers = new Set(added.filter(({ special }) => special).map(({ id }) => id));
  return { model, tokenizer, markers, texts };
}
