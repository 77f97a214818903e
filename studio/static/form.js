// A form for any JSON Schema.
//
// A control gets a slot, `{value, path, set}`, and calls `set` only when its user edits it. So a
// value that nobody touches is saved as it was read, and one that fits no control shows as JSON.

import { button, fill, focusIn, h, remark } from "./dom.js";
import { checkboxes, choiceInput, jsonInput, plainInput, selectOf, textInput } from "./inputs.js";
import { pathText, withMember } from "./json.js";
import { blank, choicesOf, fits, isAnything, isContainer } from "./schema.js";
import { isNullable, isPlain, isTuple, membersOf } from "./schema.js";

export function control(schema, slot) {
  const members = membersOf(schema);
  const absent = slot.value === undefined || (slot.value === null && isNullable(schema));
  if (isAnything(schema) || !(absent || members.some((each) => fits(each, slot.value)))) {
    return jsonInput(slot);
  }
  // The plain types share one box.
  const plain = members.filter(isPlain);
  const kinds = [plain, ...members.filter((each) => !isPlain(each)).map((each) => [each])];
  const offered = kinds.filter((kind) => kind.length);
  return offered.length === 1 ? kindControl(offered[0], slot) : unionControl(offered, slot);
}

function kindControl(kind, slot) {
  const [schema] = kind;
  if (choicesOf(schema)) return choiceInput(choicesOf(schema), slot);
  if (schema.type === "boolean" && kind.length === 1) return choiceInput([true, false], slot);
  if (isPlain(schema)) return plainInput(kind, slot);
  if (schema.type === "array") return arrayControl(schema, slot);
  return schema.properties ? structControl(schema, slot) : mapControl(schema, slot);
}

const kindName = ([{ type }]) => ({ array: "list", object: "fields" })[type] ?? "value";

/** Each kind remembers its value, so trying another loses nothing. */
function unionControl(kinds, { value, path, set }) {
  const first = Math.max(0, kinds.findIndex((kind) => kind.some((each) => fits(each, value))));
  const values = kinds.map((kind, at) => (at === first ? value : blank(kind[0])));
  const holder = h("div", { class: "grow" });
  function draw(at) {
    const remember = (next) => set((values[at] = next));
    fill(holder, kindControl(kinds[at], { value: values[at], path, set: remember }));
  }
  function pick(at) {
    draw(at);
    set(values[at]);
  }
  draw(first);
  const label = `kind of ${pathText(path)}`;
  return h("div", { class: "union" }, holder, selectOf(label, kinds.map(kindName), first, pick));
}

/** The element at which the problems of `path` are shown. */
const place = (path, kind, ...children) =>
  h("div", { class: kind, "data-path": JSON.stringify(path) }, children);

const tool = (sign, label, onclick) =>
  button(sign, onclick, { class: "tool", "aria-label": label, title: label });

const adder = (text, what, onclick, title) =>
  button(`+ ${text}`, onclick, { class: "adder", "aria-label": `add ${what}`, title });

const appender = (noun, path, onclick) =>
  h("div", {}, adder(noun, `${noun} to ${pathText(path)}`, onclick));

/** Required and present fields have a row, and the others a button that adds one. */
function structControl(schema, { value, path, set }) {
  let object = value ?? {};
  const known = new Map(Object.entries(schema.properties));
  const required = new Set(schema.required);
  const element = h("div", { class: "struct" });
  const put = (key, member) => set((object = withMember(object, key, member)));

  function row(key) {
    const [member, at] = [known.get(key) ?? {}, [...path, key]];
    const current = Object.hasOwn(object, key) ? object[key] : undefined;
    const input = control(member, { value: current, path: at, set: (next) => put(key, next) });
    const remove = !required.has(key) && tool("×", `remove ${pathText(at)}`, () => drop(key));
    const name = h("span", { class: "key", title: member.description }, key, remove);
    name.addEventListener("click", (event) => event.target === name && focusIn(rows.get(key)));
    const help = !path.length && member.description && remark(member.description);
    return place(at, "member", name, input, help);
  }
  function draw() {
    const absent = [...known.keys()].filter((key) => !rows.has(key) && !known.get(key).readOnly);
    const offer = (key) =>
      adder(key, pathText([...path, key]), () => add(key), known.get(key).description);
    const ordered = [...new Set([...known.keys(), ...rows.keys()])].map((key) => rows.get(key));
    fill(element, ordered, absent.length && h("div", { class: "adders" }, absent.map(offer)));
  }
  function add(key) {
    put(key, blank(known.get(key)));
    rows.set(key, row(key));
    draw();
    focusIn(rows.get(key));
  }
  function drop(key) {
    put(key, undefined);
    rows.delete(key);
    draw();
    focusIn(element.querySelector(":scope > .adders") ?? element);
  }
  const rows = new Map([...new Set([...required, ...Object.keys(object)])].map((k) => [k, row(k)]));
  draw();
  return element;
}

function arrayControl(schema, slot) {
  if (isTuple(schema)) return tupleControl(schema, slot);
  const items = schema.items ?? {};
  const listed = slot.value ?? [];
  const distinct = new Set(listed).size === listed.length;
  const asBoxes = choicesOf(items) && distinct && listed.every((each) => fits(items, each));
  return asBoxes ? checkboxes(items, slot) : listControl(items, slot);
}

/** What stands in a list for a box that was emptied. */
const emptied = (schema) => (isNullable(schema) ? null : "");

function tupleControl(schema, { value, path, set }) {
  let list = value ?? blank(schema);
  const parts = list.map((current, at) => {
    const put = (next) => set((list = list.with(at, next ?? emptied(schema.items))));
    const slot = { value: current, path: [...path, at], set: put };
    return place(slot.path, "item", control(schema.items, slot));
  });
  return h("div", { class: "items" }, parts);
}

function listControl(items, { value, path, set }) {
  let list = value ?? [];
  const element = h("div", { class: membersOf(items).every(isContainer) ? "cards" : "items" });

  function item(current, at) {
    const put = (next) => set((list = list.with(at, next === undefined ? emptied(items) : next)));
    const slot = { value: current, path: [...path, at], set: put };
    const raise = () => redraw(list.toSpliced(at - 1, 2, list[at], list[at - 1]), at - 1);
    const tools = [
      at > 0 && tool("↑", `move ${pathText(slot.path)} earlier`, raise),
      tool("×", `remove ${pathText(slot.path)}`, () => redraw(list.toSpliced(at, 1), at)),
    ];
    return place(slot.path, "item", control(items, slot), h("span", { class: "tools" }, tools));
  }
  function draw() {
    const add = () => redraw([...list, blank(items)], list.length);
    fill(element, list.map(item), appender("item", path, add));
  }
  function redraw(next, focused) {
    set((list = next));
    draw();
    focusIn(element.children[focused]);
  }
  draw();
  return element;
}

function mapControl(schema, slot) {
  const values = { "x-picker": schema["x-picker"], ...schema.additionalProperties };
  const keys = schema.propertyNames?.enum;
  if (!keys) return pairsControl(values, slot);
  const properties = Object.fromEntries(keys.map((key) => [key, values]));
  return structControl({ properties, required: keys }, slot);
}

function pairsControl(values, { value, path, set }) {
  const pairs = Object.entries(value ?? {});
  const element = h("div", { class: "cards" });
  const isFree = (key) => !pairs.some(([taken]) => taken === key);
  const commit = () => set(Object.fromEntries(pairs));

  function row(pair, at) {
    function put(next) {
      pair[1] = next === undefined ? emptied(values) : next;
      commit();
    }
    function rename(key, input) {
      const taken = key !== pair[0] && !isFree(key);
      input.setCustomValidity(taken ? "Another entry has this name." : "");
      if (taken) return;
      pair[0] = key;
      element.children[at].dataset.path = JSON.stringify([...path, key]);
      input.nextElementSibling.replaceWith(member());
      commit();
    }
    const member = () => control(values, { value: pair[1], path: [...path, pair[0]], set: put });
    const entry = `entry ${at + 1} of ${pathText(path)}`;
    const remove = tool("×", `remove ${entry}`, () => redraw(() => pairs.splice(at, 1), at));
    const name = textInput(pair[0], `name of ${entry}`, rename);
    return place([...path, pair[0]], "item", name, member(), remove);
  }
  function add() {
    let key = "name";
    while (!isFree(key)) key += "_";
    redraw(() => pairs.push([key, blank(values)]), pairs.length);
  }
  function draw() {
    fill(element, pairs.map(row), appender("entry", path, add));
  }
  function redraw(change, focused) {
    change();
    commit();
    draw();
    focusIn(element.children[focused]);
  }
  draw();
  return element;
}
