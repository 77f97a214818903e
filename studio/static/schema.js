// Questions about a JSON Schema.

import { typeOf } from "./json.js";

const PLAIN = new Set(["string", "integer", "number", "boolean"]);

/** The alternatives but null. Each inherits what the union says about pickers. */
export function membersOf(schema) {
  const { anyOf, "x-picker": picker } = schema;
  if (!anyOf) return schema.type === "null" ? [] : [schema];
  return anyOf.flatMap((member) => membersOf({ "x-picker": picker, ...member }));
}

export const isNullable = (schema) => schema.type === "null" || !!schema.anyOf?.some(isNullable);

export const choicesOf = (schema) => schema.enum ?? ("const" in schema ? [schema.const] : null);

export const isPlain = (schema) => !choicesOf(schema) && PLAIN.has(schema.type);

export const isAnything = (schema) => !schema.type && !schema.anyOf && !choicesOf(schema);

export const isContainer = (schema) => schema.type === "array" || schema.type === "object";

export const isTuple = (schema) => schema.maxItems > 0 && schema.minItems === schema.maxItems;

/** Whether the control for `schema` can show `value`. Its members are judged by their own. */
export function fits(schema, value) {
  if (choicesOf(schema)) return choicesOf(schema).includes(value);
  if (isTuple(schema) && value?.length !== schema.maxItems) return false;
  const type = typeOf(value);
  return type === schema.type || (type === "integer" && schema.type === "number");
}

/** What a new field or item starts as. */
export function blank(schema) {
  const [member] = membersOf(schema);
  if (choicesOf(member)) return choicesOf(member)[0];
  if (isTuple(member)) {
    return Array(member.maxItems).fill(isNullable(member.items) ? null : blank(member.items));
  }
  const least = member.minimum ?? 0;
  return { array: [], object: {}, boolean: true, integer: least, number: least }[member.type] ?? "";
}
