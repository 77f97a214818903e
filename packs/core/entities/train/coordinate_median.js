const [clients] = updates.shape;
const values = ctx.tensor.where(ctx.tensor.isnan(updates), Infinity, updates);

// For each value, how many clients have a smaller one. One client at a time keeps memory linear.
let smaller = 0;
for (let client = 0; client < clients; client++) {
  const row = ctx.tensor.gather(values, ctx.from([client], { dtype: "i32" }));
  smaller = ctx.tensor.add(ctx.tensor.cast(ctx.tensor.less(row, values), { dtype: "f32" }), smaller);
}
const sortedAt = (place) =>
  ctx.tensor.max(ctx.tensor.where(ctx.tensor.less_equal(smaller, place), values, -Infinity), { axis: 0 });

const lower = sortedAt((clients - 1) >> 1);
return clients % 2 ? lower : ctx.tensor.mul(ctx.tensor.add(lower, sortedAt(clients / 2)), 0.5);
