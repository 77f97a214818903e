const { momentum, weight_decay, nesterov } = attrs;
const plusScaled = (a, b, factor) => (factor ? ctx.tensor.add(a, ctx.tensor.mul(b, factor)) : a);

const decayed = plusScaled(grad, param, weight_decay);
const new_velocity = plusScaled(decayed, velocity, momentum);
const direction = nesterov ? plusScaled(decayed, new_velocity, momentum) : new_velocity;
return { new_param: ctx.tensor.sub(param, ctx.tensor.mul(direction, lr)), new_velocity };
