return ctx.decode("npy", data);
