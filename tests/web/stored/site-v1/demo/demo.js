import { load } from "../model.js";

// Converts between the typed arrays that callers use and the elements that the GPU stores.

// For each dtype: how it is stored, how it is returned, and what else an input may be.
const DTYPES = {
  float32: { stored: Float32Array, returned: Float32Array, also: [] },
  float16: { stored: Uint16Array, returned: Float32Array, also: ["Float16Array"] },
  bool: { stored: Uint8Array, returned: Uint8Array, also: [] },
  int32: { stored: Int32Array, returned: Int32Array, also: ["BigInt64Array"] },
  uint32: { stored: Uint32Array, returned: Uint32Array, also: ["Int32Array"] },
  int16: { stored: Int16Array, returned: Int32Array, also: ["Int16Array"] },
  uint16: { stored: Uint16Array, returned: Int32Array, also: ["Uint16Array"] },
  int8: { stored: Int8Array, returned: Int32Array, also: ["Int8Array"] },
  uint8: { stored: Uint8Array, returned: Int32Array, also: ["Uint8Array", "Uint8ClampedArray"] },
};

const roundUp = (value, step) => Math.ceil(value / step) * step;
const lengthOf = ({ shape }) => shape.reduce((product, size) => product * size, 1);
const bytesOf = (port) => lengthOf(port) * DTYPES[port.dtype].stored.BYTES_PER_ELEMENT;
const signature = ({ dtype, shape }) => `${dtype}[${shape.join(", ")}]`;
// Unlike instanceof, this knows arrays that come from another frame.
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** An input's elements as the GPU stores them. Throws if its type, its length or a value does not fit. */
function encode(port, values) {
  const { stored, returned, also } = DTYPES[port.dtype];
  const kind = kindOf(values);
  const input = `input "${port.name}" is ${signature(port)}`;
  if (kind !== returned.name && !also.includes(kind)) {
    throw new TypeError(`${input}: expected ${[returned.name, ...also].join(", ")} or GPUBuffer, got ${kind}`);
  }
  if (values.length !== lengthOf(port)) {
    throw new RangeError(`${input}: expected ${lengthOf(port)} elements, got ${values.length}`);
  }
  if (port.dtype === "bool") return values.map(Boolean);
  if (port.dtype === "float16") return kind === "Float16Array" ? values : toHalves(values);
  if (kind === stored.name || kind === "Uint8ClampedArray") return values;
  const narrowed = new stored(values.length);
  for (let i = 0; i < values.length; i++) {
    const value = (narrowed[i] = Number(values[i]));
    if (narrowed[i] !== value) throw new RangeError(`${input}: element ${i} is ${values[i]}, which does not fit`);
  }
  return narrowed;
}

/** A copy of the array that is stored `offset` bytes into an ArrayBuffer. */
function decode(port, buffer, offset) {
  const { stored, returned } = DTYPES[port.dtype];
  const values = new stored(buffer, offset, lengthOf(port));
  return port.dtype === "float16" ? fromHalves(values) : new returned(values);
}

// Float16Array is too recent to rely on.
function toHalves(floats) {
  const words = new Uint32Array(floats.buffer, floats.byteOffset, floats.length);
  const halves = new Uint16Array(words.length);
  for (let i = 0; i < words.length; i++) {
    const size = words[i] & 0x7fffffff;
    let half;
    if (size >= 0x47800000) half = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    // Ties go to even: here by adding the lowest bit that is kept, and for subnormals by float64's own rounding.
    else if (size >= 0x38800000) half = (size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13;
    else half = Math.abs(floats[i]) * 2 ** 24 + 2 ** 52 - 2 ** 52;
    halves[i] = half | ((words[i] >>> 16) & 0x8000);
  }
  return halves;
}

function fromHalves(halves) {
  const floats = new Float32Array(halves.length);
  const words = new Uint32Array(floats.buffer);
  for (let i = 0; i < halves.length; i++) {
    const size = halves[i] & 0x7fff;
    if (size < 0x400) floats[i] = size * 2 ** -24;
    else words[i] = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    words[i] |= (halves[i] & 0x8000) << 16;
  }
  return floats;
}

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

const downloadText = (files, name, options = {}) => receive(files, name, options, (body) => body.text());
const downloadJson = (files, name, options = {}) => receive(files, name, options, (body) => body.json());

/** An ArrayBuffer of exactly `bytes`. `onBytes` is told the size of each piece that arrives. */
function downloadBytes(files, { file, bytes }, options = {}, onBytes = () => {}) {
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

// What the demo page and the gallery share.

const byId = (id) => document.getElementById(id);

/** Strings among the children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showFact(id, headline, detail = "") {
  byId(id).textContent = headline;
  byId(`${id}-detail`).textContent = detail;
}

/** The state is passed, failed, unchecked or error. */
function showVerdict(state, headline, detail) {
  showFact("status", headline, detail);
  document.body.dataset.state = state;
}

function showProblem(message) {
  byId("problem").textContent = message ?? "";
  byId("problem").hidden = !message;
}

function showAdapter({ adapterInfo: info = {} }) {
  const name = info.description || [info.vendor, info.architecture].filter(Boolean).join(" ") || "WebGPU";
  showFact("adapter", name, info.isFallbackAdapter ? "Software: runs on the CPU, slowly" : "WebGPU");
}

const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString()} ${count === 1 ? noun : plural}`;
const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);
const shortNumber = (value) => (Number.isInteger(value) && Math.abs(value) < 1e10 ? `${value}` : value.toPrecision(4));
const errorText = (error) => (error && Number.isFinite(error) ? error.toExponential(1) : `${error}`);

/** The example's inputs, and its outputs if they are known. */
async function downloadExample({ example, inputs, outputs }, url, options) {
  const data = await downloadBytes({ [example.file]: url }, example, options);
  const stored = (ports) => ports.filter((port) => "offset" in port).map((port) => decode(port, data, port.offset));
  return [stored(inputs), stored(outputs)];
}

/** The largest difference, over the largest expected value if `relative`. A misplaced NaN or infinity is infinite. */
function largestError(actual, expected, relative) {
  let difference = 0;
  let size = relative ? 2 ** -126 : 1;
  for (let i = 0; i < expected.length; i++) {
    if (relative && Number.isFinite(expected[i])) size = Math.max(size, Math.abs(expected[i]));
    if (!Object.is(actual[i], expected[i])) difference = Math.max(difference, Math.abs(actual[i] - expected[i]));
  }
  return Number.isNaN(difference) ? Infinity : difference / size;
}

function shaderViewer(shaders) {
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

// Arrays to canvases and back.

const PLOTTED_POINTS = 512;
const HEAT_SIDE = 256;
const INK = [99, 112, 232];

const stepsOf = ({ width, height, channels, planar }) =>
  planar ? [1, width * height] : [channels, 1];

function drawImage(canvas, values, display) {
  const { width, height, channels, mean, std } = display;
  const [pixelStep, channelStep] = stepsOf(display);
  const image = new ImageData(width, height);
  const pixels = image.data.fill(255);
  for (let lane = 0; lane < Math.max(channels, 3); lane++) {
    const channel = lane % channels;
    const [scale, shift, first] = [255 * std[channel], 255 * mean[channel], channel * channelStep];
    for (let i = 0; i < width * height; i++) pixels[4 * i + lane] = values[first + i * pixelStep] * scale + shift;
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}

/** The centre of a photo or a video's frame as an input's values, in an array of the same type as `like`. */
function readImage(source, display, like) {
  const { width, height, channels, mean, std, crop } = display;
  const [fullWidth, fullHeight] = [source.videoWidth ?? source.width, source.videoHeight ?? source.height];
  const zoom = Math.max(width / fullWidth, height / fullHeight) / crop;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (channels < 4) Object.assign(context, { fillStyle: "white" }).fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(source, (width - fullWidth * zoom) / 2, (height - fullHeight * zoom) / 2, fullWidth * zoom, fullHeight * zoom);
  const pixels = context.getImageData(0, 0, width, height).data;

  const values = new like.constructor(like.length);
  const [pixelStep, channelStep] = stepsOf(display);
  const fit = values instanceof Float32Array ? Number : Math.round;
  for (let channel = 0; channel < channels; channel++) {
    for (let i = 0, at = 0; i < width * height; i++, at += 4) {
      const level = channels > 1 ? pixels[at + channel] : 0.299 * pixels[at] + 0.587 * pixels[at + 1] + 0.114 * pixels[at + 2];
      values[channel * channelStep + i * pixelStep] = fit((level / 255 - mean[channel]) / std[channel]);
    }
  }
  return values;
}

function extremes(values) {
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    if (!Number.isFinite(values[i])) continue;
    low = Math.min(low, values[i]);
    high = Math.max(high, values[i]);
  }
  return [low, high];
}

/** A line for a single row, and otherwise a heat map with the last axis across. */
function drawNumbers(canvas, values, shape) {
  const columns = shape.findLast((size) => size > 1) ?? 1;
  const [low, high] = extremes(values);
  const level = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  canvas.className = columns < values.length ? "heat" : "line";
  (columns < values.length ? drawHeat : drawLine)(canvas, values, level, columns);
}

function drawLine(canvas, values, level) {
  const [width, height, margin] = [2 * canvas.clientWidth, 2 * canvas.clientHeight, 12];
  const context = Object.assign(canvas, { width, height }).getContext("2d");
  Object.assign(context, { strokeStyle: `rgb(${INK})`, lineWidth: values.length > 128 ? 2 : 4, lineJoin: "round" });
  const points = Math.min(values.length, PLOTTED_POINTS);
  for (let point = 0; point < points; point++) {
    const along = point / (points - 1);
    const value = values[Math.round(along * (values.length - 1))];
    context.lineTo(margin + along * (width - 2 * margin), height - margin - level(value) * (height - 2 * margin));
  }
  context.stroke();
}

function drawHeat(canvas, values, level, columns) {
  const rows = values.length / columns;
  const [width, height] = [Math.min(columns, HEAT_SIDE), Math.min(rows, HEAT_SIDE)];
  const image = new ImageData(width, height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const value = values[Math.floor((y * rows) / height) * columns + Math.floor((x * columns) / width)];
      image.data.set([...INK, 255 * level(value)], 4 * (y * width + x));
    }
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}

// The ways to give an image input a picture: a file that is chosen, dropped or pasted, or the camera.

/** `use(source)` takes an ImageBitmap or a video and resolves once it has been run; `reset` restores the example. */
function photoControls(use, reset) {
  let stopCamera = null;

  async function useFile(file) {
    if (!file) return;
    stopCamera?.();
    const bitmap = await createImageBitmap(file).catch(() => null);
    if (!bitmap) return showProblem(`${file.name} is not a picture that this browser can read.`);
    await use(bitmap);
    bitmap.close();
  }

  async function film() {
    camera.disabled = true;
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    const stop = (stopCamera = () => {
      stream.getTracks().forEach((track) => track.stop());
      stopCamera = null;
      camera.textContent = "Camera";
    });
    Object.assign(camera, { disabled: false, textContent: "Stop camera" });
    const video = element("video", { srcObject: stream, muted: true, playsInline: true });
    try {
      await video.play();
      while (stream.active && (await use(video))) await new Promise(requestAnimationFrame);
    } finally {
      if (stopCamera === stop) stop();
    }
  }

  const picker = element("input", { type: "file", accept: "image/*", hidden: true });
  picker.onchange = () => {
    useFile(picker.files[0]);
    picker.value = "";
  };
  const button = (text, onclick, className = "") => element("button", { type: "button", onclick, className }, text);
  const camera = button("Camera", async () => {
    if (stopCamera) return stopCamera();
    await film().catch((error) => showProblem(`The camera could not be used: ${error.message}`));
    camera.disabled = false;
  });
  const choose = button("Open photo", () => picker.click(), "primary");
  const example = button("Example", () => {
    stopCamera?.();
    reset();
  });
  return { useFile, controls: element("div", { className: "buttons" }, choose, camera, example, picker) };
}

/** A file that is dropped or pasted goes to the panel that it lands on, or else to the first that takes photos. */
function acceptPhotos(panels) {
  const takers = panels.filter((panel) => panel.useFile);
  if (!takers.length) return;
  const deliver = (event, data) => {
    document.body.classList.remove("dropping");
    if (!data?.files.length) return;
    event.preventDefault();
    (takers.find((panel) => panel.card.contains(event.target)) ?? takers[0]).useFile(data.files[0]);
  };
  addEventListener("drop", (event) => deliver(event, event.dataTransfer));
  addEventListener("paste", (event) => deliver(event, event.clipboardData));
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("dragover", (event) => {
    event.preventDefault();
    document.body.classList.add("dropping");
  });
}

// A card for each input and output. `show(values)` draws it; an input calls `change(values)` when it is edited.

const TOP_SCORES = 5;
const LISTED_VALUES = 12;

/** `input` is { example, change }, or undefined for an output. */
function panelFor(port, input) {
  const make = { image: imagePanel, scores: scoresPanel, slider: sliderPanel, numbers: numbersPanel };
  const { parts, ...panel } = make[port.display.kind](port, input);
  const heading = element(
    "h2",
    {},
    element("span", { className: "role" }, input ? "Input" : "Output"),
    element("span", { className: "name" }, port.name),
    element("code", {}, signature(port)),
  );
  return { ...panel, card: element("article", { className: "card" }, heading, ...parts) };
}

function imagePanel({ name, display }, input) {
  const { width, height, mean, std } = display;
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: name, className: "picture" });
  canvas.classList.toggle("coarse", Math.max(width, height) <= 96);
  const show = (values) => drawImage(canvas, values, display);
  if (!input) return { show, parts: [canvas] };
  const { useFile, controls } = photoControls(
    (source) => input.change(readImage(source, display, input.example)),
    () => input.change(input.example),
  );
  const listed = (numbers) => [...new Set(numbers.map((number) => +number.toPrecision(3)))].join(", ");
  const scaling = ` Scaled like the example: mean ${listed(mean)}; std ${listed(std)}.`;
  const isPlain = mean.every((each) => each === 0) && std.every((each) => each === 1);
  const hint = element("small", {}, "Or drop or paste one here.", display.guessed && !isPlain ? scaling : "");
  return { show, useFile, parts: [canvas, controls, hint] };
}

function scoresPanel({ display }) {
  const list = element("ol", { className: "scores" });
  function show(values) {
    let chances = Float64Array.from(values);
    const [low, high] = extremes(values);
    if (low < 0 || high > 1) {
      const weights = chances.map((value) => Math.exp(value - high));
      const total = weights.reduce((sum, weight) => sum + weight);
      chances = weights.map((weight) => weight / total);
    }
    const best = [...values.keys()].sort((a, b) => values[b] - values[a]).slice(0, TOP_SCORES);
    const rows = best.map((index) => {
      const bar = element("span");
      bar.style.width = `${100 * chances[index]}%`;
      return element(
        "li",
        {},
        element("span", { className: "label" }, display.labels?.[index] ?? `Class ${index}`),
        element("span", { className: "chance" }, `${(100 * chances[index]).toFixed(1)}%`),
        element("span", { className: "bar", ariaHidden: "true" }, bar),
      );
    });
    list.replaceChildren(...rows);
  }
  return { show, parts: [list] };
}

function sliderPanel({ name, dtype, display: { low, high } }, { example, change }) {
  const step = dtype.startsWith("float") ? (high - low) / 100 : 1;
  const slider = element("input", { type: "range", min: low, max: high, step, ariaLabel: name });
  const reading = element("span");
  slider.oninput = () => change(example.constructor.of(slider.valueAsNumber));
  function show([value]) {
    slider.value = value;
    reading.textContent = +value.toPrecision(4);
  }
  return { show, parts: [element("div", { className: "slider" }, slider, reading)] };
}

function numbersPanel(port, input) {
  if (input && lengthOf(port) <= LISTED_VALUES) return fieldsPanel(port, input);
  const canvas = element("canvas", { className: "line", role: "img", ariaLabel: `Plot of ${port.name}` });
  const listing = element("p", { className: "values" });
  const range = element("small");
  function show(values) {
    const first = Array.from(values.subarray(0, LISTED_VALUES), shortNumber).join(", ");
    listing.textContent = values.length > LISTED_VALUES ? `${first}, …` : first || "Empty";
    if (values.length <= LISTED_VALUES) return;
    drawNumbers(canvas, values, port.shape);
    const [low, high] = extremes(values);
    range.textContent = low <= high ? `From ${shortNumber(low)} to ${shortNumber(high)}` : "No value is finite";
  }
  return { show, parts: lengthOf(port) > LISTED_VALUES ? [canvas, listing, range] : [listing] };
}

function fieldsPanel({ name, dtype }, { example, change }) {
  const step = dtype.startsWith("float") ? "any" : 1;
  const field = (_, i) => element("input", { type: "number", step, required: true, ariaLabel: `${name}[${i}]` });
  const fields = Array.from(example, field);
  let current = example;
  fields.forEach((edited, i) => {
    edited.onchange = () => {
      if (!edited.reportValidity()) return;
      const values = current.with(i, edited.valueAsNumber);
      if (step === 1 && values[i] !== edited.valueAsNumber) return showProblem(`${edited.value} does not fit ${dtype}.`);
      change(values);
    };
  });
  function show(values) {
    current = values;
    fields.forEach((each, i) => (each.value = step === 1 ? values[i] : +values[i].toPrecision(7)));
  }
  return { show, parts: [element("div", { className: "fields" }, ...fields)] };
}

// The demo page: runs the example, checks it against Python's outputs, and then runs what the visitor gives it.

const TIMING_MS = 400;
const TIMED_RUNS = 50;

async function startDemo(load, urlOf, options = {}) {
  try {
    await runDemo(JSON.parse(byId("demo").text), load, urlOf, options);
  } catch (error) {
    showVerdict("error", "Not run");
    showProblem(`${error.message}.`);
  }
}

async function runDemo(demo, load, urlOf, options) {
  const loading = load({ ...options, onProgress: showDownload });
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
      times.push((await run(example)).ms);
    }
    const median = times.sort((a, b) => a - b)[times.length >> 1];
    if (times.length) showFact("time", duration(median), `Median of ${counted(times.length, "run")}; ${dispatches}`);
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

function showCheck({ outputs, expectedFrom }, results, expected) {
  if (!expectedFrom) return showVerdict("unchecked", "Not compared", "Python had no GPU that could run this kernel");
  const checks = outputs.map(({ name, check: { relative, limit } }, i) => {
    return { name, limit, error: largestError(results[i], expected[i], relative) };
  });
  const failed = checks.find(({ error, limit }) => error > limit);
  byId("verdict").title = `Python's outputs came from ${expectedFrom}`;
  if (failed) {
    const { name, error, limit } = failed;
    return showVerdict("failed", "Differs from Python", `${name}: error ${errorText(error)}, limit ${errorText(limit)}`);
  }
  const worst = Math.max(...checks.map(({ error }) => error));
  showVerdict("passed", "Matches Python", worst ? `Largest error ${errorText(worst)} on the example` : "Exactly, on the example");
}

startDemo(load, (file) => new URL(`../${file}`, import.meta.url));
