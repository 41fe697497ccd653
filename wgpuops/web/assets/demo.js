// The demo page: runs the example, checks it against Python's outputs, and then runs what the visitor gives it.
import { button, byId, counted, downloadExample, duration, element, errorText, largestError } from "./page.js";
import { shaderViewer, showAdapter, showFact, showFailure, showVerdict } from "./page.js";
import { panelFor } from "./panels.js";
import { acceptPhotos } from "./photos.js";
import { Session } from "./session.js";

const TIMING_MS = 400;
const TIMED_RUNS = 50;
const PHASES = { running: "Running…", failed: "Not run", current: "" };

export async function startDemo(load, urlOf, options) {
  const stop = new AbortController();
  try {
    await runDemo(JSON.parse(byId("demo").text), load, urlOf, { ...options, signal: stop.signal });
  } catch (error) {
    showFailure(error);
    stop.abort();
  }
}

async function runDemo(demo, load, urlOf, options) {
  let [weightBytes, exampleBytes] = [0, 0];
  const progress = () => showDownload(weightBytes + exampleBytes, demo.weightBytes + demo.example.bytes);
  const loading = load({ ...options, int64: "bigint", onProgress: ({ loaded }) => progress((weightBytes = loaded)) });
  loading.catch(() => {}); // Reported below, once the example is on the page.
  const onBytes = (bytes) => progress((exampleBytes += bytes));
  const [example, expected] = await downloadExample(demo, urlOf(demo.example.file), options, onBytes);

  const play = button("Play", () => session.play(), "primary");
  const session = new Session(example, {
    showInput: (index, values) => inputs[index].show(values),
    showOutputs,
    showPlaying: (isPlaying) => (play.textContent = isPlaying ? "Pause" : "Play"),
    showPhase(phase) {
      document.body.dataset.run = phase;
      byId("outputs").ariaBusy = `${phase === "running"}`;
      outputs.forEach((panel) => (panel.phase.textContent = PHASES[phase]));
    },
  });
  function restore() {
    inputs.forEach((panel) => panel.stopCamera?.());
    session.restoreExample();
  }
  function showOutputs(arrays) {
    outputs.forEach((panel, i) => panel.show(arrays[i]));
  }
  const outputs = demo.outputs.map((port) => panelFor(port));
  const inputs = demo.inputs.map((port, i) => panelFor(port, { example: example[i], restore, change: (...how) => session.change(i, ...how) }));
  byId("inputs").append(...inputs.map((panel) => panel.card));
  byId("outputs").append(...outputs.map((panel) => panel.card));
  if (demo.hasState) {
    const controls = [play, button("Step", () => session.step()), button("Reset", () => session.reset())];
    const { card } = outputs[0];
    (card.querySelector(".buttons") ?? card.appendChild(element("div", { className: "buttons" }))).prepend(...controls);
  }
  acceptPhotos(inputs);

  await session.start(async () => {
    const model = await loading;
    model.device.lost.then(() => showFailure(new Error("The browser lost its GPU"), "Stopped"));
    showAdapter(model.device);
    const summary = element("summary", {}, `WGSL source (${counted(model.shaders.length, "shader")})`);
    byId("shaders").append(element("details", {}, summary, ...shaderViewer(model.shaders)));
    showFact("status", "Running…");
    showCheck(demo, await timeExample(model, example, showOutputs), expected);
    return model;
  });
  const isAnimation = demo.hasState && demo.outputs[0].display.kind === "image";
  if (isAnimation && !matchMedia("(prefers-reduced-motion: reduce)").matches) session.play(true);
}

/** Every run starts from the first state, so the model is left one call on, as the outputs show it. */
async function timeExample(model, example, showOutputs) {
  async function timed() {
    model.reset();
    const start = performance.now();
    return { results: await model.run(...example), ms: performance.now() - start };
  }
  const first = await timed();
  const dispatches = counted(model.dispatches, "dispatch", "dispatches");
  showOutputs(first.results);
  showFact("time", duration(first.ms), `First run; ${dispatches}`);
  const times = [];
  for (let spent = first.ms / 4; spent < TIMING_MS && times.length < TIMED_RUNS; spent += times.at(-1)) {
    times.push((await timed()).ms);
  }
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  if (times.length) showFact("time", duration(median), `Median of ${counted(times.length, "run")}; ${dispatches}`);
  return first.results;
}

function showDownload(loaded, total) {
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  if (loaded < total) {
    showFact("status", "Downloading…", `${megabytes(loaded)} of ${megabytes(total)} MB`);
    byId("progress").value = loaded / total;
  } else {
    showFact("status", "Compiling…");
    byId("progress").removeAttribute("value");
  }
}

function showCheck({ outputs, kernelsRanOn }, results, expected) {
  if (!expected.length) return showVerdict("unchecked", "Not compared", "Python had no GPU that could run this kernel");
  const checks = outputs.map(({ name, check: { relative, limit } }, i) => {
    return { name, limit, error: largestError(results[i], expected[i], relative) };
  });
  const failed = checks.find(({ error, limit }) => error > limit);
  byId("verdict").title = `Python computed each op in float64${kernelsRanOn ? `, and ran the kernels on ${kernelsRanOn}` : ""}`;
  if (failed) {
    const { name, error, limit } = failed;
    return showVerdict("failed", "Differs from Python", `${name}: error ${errorText(error)}, limit ${errorText(limit)}`);
  }
  const worst = Math.max(...checks.map(({ error }) => error));
  const closeness = worst ? `Within ${errorText(worst)}${kernelsRanOn ? "" : " of float64"}` : "Exactly";
  showVerdict("passed", "Matches Python", `${closeness}, on the example${kernelsRanOn ? "; Python ran the same kernels" : ""}`);
}
