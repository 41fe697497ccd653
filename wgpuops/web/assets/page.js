// What the demo page and the gallery share.
import { decode } from "./arrays.js";
import { downloadInto } from "./files.js";

const BROWSERS = `It works in recent Chrome and Edge (Windows, macOS, ChromeOS and Android), Safari 26, and Firefox on \
Windows. Graphics acceleration must be on in the browser's settings. Elsewhere, turn on \
chrome://flags/#enable-unsafe-webgpu in Chrome, or dom.webgpu.enabled under about:config in Firefox.`;

export const byId = (id) => document.getElementById(id);
export const hasFailed = () => document.body.dataset.state === "error";

/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick, className = "") => element("button", { type: "button", onclick, className }, text);

byId("dismiss").onclick = () => showProblem(null);

export function showFact(id, headline, detail = "") {
  if (hasFailed()) return;
  byId(id).textContent = headline;
  byId(`${id}-detail`).textContent = detail;
}

/** The state is passed, failed, unchecked or error. */
export function showVerdict(state, headline, detail) {
  if (hasFailed()) return;
  showFact("status", headline, detail);
  document.body.dataset.state = state;
}

/** The page's one message. It stays until the visitor does something else. */
export function showProblem(message) {
  if (hasFailed()) return;
  byId("problem").textContent = message ?? "";
  byId("notice").hidden = !message;
}

/** The page can do no more. Nothing that is still under way may say otherwise. */
export function showFailure({ message }, headline = "Not run") {
  const lacksWebGpu = message.startsWith("WebGPU is not available");
  const advice = lacksWebGpu ? BROWSERS : message.includes("WebGPU feature") ? "" : "Reload the page to try again.";
  showProblem(`${message}.\n${advice}`.trim());
  showVerdict("error", headline);
  document.querySelectorAll("fieldset").forEach((controls) => (controls.disabled = true));
}

export function showAdapter({ adapterInfo: info = {} }) {
  const name = info.description || [info.vendor, info.architecture].filter(Boolean).join(" ") || "WebGPU";
  showFact("adapter", name, info.isFallbackAdapter ? "Software: runs on the CPU, slowly" : "WebGPU");
}

export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString()} ${count === 1 ? noun : plural}`;
export const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const errorText = (error) => (error && Number.isFinite(error) ? error.toExponential(1) : `${error}`);

export function shortNumber(value) {
  return typeof value === "bigint" || (Number.isInteger(value) && Math.abs(value) < 1e10) ? `${value}` : value.toPrecision(4);
}

/** The example's inputs, and its outputs if they are known. */
export async function downloadExample({ example, inputs, outputs }, url, options, onBytes) {
  const data = new Uint8Array(example.bytes);
  await downloadInto(data, { [example.file]: url }, example.file, options, onBytes);
  const stored = (ports) => ports.filter((port) => "offset" in port).map((port) => decode(port, data.buffer, port.offset));
  return [stored(inputs), stored(outputs)];
}

/** The largest difference, over the largest expected value if `relative`. A misplaced NaN or infinity is infinite. */
export function largestError(actual, expected, relative) {
  if (`${actual.shape}` !== `${expected.shape}`) return Infinity;
  let difference = 0;
  let size = relative ? 2 ** -126 : 1;
  for (let i = 0; i < expected.length; i++) {
    if (relative && Number.isFinite(expected[i])) size = Math.max(size, Math.abs(expected[i]));
    if (!Object.is(actual[i], expected[i])) difference = Math.max(difference, Math.abs(Number(actual[i] - expected[i])));
  }
  return Number.isNaN(difference) ? Infinity : difference / size;
}

/** A list of shaders, named for their kernels, and the text of the chosen one. */
export function shaderViewer(shaders) {
  const kernels = shaders.map(({ name }) => name.replace(/^.*\/|-\w+\.wgsl.*$/g, ""));
  const seen = {};
  const choices = kernels.map((kernel) => {
    const count = kernels.filter((other) => other === kernel).length;
    const number = (seen[`#${kernel}`] = (seen[`#${kernel}`] ?? 0) + 1);
    return element("option", {}, count > 1 ? `${kernel} (${number} of ${count})` : kernel);
  });
  const picker = element("select", { ariaLabel: "Shader" }, ...choices);
  const code = element("pre", { tabIndex: 0 }, shaders[0]?.source ?? "");
  picker.onchange = () => {
    code.textContent = shaders[picker.selectedIndex].source;
    code.scrollTo(0, 0);
  };
  return [picker, code];
}
