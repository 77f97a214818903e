return ctx.read(lr) * attrs.gamma ** Math.floor(ctx.read(done) / attrs.step_size);
