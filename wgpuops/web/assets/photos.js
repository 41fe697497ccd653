// The ways to give an image input a picture: a file that is chosen, dropped or pasted, or the camera.
import { element, showProblem } from "./page.js";

/** `use(source)` takes an ImageBitmap or a video and resolves once it has been run; `reset` restores the example. */
export function photoControls(use, reset) {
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
