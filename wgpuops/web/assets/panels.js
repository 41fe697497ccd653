// A card for each input and output. `show(values)` draws it; an input calls `change(values)` when it is edited.
import { lengthOf, signature } from "./arrays.js";
import { asNumbers, drawImage, drawNumbers, elementFor, extremes, readImage } from "./drawing.js";
import { element, shortNumber, showProblem } from "./page.js";
import { photoControls } from "./photos.js";

const TOP_SCORES = 5;
const LISTED_VALUES = 12;

/** `input` is { example, change }, or undefined for an output. */
export function panelFor(port, input) {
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
    values = asNumbers(values);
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
  slider.oninput = () => change(example.constructor.of(elementFor(example)(slider.valueAsNumber)));
  function show([value]) {
    slider.value = value;
    reading.textContent = +Number(value).toPrecision(4);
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
      const values = current.with(i, elementFor(example)(edited.valueAsNumber));
      if (step === 1 && values[i] != edited.value) return showProblem(`${edited.value} does not fit ${dtype}.`);
      change(values);
    };
  });
  function show(values) {
    current = values;
    fields.forEach((each, i) => (each.value = step === 1 ? values[i] : +values[i].toPrecision(7)));
  }
  return { show, parts: [element("div", { className: "fields" }, ...fields)] };
}
