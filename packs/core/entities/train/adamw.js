const { beta1, beta2, eps, weight_decay } = attrs;
if (beta1 === 1 || beta2 === 1) throw new RangeError("beta1 and beta2 must be below 1");
const blend = (old, fresh, beta) =>
  ctx.tensor.add(ctx.tensor.mul(old, beta), ctx.tensor.mul(fresh, 1 - beta));

const new_m = blend(m, grad, beta1);
const new_v = blend(v, ctx.tensor.square(grad), beta2);

// In doubles: f32 would keep only four digits of 1 - 0.999.
const [rate, t] = [ctx.read(lr), ctx.read(step)];
const root = Math.sqrt(1 - beta2 ** t);
const direction = ctx.tensor.div(new_m, ctx.tensor.add(ctx.tensor.sqrt(new_v), eps * root));
const change = ctx.tensor.mul(direction, (rate * root) / (1 - beta1 ** t));
const new_param = ctx.tensor.sub(ctx.tensor.mul(param, 1 - rate * weight_decay), change);
return { new_param, new_m, new_v };
