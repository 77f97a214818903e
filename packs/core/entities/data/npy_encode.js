return ctx.encode("npy", x);
