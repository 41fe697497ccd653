// A card for each input and output. `show(values)` draws it; an input calls `change(read)` when it is edited.
import { decode, DTYPES, encode, lengthOf, signature, withShape } from "./arrays.js";
import { asNumbers, drawImage, drawNumbers, extremes } from "./drawing.js";
import { button, element, shortNumber } from "./page.js";
import { photoControls } from "./photos.js";

const TOP_SCORES = 5;
const LISTED_VALUES = 12;

/** `input` is { example, change, restore }, or undefined for an output. */
export function panelFor(port, input) {
  const make = { image: imagePanel, scores: scoresPanel, slider: sliderPanel, numbers: numbersPanel };
  const { parts, show, ...panel } = make[port.display.kind](port, input);
  const [phase, shape] = [element("span", { className: "phase" }), element("code", {}, signature(port))];
  const role = element("span", { className: "role" }, input ? "Input" : "Output");
  const heading = element("h2", {}, role, element("span", { className: "name" }, port.name), shape);
  function showWithShape(values) {
    shape.textContent = signature({ ...port, shape: values.shape });
    show(values);
  }
  return { ...panel, phase, show: showWithShape, card: element("article", { className: "card" }, heading, ...parts, phase) };
}

function imagePanel({ name, display }, input) {
  const { width, height, mean, std } = display;
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: name, className: "picture result" });
  function draw(values) {
    drawImage(canvas, values, display);
    canvas.classList.toggle("coarse", Math.max(canvas.width, canvas.height) <= 96);
  }
  if (!input) {
    const save = button("Save", () => canvas.toBlob((blob) => offer(blob, `${name}.png`)));
    function showResult(values) {
      draw(values);
      save.disabled = !values.length;
    }
    return { show: showResult, parts: [canvas, element("div", { className: "buttons" }, save)] };
  }
  const { controls, ...photos } = photoControls(display, input);
  const listed = (numbers) => [...new Set(numbers.map((number) => +number.toPrecision(3)))].join(", ");
  const scaling = ` Scaled like the example: mean ${listed(mean)}; std ${listed(std)}.`;
  const isPlain = mean.every((each) => each === 0) && std.every((each) => each === 1);
  const hint = element("small");
  function show(values) {
    draw(values);
    hint.textContent = `${values.fitting || "Or drop or paste one here."}${display.guessed && !isPlain ? scaling : ""}`;
  }
  return { ...photos, show, parts: [canvas, controls, hint] };
}

function offer(blob, download) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function scoresPanel({ display }) {
  const list = element("ol", { className: "scores result" });
  function show(scores) {
    const values = asNumbers(scores);
    let chances = Float64Array.from(values);
    const [low, high] = extremes(values);
    // Decided once, so that bars move steadily. The export has done it, unless it could not run the example.
    if ((display.softmax ??= low < 0 || high > 1)) {
      const weights = chances.map((value) => Math.exp(value - high));
      const total = weights.reduce((sum, weight) => sum + weight, 0);
      chances = weights.map((weight) => weight / total);
    }
    const best = [...values.keys()].sort((a, b) => values[b] - values[a]).slice(0, TOP_SCORES);
    const rows = best.map((index) => {
      const bar = element("span");
      bar.style.width = `${100 * Math.max(chances[index], 0)}%`;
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

/** A copy of an input's values with one element typed in, as the GPU will hold it. Throws if that is not what was typed. */
function withElement(port, values, index, text) {
  const [changed, number] = [withShape(values.slice(), values), Number(text)];
  const misfit = new RangeError(`${text} does not fit ${port.dtype}`);
  if (port.dtype.startsWith("float")) {
    const single = { ...port, shape: [1] };
    changed[index] = decode(single, encode(single, Float32Array.of(number)).buffer, 0)[0];
    if (!Number.isFinite(changed[index])) throw misfit;
    return changed;
  }
  if (!Number.isInteger(number) || (port.dtype === "bool" && number > 1)) throw misfit;
  // Past 2 ** 53, only the digits are exact.
  const exact = BigInt(/^-?\d+$/.test(text) ? text : number);
  changed[index] = typeof changed[index] === "bigint" ? exact : number;
  if (BigInt(changed[index]) !== exact || DTYPES[port.dtype].stored.of(changed[index])[0] !== changed[index]) throw misfit;
  return changed;
}

function sliderPanel(port, { example, change }) {
  const { low, high } = port.display;
  const isFloat = port.dtype.startsWith("float");
  const step = isFloat ? (high - low) / 100 : 1;
  const slider = element("input", { type: "range", min: low, max: high, step, ariaLabel: port.name });
  const reading = element("span");
  slider.oninput = () => change(() => withElement(port, example, 0, slider.value));
  function show([value]) {
    slider.value = value;
    reading.textContent = isFloat ? +value.toPrecision(4) : value;
  }
  return { show, parts: [element("div", { className: "slider" }, slider, reading)] };
}

function numbersPanel(port, input) {
  if (input && lengthOf(port) <= LISTED_VALUES) return fieldsPanel(port, input);
  const canvas = element("canvas", { className: "line result", role: "img", ariaLabel: `Plot of ${port.name}`, hidden: true });
  const listing = element("p", { className: "values result" });
  const range = element("small", { className: "result", hidden: true });
  function show(values) {
    const first = Array.from(values.subarray(0, LISTED_VALUES), shortNumber).join(", ");
    listing.textContent = values.length > LISTED_VALUES ? `${first}, …` : first || "Empty";
    if ((canvas.hidden = range.hidden = values.length <= LISTED_VALUES)) return;
    drawNumbers(canvas, values);
    const [low, high] = extremes(values);
    range.textContent = low <= high ? `From ${shortNumber(low)} to ${shortNumber(high)}` : "No value is finite";
  }
  return { show, parts: [canvas, listing, range] };
}

function fieldsPanel(port, { example, change }) {
  const step = port.dtype.startsWith("float") ? "any" : 1;
  const field = (_, i) => element("input", { type: "number", step, required: true, ariaLabel: `${port.name}[${i}]` });
  const fields = Array.from(example, field);
  let current = example;
  fields.forEach((edited, i) => {
    edited.onchange = () => edited.reportValidity() && change(() => withElement(port, current, i, edited.value));
  });
  function show(values) {
    current = values;
    fields.forEach((each, i) => (each.value = step === 1 ? values[i] : +values[i].toPrecision(7)));
  }
  return { show, parts: [element("div", { className: "fields" }, ...fields)] };
}
