// Suggestions from the workspace, core and the registry, in one list.

import { call } from "./api.js";
import { debounced, fill, freshId, h } from "./dom.js";
import { announce } from "./feedback.js";

const option = ({ id, summary, source, trust }) =>
  h("option", { value: id, label: `${summary} (${trust ?? source})` });

/** `taxonomy` is a prefix. At first all are offered, then those that the typed text finds. */
export function withPicker(input, taxonomy) {
  const list = h("datalist", { id: freshId() });
  const offered = new Map();
  async function offer(q) {
    try {
      const { results, notes } = await call("search", { q, taxonomy });
      for (const result of results) offered.set(result.id, result);
      fill(list, [...offered.values()].map(option));
      input.title = notes.join("\n");
    } catch (error) {
      announce(`No suggestions: ${error.message}`);
    }
  }
  input.setAttribute("list", list.id);
  input.addEventListener("focus", () => offer(""));
  input.addEventListener("input", debounced(() => offer(input.value.split("/").at(-1)), 250));
  return h("span", { class: "picker" }, input, list);
}
