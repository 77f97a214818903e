// The side list, and which view the address names.

import { call, takeToken } from "./api.js";
import { creating } from "./creating.js";
import { fill, h } from "./dom.js";
import { Editing } from "./editing.js";
import { refusal } from "./feedback.js";
import { publishing } from "./publishing.js";
import { offerToResume } from "./resuming.js";

const ENTITY = "#/entity/";
const SKIP_LINK = "#main";

class Studio {
  workspace;
  #view;
  #address; // of the view
  #turns = 0;

  get unsaved() {
    return Boolean(this.#view?.unsaved);
  }

  async refresh() {
    this.workspace = await call("workspace");
    const { pack, root, entities } = this.workspace;
    const item = ({ id, taxonomy, summary }) => {
      const kind = h("span", { class: "hint" }, String(taxonomy).replace(/^webir\./, ""));
      return h("li", {}, h("a", { href: ENTITY + id, title: summary }, id.split("/").at(-1), kind));
    };
    fill(document.getElementById("workspace"), pack.name || root);
    fill(document.getElementById("entities"), entities.map(item));
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.hash === (location.hash || "#/") ? "page" : null;
    }
  }

  open(id) {
    location.hash = ENTITY + id;
  }

  /** Show a draft that isn't in the workspace yet. */
  async edit(draft) {
    this.#rename("#/draft");
    this.#show(await this.#editing(draft));
  }

  /** The view's entity was saved, perhaps under a new id. */
  saved(id) {
    this.#rename(ENTITY + id);
    return this.refresh();
  }

  #rename(address) {
    history.replaceState(null, "", (this.#address = address));
  }

  async #editing(draft) {
    const { taxonomy } = draft.record;
    const known = this.workspace.taxonomies.includes(taxonomy);
    const anything = { type: "object", properties: {} };
    return new Editing(this, known ? await call("schema", { taxonomy }) : anything, draft);
  }

  async #viewAt(address) {
    await this.refresh();
    if (address === "#/publish") return publishing(this);
    if (!address.startsWith(ENTITY)) return creating(this);
    return this.#editing(await call("read", { id: address.slice(ENTITY.length) }));
  }

  #show(view) {
    const first = !this.#view;
    fill(document.getElementById("view"), (this.#view = view).element);
    if (!first) view.element.querySelector("h1").focus();
  }

  async route() {
    if (location.hash === SKIP_LINK && this.#view) return this.#rename(this.#address);
    const reopened = takeToken();
    if (this.unsaved && (reopened || !confirm("Leave, and lose the unsaved changes?"))) {
      return this.#rename(this.#address);
    }
    const turn = ++this.#turns;
    this.#rename(location.hash || "#/"); // Or a link to this view would draw it again, empty.
    const view = await this.#viewAt(this.#address).catch((error) => ({
      element: h("div", {}, h("h1", { tabindex: -1 }, "This can't be opened"), refusal(error)),
    }));
    if (turn === this.#turns) this.#show(view);
  }
}

const studio = new Studio();
addEventListener("hashchange", () => studio.route());
addEventListener("stopped", () => offerToResume(document.getElementById("stopped")));
addEventListener("beforeunload", (event) => studio.unsaved && event.preventDefault());
studio.route();
