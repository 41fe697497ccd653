import { Decoder } from "../../../../examples/browser_chat/decoder.js";
import { loadSite } from "./exported.js";

export async function prepare({ site }, { prompt }) {
  const decoder = new Decoder(await loadSite(site));
  return async () => {
    const data = [];
    for await (const tokens of decoder.generate(Array.from(prompt.data, Number))) data.push(...tokens);
    return { data, shape: [data.length] };
  };
}
