// Building elements. A string becomes a text node, so authored markup stays text.

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

let ids = 0;
export const freshId = () => `id${++ids}`;

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export const panel = (title, ...children) =>
  h("section", { class: "card stack", "aria-label": title }, h("h2", {}, title), children);

export const labelled = (text, ...controls) =>
  h("label", { class: "field" }, h("span", {}, text), controls);

export const remark = (text) => h("p", { class: "hint" }, text);

export const verdict = (word, mood) => h("span", { class: `badge ${mood}` }, word);

export function table(headings, rows) {
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

export const CONTROLS = "input, select, textarea";

export function focusIn(element) {
  (element?.querySelector(CONTROLS) ?? element?.querySelector("button"))?.focus();
}

export function debounced(work, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}
