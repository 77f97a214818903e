const { min_lr, warmup } = attrs;
const [peak, past] = [ctx.read(lr), ctx.read(done)];
if (past < warmup) return (peak * (past + 1)) / warmup;
const share = (past - warmup) / Math.max(ctx.read(total) - warmup, 1);
return min_lr + ((peak - min_lr) * (1 + Math.cos(Math.PI * share))) / 2;
