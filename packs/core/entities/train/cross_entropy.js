// take_along_axis would count a negative class from the end.
const classes = prediction.shape.at(-1);
const stray = [ctx.read(target)].flat(Infinity).find((label) => label < 0 || label >= classes);
if (stray !== undefined) {
  throw new RangeError(`target holds ${stray}, but the classes are 0 to ${classes - 1}`);
}
const logs = ctx.tensor.log_softmax(ctx.tensor.reshape(prediction, { shape: [-1, classes] }));
const chosen = ctx.tensor.take_along_axis(logs, ctx.tensor.reshape(target, { shape: [-1, 1] }));
return ctx.tensor.neg(ctx.tensor.mean(chosen));
