// The demo page: runs the example, checks it against Python's outputs, and then runs what the visitor gives it.
import { byId, counted, downloadExample, duration, errorText, largestError, shaderViewer } from "./page.js";
import { showAdapter, showFact, showProblem, showVerdict } from "./page.js";
import { panelFor } from "./panels.js";
import { acceptPhotos } from "./photos.js";

const TIMING_MS = 400;
const TIMED_RUNS = 50;

export async function startDemo(load, urlOf, options = {}) {
  try {
    await runDemo(JSON.parse(byId("demo").text), load, urlOf, options);
  } catch (error) {
    showVerdict("error", "Not run");
    showProblem(`${error.message}.`);
  }
}

async function runDemo(demo, load, urlOf, options) {
  const loading = load({ ...options, int64: "bigint", onProgress: showDownload });
  loading.catch(() => {}); // Reported below, once the example is on the page.
  const [example, expected] = await downloadExample(demo, urlOf(demo.example.file), options);
  const current = [...example];
  const outputs = demo.outputs.map((port) => panelFor(port));
  const inputs = demo.inputs.map((port, i) => {
    const change = (values) => {
      inputs[i].show((current[i] = values));
      return refresh();
    };
    return panelFor(port, { example: example[i], change });
  });
  byId("inputs").append(...inputs.map((panel) => panel.card));
  byId("outputs").append(...outputs.map((panel) => panel.card));
  inputs.forEach((panel, i) => panel.show(example[i]));
  acceptPhotos(inputs);

  async function run(values) {
    const model = await loading;
    const start = performance.now();
    const results = await model.run(...values);
    return { results, ms: performance.now() - start };
  }

  function show({ results, ms }, how) {
    outputs.forEach((panel, i) => panel.show(results[i]));
    showFact("time", duration(ms), how);
  }

  // Edits that arrive during a run are gathered into one more run.
  let isWaiting = false;
  let latest = runExample();
  function refresh() {
    if (isWaiting) return latest;
    isWaiting = true;
    const next = async () => {
      isWaiting = false;
      try {
        show(await run(current), "Latest run, with upload and readback");
        showProblem(null);
        return true;
      } catch (error) {
        showProblem(`${error.message}.`);
        return false;
      }
    };
    return (latest = latest.then(next, next));
  }

  async function runExample() {
    const model = await loading;
    showAdapter(model.device);
    byId("shaders").append(shaderViewer(model.shaders));
    showFact("status", "Running…");
    const first = await run(example);
    const dispatches = counted(model.dispatches, "dispatch", "dispatches");
    show(first, `First run; ${dispatches}`);
    const times = [];
    for (let spent = first.ms / 4; spent < TIMING_MS && times.length < TIMED_RUNS; spent += times.at(-1)) {
      model.reset();
      times.push((await run(example)).ms);
    }
    const median = times.sort((a, b) => a - b)[times.length >> 1];
    if (times.length) showFact("time", duration(median), `Median of ${counted(times.length, "run")}; ${dispatches}`);
    model.reset();
    showCheck(demo, first.results, expected);
  }
  await latest;
}

function showDownload({ loaded, total }) {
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
  byId("verdict").title = `Against the float64 definitions${kernelsRanOn ? `, with kernels run on ${kernelsRanOn}` : ""}`;
  if (failed) {
    const { name, error, limit } = failed;
    return showVerdict("failed", "Differs from Python", `${name}: error ${errorText(error)}, limit ${errorText(limit)}`);
  }
  const worst = Math.max(...checks.map(({ error }) => error));
  showVerdict("passed", "Matches Python", worst ? `Largest error ${errorText(worst)} on the example` : "Exactly, on the example");
}
