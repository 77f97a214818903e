// Showing the check's problems at their fields.

import { CONTROLS, freshId, h } from "./dom.js";
import { problemParts } from "./feedback.js";

export function clearMarks(root) {
  for (const note of root.querySelectorAll(".fault")) note.remove();
  for (const input of root.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-describedby");
  }
}

/** Put the problem under `holder`, and make it the description of `input`. */
export function mark(holder, input, problem) {
  const note = h("p", { class: "fault", id: freshId() }, problemParts(problem));
  holder.append(note);
  if (!input) return;
  const earlier = input.getAttribute("aria-describedby") ?? "";
  input.setAttribute("aria-invalid", "true");
  input.setAttribute("aria-describedby", `${earlier} ${note.id}`.trim());
}

/** Mark the field, or the nearest that holds it. Returns what gives it the focus, if any. */
export function markField(form, problem) {
  for (let path = problem.field; path.length; path = path.slice(0, -1)) {
    const holder = form.querySelector(`[data-path="${CSS.escape(JSON.stringify(path))}"]`);
    if (!holder) continue;
    const input = holder.querySelector(CONTROLS);
    mark(holder, input, problem);
    return () => (input ?? holder.querySelector("button")).focus();
  }
  return null;
}
