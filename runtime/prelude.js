// Runs first in every fresh context: removes what could reach the clock, chance or new code, and
// returns the function that runs a body. The host checks every request, so a body that tampers
// with the built-ins used here only confuses itself.
(function () {
  "use strict";
  const { host, WeakRef } = globalThis;
  const { parse, stringify } = JSON;

  for (const sample of [function () {}, function* () {}, async function () {}, async function* () {}]) {
    Object.defineProperty(Object.getPrototypeOf(sample), "constructor", { value: undefined });
  }
  delete Math.random;
  for (const name of ["host", "Date", "performance", "eval", "Function", "WeakRef",
    "FinalizationRegistry", "SharedArrayBuffer", "Atomics", "queueMicrotask"]) {
    delete globalThis[name];
  }

  // What JSON can't hold crosses as {[TAG]: [kind, content]}, and so does an object with that key.
  const TAG = "\0";
  const ids = new WeakMap();
  const handles = new Map();
  let sweepAt = 16;

  // Left alone, `x * 2` would be NaN and `x > 0` false.
  function toPrimitive(hint) {
    if (hint === "string") return `tensor ${this.dtype} [${this.shape.join(", ")}]`;
    throw new TypeError("JavaScript's operators don't work on a tensor: call an op, such as " +
      "ctx.tensor.mul(x, 2), or take its values with ctx.read(x)");
  }

  // A misspelt name would give `undefined`: refused far from its cause, or taken for a default.
  const strictly = (values, lack) => new Proxy(values, {
    get(all, name) {
      if (typeof name === "symbol" || name in all || name === "toJSON" || name === TAG) return all[name];
      throw new RangeError(`${lack} ${stringify(name)}`);
    },
  });

  // Only what a tensor lacks is looked up here. Left alone, `1 / x.length` would be NaN.
  const tensors = strictly(Object.freeze({ [Symbol.toPrimitive]: toPrimitive }), "a tensor has no member");

  function handle([id, dtype, shape]) {
    const tensor = Object.freeze({ __proto__: tensors, dtype, shape: Object.freeze(shape) });
    ids.set(tensor, id);
    handles.set(id, new WeakRef(tensor));
    return tensor;
  }

  // The ids of tensors that the body can no longer reach, so that a long loop frees them.
  function dropped() {
    if (handles.size < sweepAt) return [];
    const gone = [...handles.keys()].filter((id) => handles.get(id).deref() === undefined);
    gone.forEach((id) => handles.delete(id));
    sweepAt = 16 + 2 * handles.size;
    return gone;
  }

  function replacer(key, value) {
    if (typeof value === "number") {
      if (Object.is(value, -0) && Array.isArray(this)) return { [TAG]: ["float", "-0"] };
      return Math.abs(value) <= 2 ** 53 ? value : { [TAG]: ["float", String(value)] };
    }
    if (typeof value === "bigint") throw new TypeError("no dtype holds a BigInt: hand over Number(value)");
    if (typeof value !== "object" || value === null) return value;
    if (ids.has(value)) return { [TAG]: ["tensor", ids.get(value)] };
    if (value instanceof Promise) throw new TypeError("a body is synchronous: it can't hand over a Promise");
    if (value instanceof Uint8Array) return { [TAG]: ["bytes", value.toBase64()] };
    if (Object.hasOwn(value, TAG)) return { [TAG]: ["object", Object.entries(value)] };
    return ArrayBuffer.isView(value) ? Array.from(value) : value;
  }

  const weights = (pairs) =>
    strictly(Object.freeze(Object.setPrototypeOf(Object.fromEntries(pairs), null)), "the model has no weight");

  const revivers = {
    tensor: handle, float: Number, weights, object: Object.fromEntries, bytes: (text) => Uint8Array.fromBase64(text),
  };
  const reviver = (key, value) => (value?.[TAG] ? revivers[value[TAG][0]](value[TAG][1]) : value);
  const decode = (text) => (text.includes("\\u0000") ? parse(text, reviver) : parse(text));

  function request(method, values) {
    const answer = host(method, stringify([values, dropped()], replacer));
    if (typeof answer === "string") return decode(answer);
    const error = new Error(`ctx.${method} was refused`);
    host("refused", String(error.stack));
    throw error;
  }

  const ctx = {
    tensor: new Proxy({}, { get: (_, name) => (...values) => request("op", [`core/${name}`, ...values]) }),
  };
  for (const method of ["op", "call", "vjp", "grad", "from", "read", "decode", "encode",
    "fetch", "readFile", "writeFile", "now", "random"]) {
    ctx[method] = (...values) => request(method, values);
  }
  Object.freeze(ctx);

  return function (body, given) {
    const [attrs, ...inputs] = decode(given);
    return stringify([body(ctx, strictly(attrs, "the record declares no attr"), ...inputs)], replacer);
  };
})()
