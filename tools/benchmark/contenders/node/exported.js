import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

export async function loadSite(folder) {
  const { load } = await import(pathToFileURL(`${folder}/model.js`));
  return load({ fetch: async (url) => new Response(await readFile(url)) });
}

export async function prepare({ site }, inputs) {
  const model = await loadSite(site);
  return async () => {
    const [data] = await model.run(...Object.values(inputs));
    return { data, shape: data.shape };
  };
}
