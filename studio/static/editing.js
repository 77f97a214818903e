// The view of one entity: its form and files, the check as they change, and saving.

import { call, Refusal } from "./api.js";
import { conflictNotice, goneNotice } from "./conflict.js";
import { button, debounced, fill, h, panel, remark } from "./dom.js";
import { action, announce, counted, done, problemText, refusal } from "./feedback.js";
import { control } from "./form.js";
import { same } from "./json.js";
import { clearMarks, markField } from "./marks.js";
import { lock, proofs } from "./proving.js";
import { runPanel } from "./running.js";
import { Sources } from "./sources.js";

const CHECK_DELAY = 250;

export class Editing {
  element = h("div", { class: "stack" });
  #title = h("h1", { tabindex: -1 });
  #state = h("p", { class: "hint state" });
  #notice = h("div");
  #form = h("form", { onsubmit: (event) => event.preventDefault() });
  #verdict = h("div");
  #proofs = h("div", { class: "stack" });
  #checks = 0;
  #checkSoon = debounced(() => this.#check(), CHECK_DELAY);
  #base; // the draft as it was read or last saved; a new one has no `revision`
  #saved; // its content, as the form gives it
  #record;
  #sources;

  constructor(studio, schema, draft) {
    Object.assign(this, { studio, schema });
    this.#open(draft);
  }

  get content() {
    return { record: this.#record, files: this.#sources.files };
  }

  get unsaved() {
    return !this.#base.revision || !same(this.content, this.#saved) || !this.#form.checkValidity();
  }

  get #draft() {
    return { ...this.content, id: this.#base.id, revision: this.#base.revision };
  }

  #open(base, { record, files } = base) {
    const changed = () => {
      this.#forgetResults();
      this.#changed();
    };
    this.#base = base;
    this.#record = record;
    this.#sources = new Sources(files, changed);
    this.#saved = { record: base.record, files: base.files };
    const set = (next) => {
      this.#record = next;
      changed();
    };
    fill(this.#form, control(this.schema, { value: record, path: [], set }));
    fill(this.#notice);
    this.#forgetResults();
    this.#draw();
    this.#describe();
    this.#check();
  }

  #draw() {
    const saved = (work) => this.#afterSaving(work);
    const save = async () => (await this.#write()) ?? done("Saved.");
    const actions = [
      action("Save", this.#notice, save, { class: "primary" }),
      action("Lock", this.#notice, saved(lock)),
      action("Prove", this.#proofs, saved(proofs)),
    ];
    const others = this.#base.other_files ?? [];
    const side = [
      panel("Check", this.#verdict),
      panel("Code", this.#sources.element),
      others.length && panel("Other files", h("p", {}, others.join(", "))),
      panel("Proofs", this.#proofs),
      (this.runner = runPanel(saved)).element,
    ];
    const halves = [panel("Record", this.#form), h("div", { class: "stack" }, side)];
    const heading = h("div", {}, this.#title, this.#state);
    fill(
      this.element,
      h("div", { class: "bar cluster spread" }, heading, h("div", { class: "cluster" }, actions)),
      this.#notice,
      h("div", { class: "halves" }, halves),
    );
  }

  /** They spoke of the entity as it was. */
  #forgetResults() {
    this.#notice.querySelector(".ok")?.remove();
    fill(this.#proofs, remark("Prove saves, then tests on this device."));
  }

  #describe() {
    this.#title.textContent = this.#base.id ?? this.#base.record.name;
    this.#state.textContent = this.unsaved ? "Unsaved changes" : `Saved in ${this.#base.file}`;
    this.runner.follow(this.#record);
  }

  #changed() {
    this.#checks++;
    this.#describe();
    this.#checkSoon();
  }

  async #check() {
    const turn = ++this.#checks;
    const answer = await call("check", this.#draft).catch((error) => ({ error }));
    if (turn !== this.#checks || !this.element.isConnected) return;
    if (answer.error) fill(this.#verdict, refusal(answer.error));
    else if (this.#sources.follow(answer.code_files, this.#record)) this.#changed();
    else this.#show(answer.problems);
  }

  #show(problems) {
    const { editors } = this.#sources;
    clearMarks(this.element);
    editors.forEach((editor) => editor.clearMarks());
    const lines = problems.map((problem) => {
      const text = problemText(problem);
      const editor = editors.get(problem.file);
      const go = problem.field ? markField(this.#form, problem) : editor?.mark(problem);
      return h("li", {}, go ? button(text, go, { class: "jump" }) : text);
    });
    if (!problems.length) return fill(this.#verdict, done("No problems."));
    announce(`${counted(problems.length, "problem")}. ${problemText(problems[0])}`);
    return fill(this.#verdict, h("ul", { class: "problems" }, lines));
  }

  /** `work` acts on the workspace, so it waits until that has what the form shows. */
  #afterSaving(work) {
    return async () => (this.unsaved && (await this.#write())) || work(this.#base.id);
  }

  /** Null if the workspace no longer has the entity. */
  #onDisk() {
    return call("read", { id: this.#base.id }).catch((error) => {
      if (error.code !== "unresolved") throw error;
      return null;
    });
  }

  /** Returns the notice of a conflict, if there is one. */
  async #write() {
    if (!this.#form.reportValidity()) throw new Refusal({ message: "a field can't be read yet" });
    this.#sources.follow((await call("check", this.#draft)).code_files, this.#record);
    const sent = this.content;
    try {
      this.#base = await call("write", this.#draft);
    } catch (error) {
      if (error.code !== "conflict" || !this.#base.id) throw error;
      const theirs = await this.#onDisk();
      if (theirs?.revision === this.#base.revision) throw error;
      const reopen = (...versions) => {
        this.#open(...versions);
        this.#title.focus();
      };
      if (!theirs) return goneNotice(this.#base.id, () => reopen(this.content));
      return conflictNotice(this.#saved, sent, theirs, reopen);
    }
    this.#saved = sent;
    await this.studio.saved(this.#base.id);
    this.#changed();
    return null;
  }
}
