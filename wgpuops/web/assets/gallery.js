// The gallery: runs each family of ops, and checks each result against its float64 definition.
import { drawImage, drawNumbers } from "./drawing.js";
import { openDevice } from "./gpu.js";
import { byId, counted, downloadExample, duration, element, errorText, largestError, shaderViewer } from "./page.js";
import { showAdapter, showFact, showProblem, showVerdict } from "./page.js";
import { loadModel } from "./runner.js";

const here = (file) => new URL(file, import.meta.url);

function familyCard(family) {
  const tiles = family.outputs.map(({ name }) => {
    const canvas = element("canvas", { role: "img", ariaLabel: `Result of ${name}` });
    const verdict = element("small", {}, "waiting");
    return { canvas, verdict, item: element("li", {}, canvas, element("span", {}, name.replaceAll("_", "_\u200b")), verdict) };
  });
  const list = element("ul", { className: "tiles" }, ...tiles.map((tile) => tile.item));
  const card = element("section", { className: "card" }, element("h2", {}, family.title), list);
  byId("families").append(card);
  return { family, card, tiles };
}

/** How many checks passed, and how long the run took. */
async function checkFamily({ family, card, tiles }, device) {
  const files = { "plan.json": here(family.plan), ...Object.fromEntries(family.files.map((file) => [file, here(file)])) };
  const [[inputs, expected], model] = await Promise.all([
    downloadExample(family, here(family.example.file)),
    loadModel(files, { device, int64: "bigint" }),
  ]);
  const start = performance.now();
  const results = await model.run(...inputs).finally(() => model.dispose());
  const ms = performance.now() - start;
  const passes = family.outputs.map(({ shape, display, check }, i) => {
    const { canvas, verdict, item } = tiles[i];
    const error = largestError(results[i], expected[i], check.relative);
    const passed = error <= check.limit;
    item.className = passed ? "passed" : "failed";
    verdict.textContent = `${passed ? "✓" : "✗"} ${error ? errorText(error) : "exact"}`;
    canvas.className = "picture";
    if (display) drawImage(canvas, results[i], display);
    else drawNumbers(canvas, results[i], shape);
    return passed;
  });
  card.append(shaderViewer(model.shaders));
  return { passed: passes.filter(Boolean).length, ms };
}

async function runGallery(families) {
  const cards = families.map(familyCard);
  const total = families.reduce((sum, family) => sum + family.outputs.length, 0);
  const device = await openDevice();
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
      each.card.append(element("p", { className: "problem" }, error.message));
      for (const { item, verdict } of each.tiles) [item.className, verdict.textContent] = ["failed", "✗ not run"];
    }
  }
  showFact("time", duration(ms), `First runs of ${counted(cards.length, "family", "families")}`);
  showVerdict(passed === total ? "passed" : "failed", `${passed} of ${total} pass`, "Against float64 definitions");
}

runGallery(JSON.parse(byId("gallery").text)).catch((error) => {
  showVerdict("error", "Not run");
  showProblem(`${error.message}.`);
});
