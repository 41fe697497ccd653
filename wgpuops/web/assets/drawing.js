// Arrays to canvases and back.

const PLOTTED_POINTS = 512;
const HEAT_SIDE = 256;
const INK = [99, 112, 232];

const isBig = (values) => values instanceof BigInt64Array || values instanceof BigUint64Array;
export const asNumbers = (values) => (isBig(values) ? Float64Array.from(values, Number) : values);

const stepsOf = ({ channels, planar }, pixels) => (planar ? [1, pixels] : [channels, 1]);

export function drawImage(canvas, array, display) {
  const { channels, mean, std } = display;
  const [height, width] = display.axes.map((axis) => array.shape[axis]);
  Object.assign(canvas, { width, height });
  if (!array.length) return;
  const [values, [pixelStep, channelStep]] = [asNumbers(array), stepsOf(display, width * height)];
  const image = new ImageData(width, height);
  const pixels = image.data.fill(255);
  for (let lane = 0; lane < Math.max(channels, 3); lane++) {
    const channel = lane % channels;
    const [scale, shift, first] = [255 * std[channel], 255 * mean[channel], channel * channelStep];
    for (let i = 0; i < width * height; i++) pixels[4 * i + lane] = values[first + i * pixelStep] * scale + shift;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** The size nearest a picture's own that the input takes, how much to scale it by, and what to tell the visitor. */
function fitted(full, { crop, ranges }) {
  const over = (bound) => ranges.map((range, i) => range[bound] / (full[i] * crop));
  const scale = Math.max(Math.min(1, ...over("high")), ...over("low"));
  const size = ranges.map(({ low, high, multipleOf }, i) => {
    const wanted = Math.min(Math.round(full[i] * crop * scale), high);
    return Math.max(wanted - (wanted % multipleOf), low, multipleOf);
  });
  const zoom = Math.max(scale, ...size.map((side, i) => side / (full[i] * crop)));
  const isCropped = size.some((side, i) => full[i] * zoom - side >= 1);
  const changes = [zoom < 1 && "shrunk", zoom > 1 && "enlarged", isCropped && "cropped"].filter(Boolean).join(" and ");
  const sides = ([rows, columns]) => `${columns} × ${rows}`;
  return { size, zoom, fitting: changes && `Your ${sides(full)} picture was ${changes} to ${sides(size)} for this model.` };
}

/** A photo or a video's frame as an input's values, in an array of the same type as `like`. */
export function readImage(source, display, like) {
  const { channels, mean, std, axes } = display;
  const full = [source.videoHeight ?? source.height, source.videoWidth ?? source.width];
  const { size: [height, width], zoom, fitting } = fitted(full, display);
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (channels < 4) Object.assign(context, { fillStyle: "white" }).fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  // On whole pixels, so that a picture that is only cropped stays sharp.
  const [rows, columns] = full.map((side) => Math.round(side * zoom));
  context.drawImage(source, (width - columns) >> 1, (height - rows) >> 1, columns, rows);
  const pixels = context.getImageData(0, 0, width, height).data;

  const values = new like.constructor(channels * height * width);
  const [pixelStep, channelStep] = stepsOf(display, width * height);
  const fit = like instanceof Float32Array ? Number : isBig(like) ? (value) => BigInt(Math.round(value)) : Math.round;
  for (let channel = 0; channel < channels; channel++) {
    for (let i = 0, at = 0; i < width * height; i++, at += 4) {
      const level = channels > 1 ? pixels[at + channel] : 0.299 * pixels[at] + 0.587 * pixels[at + 1] + 0.114 * pixels[at + 2];
      values[channel * channelStep + i * pixelStep] = fit((level / 255 - mean[channel]) / std[channel]);
    }
  }
  return Object.assign(values, { shape: like.shape.with(axes[0], height).with(axes[1], width), fitting });
}

export function extremes(array) {
  const values = asNumbers(array);
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    if (!Number.isFinite(values[i])) continue;
    low = Math.min(low, values[i]);
    high = Math.max(high, values[i]);
  }
  return [low, high];
}

/** A line for a single row, and otherwise a heat map with the last axis across. */
export function drawNumbers(canvas, array) {
  const values = asNumbers(array);
  const columns = array.shape.findLast((size) => size > 1) ?? 1;
  const [low, high] = extremes(values);
  const level = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  canvas.classList.toggle("heat", columns < values.length);
  canvas.classList.toggle("line", columns >= values.length);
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
