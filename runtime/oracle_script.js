// Calls a JavaScript reference once for each element of "...". Tensors cross as the bits of their
// float64 values, which is exact for every dtype, for NaN and for -0.
(function () {
  "use strict";
  const { fround } = Math;
  const count = (sizes) => sizes.reduce((a, b) => a * b, 1);

  function take(values, at, sizes, depth) {
    if (depth === sizes.length) return values[at];
    const size = sizes[depth], items = [];
    if (depth === sizes.length - 1) for (let i = 0; i < size; i++) items[i] = values[at * size + i];
    else for (let i = 0; i < size; i++) items[i] = take(values, at * size + i, sizes, depth + 1);
    return items;
  }

  function frozen(value) {
    if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
    return value;
  }

  function put(value, at, output, depth) {
    const { name, sizes, values } = output;
    if (depth === sizes.length) {
      if (typeof value === "number" || typeof value === "boolean") return (values[at] = value);
    } else if (typeof value === "object" && value?.length === sizes[depth]) {
      for (let i = 0; i < value.length; i++) put(value[i], at * value.length + i, output, depth + 1);
      return;
    }
    const wanted = sizes.length ? `nested arrays of numbers, of shape [${sizes.join(", ")}]` : "a number";
    const found = Array.isArray(value) ? `an array of ${value.length}` : typeof value;
    throw new TypeError(`the reference must return ${name} as ${wanted}; found ${found}`);
  }

  // JavaScript has no f32 arithmetic. Its functions at least can round and overflow as in f32.
  function narrowMath() {
    for (const name of Object.getOwnPropertyNames(Math)) {
      const exact = Math[name];
      if (typeof exact !== "function" || /^(abs|min|max|sign|floor|ceil|round|trunc|imul|clz32)$/.test(name)) continue;
      Math[name] = exact.length === 1 ? (a) => fround(exact(fround(a))) : (...all) => fround(exact(...all));
    }
  }

  return function (reference, call, tensors) {
    const { rows, inputs, outputs, constants, narrow } = call;
    if (narrow) narrowMath();
    Object.freeze(Math);
    Object.freeze(globalThis);
    const data = JSON.parse(tensors).map((bits) => new Float64Array(new Int32Array(bits).buffer));
    // An input without "..." is the same in every row, so it is built once, and no row may change it.
    const given = inputs.map((input, i) => (input?.shared ? frozen(take(data[i], 0, input.sizes, 0)) : null));
    given.push(...frozen(constants));
    const own = [...inputs.keys()].filter((i) => inputs[i] && !inputs[i].shared);
    for (const output of outputs) output.values = new Float64Array(rows * count(output.sizes));
    for (let row = 0; row < rows; row++) {
      for (let k = 0; k < own.length; k++) given[own[k]] = take(data[own[k]], row, inputs[own[k]].sizes, 0);
      const result = reference.apply(undefined, given);
      if (outputs.length === 1) put(result, row, outputs[0], 0);
      else for (const output of outputs) put(result?.[output.name], row, output, 0);
    }
    return outputs.map(({ values }) => new Int32Array(values.buffer).join()).join(";");
  };
})()
