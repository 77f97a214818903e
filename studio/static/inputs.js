// The controls for single values. Each takes a slot: `{value, path, set}`.

import { h } from "./dom.js";
import { parse, pathText } from "./json.js";
import { withPicker } from "./picker.js";
import { choicesOf, fits } from "./schema.js";

export function textInput(text, label, oninput, multiline = /[\r\n]/.test(text)) {
  const attributes = { "aria-label": label, spellcheck: "false", autocomplete: "off" };
  const input = h(multiline ? "textarea" : "input", { ...attributes, autocapitalize: "off" });
  input.value = text;
  input.addEventListener("input", () => oninput(input.value, input));
  return input;
}

function parsed(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** One box for any of these plain types: `3` is a number where one is allowed, else text. */
export function plainInput(members, { value, path, set }) {
  function typed(text) {
    if (text === "") return undefined;
    const literal = parsed(text);
    const allowed = members.some((each) => each.type !== "string" && fits(each, literal));
    return allowed && Math.abs(literal) !== Infinity ? literal : text;
  }
  const prose = path.at(-1) === "description" || undefined;
  const input = textInput(String(value ?? ""), pathText(path), (text) => set(typed(text)), prose);
  const picks = members.find((each) => each["x-picker"] !== undefined);
  return picks ? withPicker(input, picks["x-picker"]) : input;
}

/** Any value at all, as JSON. A bare word is text. */
export function jsonInput({ value, path, set }) {
  function oninput(text, input) {
    const literal = parsed(text);
    const broken = literal === undefined && /^\s*["[{]/.test(text);
    input.setCustomValidity(broken ? "This is not JSON yet." : "");
    if (!broken) set(literal === undefined ? text || undefined : literal);
  }
  const input = textInput(JSON.stringify(value) ?? "", pathText(path), oninput);
  input.placeholder = input.title = "JSON";
  return input;
}

export function selectOf(label, texts, selected, onpick) {
  const options = texts.map((text, at) => h("option", { selected: at === selected }, text));
  const onchange = (event) => onpick(event.target.selectedIndex);
  return h("select", { "aria-label": label, onchange }, options);
}

export function choiceInput(choices, { value, path, set }) {
  const offered = choices.length === 1 && value === choices[0] ? choices : [undefined, ...choices];
  const texts = offered.map((each) => String(each ?? "–"));
  return selectOf(pathText(path), texts, offered.indexOf(value), (at) => set(offered[at]));
}

/** A list of distinct choices. The order of those that stay is kept. */
export function checkboxes(items, { value, path, set }) {
  let chosen = value ?? [];
  const boxes = choicesOf(items).map((choice) => {
    function onchange(event) {
      chosen = event.target.checked ? [...chosen, choice] : chosen.filter((x) => x !== choice);
      set(chosen);
    }
    const box = h("input", { type: "checkbox", checked: chosen.includes(choice), onchange });
    return h("label", {}, box, String(choice));
  });
  return h("div", { class: "choices", role: "group", "aria-label": pathText(path) }, boxes);
}
