// What the demo page and the gallery share.
import { decode } from "./arrays.js";
import { downloadBytes } from "./files.js";

export const byId = (id) => document.getElementById(id);

/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function showFact(id, headline, detail = "") {
  byId(id).textContent = headline;
  byId(`${id}-detail`).textContent = detail;
}

/** The state is passed, failed, unchecked or error. */
export function showVerdict(state, headline, detail) {
  showFact("status", headline, detail);
  document.body.dataset.state = state;
}

export function showProblem(message) {
  byId("problem").textContent = message ?? "";
  byId("problem").hidden = !message;
}

export function showAdapter({ adapterInfo: info = {} }) {
  const name = info.description || [info.vendor, info.architecture].filter(Boolean).join(" ") || "WebGPU";
  showFact("adapter", name, info.isFallbackAdapter ? "Software: runs on the CPU, slowly" : "WebGPU");
}

export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString()} ${count === 1 ? noun : plural}`;
export const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const shortNumber = (value) => (typeof value === "bigint" || (Number.isInteger(value) && Math.abs(value) < 1e10) ? `${value}` : value.toPrecision(4));
export const errorText = (error) => (error && Number.isFinite(error) ? error.toExponential(1) : `${error}`);

/** The example's inputs, and its outputs if they are known. */
export async function downloadExample({ example, inputs, outputs }, url, options) {
  const data = await downloadBytes({ [example.file]: url }, example, options);
  const stored = (ports) => ports.filter((port) => "offset" in port).map((port) => decode(port, data, port.offset));
  return [stored(inputs), stored(outputs)];
}

/** The largest difference, over the largest expected value if `relative`. A misplaced NaN or infinity is infinite. */
export function largestError(actual, expected, relative) {
  let difference = 0;
  let size = relative ? 2 ** -126 : 1;
  for (let i = 0; i < expected.length; i++) {
    if (relative && Number.isFinite(expected[i])) size = Math.max(size, Math.abs(expected[i]));
    if (!Object.is(actual[i], expected[i])) difference = Math.max(difference, Math.abs(Number(actual[i] - expected[i])));
  }
  return Number.isNaN(difference) ? Infinity : difference / size;
}

export function shaderViewer(shaders) {
  const choices = shaders.map(({ name }) => element("option", {}, name.split("/").pop()));
  const picker = element("select", { ariaLabel: "Shader" }, ...choices);
  const code = element("pre", { tabIndex: 0 }, shaders[0]?.source ?? "");
  picker.onchange = () => {
    code.textContent = shaders[picker.selectedIndex].source;
    code.scrollTo(0, 0);
  };
  const summary = element("summary", {}, `WGSL source (${counted(shaders.length, "shader")})`);
  return element("details", { className: "source" }, summary, picker, code);
}
