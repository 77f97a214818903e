// Saying what happened, on the screen and to a screen reader.

import { button, fill, h } from "./dom.js";
import { pathText } from "./json.js";

export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function problemText({ field, file, line, column, message }) {
  const place = field?.length ? pathText(field) : [file, line, column].filter(Boolean).join(":");
  return place && !message.startsWith(`\`${place}\``) ? `${place}: ${message}` : message;
}

export const problemParts = (problem) => [
  problemText(problem),
  problem.hint && h("span", { class: "hint" }, ` (${problem.hint})`),
];

export const problemList = (problems, role) =>
  problems.length > 0 &&
  h("div", { class: "notice bad", role }, problems.map((each) => h("p", {}, problemParts(each))));

export const refusal = (error) =>
  problemList(error.problems ?? [{ message: String(error) }], "alert");

/** Show in `output` what `work` returns, or its refusal. `control` keeps the focus meanwhile. */
export async function perform(control, output, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  fill(output, h("p", { class: "hint", role: "status" }, "Working…"));
  fill(output, await work().catch(refusal));
  control.ariaDisabled = null;
}

export function action(text, output, work, attributes) {
  const control = button(text, () => perform(control, output, work), attributes);
  return control;
}

/** A form whose button, or Enter, performs `work`. */
export function actionForm(text, output, work, ...children) {
  const control = h("button", { type: "submit" }, text);
  function onsubmit(event) {
    event.preventDefault();
    perform(control, output, work);
  }
  return h("form", { class: "stack", onsubmit }, children, h("div", {}, control));
}

/** A line that reports success. */
export function done(text) {
  announce(text);
  return h("p", { class: "notice ok" }, text);
}
