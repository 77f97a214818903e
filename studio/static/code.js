// An editor for one file: a textarea with line numbers. Tab leaves it, as it does any field.

import { fill, h } from "./dom.js";
import { mark } from "./marks.js";

export class CodeEditor {
  #title = h("h3");
  #numbers = h("div", { class: "numbers", "aria-hidden": "true" });
  #area = h("textarea", { wrap: "off", spellcheck: "false", autocapitalize: "off" });

  /** `text` stays as it was read, line ends too, until it is edited. */
  constructor(name, text, onchange) {
    this.text = this.#area.value = text;
    this.rename(name);
    const lines = h("div", { class: "code" }, this.#numbers, this.#area);
    this.element = h("div", { class: "file" }, this.#title, lines);
    this.#area.addEventListener("input", () => {
      this.text = this.#area.value;
      this.#number();
      onchange();
    });
    this.#number();
  }

  rename(name) {
    this.#title.textContent = name;
    this.#area.setAttribute("aria-label", name);
  }

  #number() {
    const count = this.#area.value.split("\n").length;
    this.#area.rows = Math.max(count + 1, 4);
    if (count === this.#numbers.children.length) return;
    fill(this.#numbers, Array.from({ length: count }, (_, at) => h("div", {}, String(at + 1))));
  }

  clearMarks() {
    for (const number of this.#numbers.querySelectorAll(".wrong")) number.className = "";
  }

  /** Returns what puts the caret at the problem. */
  mark(problem) {
    const { line = 1, column = 1 } = problem;
    if (problem.line) this.#numbers.children[line - 1]?.classList.add("wrong");
    mark(this.element, this.#area, problem);
    return () => {
      const before = this.#area.value.split("\n").slice(0, line - 1);
      const offset = before.reduce((sum, text) => sum + text.length + 1, column - 1);
      this.#area.focus();
      this.#area.setSelectionRange(offset, offset);
    };
  }
}
