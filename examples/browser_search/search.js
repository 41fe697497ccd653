import { fail, loadSite, say } from "./page.js";

const SHOWN = 5;
const [query, texts, list] = ["input", "textarea", "ol"].map((name) => document.querySelector(name));

async function start() {
  const { model, tokenizer, texts: [lines] } = await loadSite("texts.txt");
  const mostTokens = model.inputs[0].ranges[1].high;

  async function embed(text) {
    const { ids } = tokenizer.encode(text);
    // The last token marks the end.
    const kept = ids.length > mostTokens ? [...ids.slice(0, mostTokens - 1), ids.at(-1)] : ids;
    const [vector] = await model.run(Int32Array.from(kept));
    return { vector, isCut: kept !== ids };
  }

  const known = new Map();
  async function search() {
    const candidates = [...new Set(texts.value.split("\n").map((line) => line.trim()))].filter(Boolean);
    for (const [done, text] of candidates.entries()) {
      if (known.has(text)) continue;
      say(`Reading text ${done + 1} of ${candidates.length}…`);
      known.set(text, await embed(text));
    }
    if (!query.value.trim()) return { rows: [], note: "Type something to search for." };
    const began = performance.now();
    const wanted = await embed(query.value);
    const score = (text) => known.get(text).vector.reduce((sum, value, i) => sum + value * wanted.vector[i], 0);
    const rows = candidates.map((text) => [text, score(text)]).sort((a, b) => b[1] - a[1]);
    const isCut = wanted.isCut || candidates.some((text) => known.get(text).isCut);
    const took = `${candidates.length} texts in ${Math.round(performance.now() - began)} ms.`;
    return { rows: rows.slice(0, SHOWN), note: isCut ? `${took} Only the first ${mostTokens} tokens of a text count.` : took };
  }

  // What is typed during a search is gathered into one more.
  let [isSearching, hasChanged] = [false, false];
  async function refresh() {
    hasChanged = true;
    if (isSearching) return;
    list.ariaBusy = isSearching = true;
    while (hasChanged) {
      hasChanged = false;
      show(await search());
    }
    list.ariaBusy = isSearching = false;
  }

  texts.value = lines;
  query.disabled = texts.disabled = false;
  query.oninput = texts.onchange = () => refresh().catch(fail);
  await refresh();
}

function show({ rows, note }) {
  list.replaceChildren();
  for (const [text, score] of rows) {
    const figure = Object.assign(document.createElement("data"), { value: score, textContent: score.toFixed(2) });
    list.appendChild(document.createElement("li")).append(text, figure);
  }
  say(note);
}

start().catch(fail);
