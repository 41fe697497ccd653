// The gallery: runs each family of ops, and checks each result against its float64 definition.
import { drawImage, drawNumbers } from "./drawing.js";
import { downloadText } from "./files.js";
import { openDevice } from "./gpu.js";
import { button, byId, counted, downloadExample, duration, element, errorText, hasFailed, largestError } from "./page.js";
import { shaderViewer, showAdapter, showFact, showFailure, showVerdict } from "./page.js";
import { loadModel } from "./runner.js";
import { unlessStalled } from "./stalls.js";

const here = (file) => new URL(file, import.meta.url);
const fetching = { watch: unlessStalled, cache: false };

function familyCard(family) {
  const files = Object.fromEntries(family.files.map((file) => [file, here(file)]));
  const tiles = family.outputs.map(({ name, shaders }) => {
    const canvas = element("canvas", { ariaHidden: "true" });
    const verdict = element("small", {}, "waiting");
    const caption = element("span", {}, ...name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]));
    const opener = button(canvas, () => openShaders(name, tile.shaders, files));
    opener.append(caption, verdict);
    const tile = { canvas, verdict, shaders, item: element("li", {}, Object.assign(opener, { ariaHasPopup: "dialog" })) };
    return tile;
  });
  const list = element("ul", { className: "tiles" }, ...tiles.map((tile) => tile.item));
  const card = element("section", { className: "card" }, element("h2", {}, family.title), list);
  byId("families").append(card);
  return { family, files, card, tiles };
}

async function openShaders(title, names, files) {
  const download = async (name) => ({ name, source: await downloadText(files, name, fetching).catch((error) => error.message) });
  const viewer = shaderViewer(await Promise.all(names.map(download)));
  const heading = element("h2", {}, `${title}: ${counted(names.length, "shader")}`, button("Close", () => dialog.close()));
  const dialog = element("dialog", { ariaLabel: `WGSL of ${title}`, onclose: () => dialog.remove() }, heading, ...viewer);
  document.body.append(dialog);
  dialog.showModal();
}

/** How many checks passed, and how long the run took. */
async function checkFamily({ family, files, tiles }, device) {
  const [inputs, expected] = await downloadExample(family, here(family.example.file), fetching);
  const model = await loadModel({ "plan.json": here(family.plan), ...files }, { ...fetching, device, int64: "bigint" });
  const start = performance.now();
  const results = await model.run(...inputs).finally(() => model.dispose());
  const ms = performance.now() - start;
  const passes = family.outputs.map(({ display, check }, i) => {
    const { canvas, verdict, item, shaders } = tiles[i];
    const error = largestError(results[i], expected[i], check.relative);
    const passed = error <= check.limit;
    item.className = passed ? "passed" : "failed";
    verdict.textContent = `${passed ? "✓" : "✗"} ${error ? errorText(error) : "exact"}`;
    tiles[i].shaders = shaders.filter((file) => model.shaders.some(({ name }) => name === file));
    canvas.classList.toggle("picture", Boolean(display));
    if (display) drawImage(canvas, results[i], display);
    else drawNumbers(canvas, results[i]);
    return passed;
  });
  return { passed: passes.filter(Boolean).length, ms };
}

async function runGallery(cards) {
  const total = cards.reduce((sum, { tiles }) => sum + tiles.length, 0);
  const device = await openDevice();
  device.lost.then(() => showFailure(new Error("The browser lost its GPU"), "Stopped"));
  showAdapter(device);
  let [passed, ms] = [0, 0];
  for (const [done, each] of cards.entries()) {
    showFact("status", "Checking…", each.family.title);
    byId("progress").value = done / cards.length;
    try {
      const result = await checkFamily(each, device);
      passed += result.passed;
      ms += result.ms;
    } catch (error) {
      if (hasFailed()) return;
      each.card.append(element("p", { className: "problem" }, `${error.message}. Reload the page to try again.`));
      for (const { item, verdict } of each.tiles) [item.className, verdict.textContent] = ["failed", "✗ not run"];
    }
  }
  showFact("time", duration(ms), `First runs of ${counted(cards.length, "family", "families")}`);
  showVerdict(passed === total ? "passed" : "failed", `${passed} of ${total} pass`, "Against float64 definitions");
}

const familyCards = JSON.parse(byId("gallery").text).map(familyCard);
runGallery(familyCards)
  .catch(showFailure)
  .then(() => {
    for (const { item, verdict } of familyCards.flatMap(({ tiles }) => tiles)) if (!item.className) verdict.textContent = "not run";
  });
