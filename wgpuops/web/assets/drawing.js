// Arrays to canvases and back.

const PLOTTED_POINTS = 512;
const HEAT_SIDE = 256;
const INK = [99, 112, 232];

const isBig = (values) => values.BYTES_PER_ELEMENT === 8 && !(values instanceof Float64Array);
export const asNumbers = (values) => (isBig(values) ? Float64Array.from(values, Number) : values);
/** A number as an element of an array like this one. */
export const elementFor = (like) => (isBig(like) ? (x) => BigInt(Math.round(x)) : like instanceof Float32Array ? Number : Math.round);

const stepsOf = ({ width, height, channels, planar }) =>
  planar ? [1, width * height] : [channels, 1];

export function drawImage(canvas, values, display) {
  const { width, height, channels, mean, std } = display;
  const [pixelStep, channelStep] = stepsOf(display);
  const image = new ImageData(width, height);
  values = asNumbers(values);
  const pixels = image.data.fill(255);
  for (let lane = 0; lane < Math.max(channels, 3); lane++) {
    const channel = lane % channels;
    const [scale, shift, first] = [255 * std[channel], 255 * mean[channel], channel * channelStep];
    for (let i = 0; i < width * height; i++) pixels[4 * i + lane] = values[first + i * pixelStep] * scale + shift;
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}

/** The centre of a photo or a video's frame as an input's values, in an array of the same type as `like`. */
export function readImage(source, display, like) {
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
  const fit = elementFor(like);
  for (let channel = 0; channel < channels; channel++) {
    for (let i = 0, at = 0; i < width * height; i++, at += 4) {
      const level = channels > 1 ? pixels[at + channel] : 0.299 * pixels[at] + 0.587 * pixels[at + 1] + 0.114 * pixels[at + 2];
      values[channel * channelStep + i * pixelStep] = fit((level / 255 - mean[channel]) / std[channel]);
    }
  }
  return values;
}

export function extremes(values) {
  values = asNumbers(values);
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    if (!Number.isFinite(values[i])) continue;
    low = Math.min(low, values[i]);
    high = Math.max(high, values[i]);
  }
  return [low, high];
}

/** A line for a single row, and otherwise a heat map with the last axis across. */
export function drawNumbers(canvas, values, shape) {
  values = asNumbers(values);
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
