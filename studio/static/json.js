// JSON values, as records hold them.

/** A number that JavaScript would round or lose the sign of is kept as it was written. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const large = /^-?\d+$/.test(context?.source) && !Number.isSafeInteger(value);
    return large || (context && Object.is(value, -0)) ? JSON.rawJSON(context.source) : value;
  });
}

/** The value's type, in JSON Schema's words. */
export function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  if (JSON.isRawJSON?.(value)) return "raw";
  return Number.isInteger(value) ? "integer" : typeof value;
}

/** RFC 8785, which is JavaScript's own JSON with sorted keys. */
export function canonical(value) {
  if (typeOf(value) === "array") return `[${value.map(canonical)}]`;
  if (typeOf(value) !== "object") return JSON.stringify(value);
  const member = (key) => `${JSON.stringify(key)}:${canonical(value[key])}`;
  return `{${Object.keys(value).sort().map(member)}}`;
}

export const same = (one, other) => canonical(one) === canonical(other);

/** A copy with that member, or without it for `undefined`. */
export function withMember(object, key, value) {
  const copy = { ...object, [key]: value };
  if (value === undefined) delete copy[key];
  return copy;
}

const stepText = (step) => (typeof step === "number" ? `[${step}]` : `.${step}`);

export const pathText = (path) => path.map(stepText).join("").slice(1);
