// The ways to give an image input a picture: a file that is chosen, dropped or pasted, or the camera.
import { readImage } from "./drawing.js";
import { button, element, showProblem } from "./page.js";

// Drawings have no pixels of their own, and some no size either.
const DRAWING_SIDE = 512;

async function pictureIn(file) {
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (bitmap) return bitmap;
  // Only an <img> reads SVG. It runs none of a drawing's scripts, and fetches nothing.
  try {
    const image = element("img", { src: file.type.startsWith("image/") ? await dataUrlOf(file) : "" });
    await image.decode();
    return Object.assign(image, { width: image.width || DRAWING_SIDE, height: image.height || DRAWING_SIDE });
  } catch {
    throw new Error(`${file.name} is not a picture that this browser can read`);
  }
}

/** From a blob: URL, Chromium lets nobody read the pixels of a drawing that holds HTML, as diagrams often do. */
function dataUrlOf(file) {
  return new Promise((resolve) => {
    Object.assign(new FileReader(), { onloadend: ({ target }) => resolve(target.result ?? "") }).readAsDataURL(file);
  });
}

export function photoControls(display, { example, change, restore }) {
  let filming = null;

  function useFile(file) {
    if (!file) return;
    stopCamera();
    change(async () => {
      const picture = await pictureIn(file);
      try {
        return readImage(picture, display, example);
      } finally {
        picture.close?.();
      }
    });
  }

  function stopCamera() {
    filming?.stream?.getTracks().forEach((track) => track.stop());
    filming = null;
    camera.textContent = "Camera";
  }

  async function film() {
    const own = (filming = {});
    camera.textContent = "Stop camera";
    showProblem(null);
    try {
      own.stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
      const video = element("video", { srcObject: own.stream, muted: true, playsInline: true });
      await video.play();
      const frame = () => change(() => readImage(video, display, example), { isFrame: true });
      while (filming === own && own.stream.active && (await frame())) await new Promise(requestAnimationFrame);
    } catch (error) {
      if (filming === own) showProblem(`The camera could not be used: ${error.message}`);
    }
    own.stream?.getTracks().forEach((track) => track.stop());
    if (filming === own) stopCamera();
  }

  const picker = element("input", { type: "file", accept: "image/*", hidden: true });
  picker.onchange = () => {
    useFile(picker.files[0]);
    picker.value = "";
  };
  const camera = button("Camera", () => (filming ? stopCamera() : film()));
  const buttons = [button("Open photo", () => picker.click(), "primary"), camera, button("Example", restore)];
  return { useFile, stopCamera, controls: element("div", { className: "buttons photos" }, ...buttons, picker) };
}

/** A file that is dropped or pasted goes to the panel that it lands on, or else to the first that takes photos. */
export function acceptPhotos(panels) {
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
