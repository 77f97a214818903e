return ctx.decode("png", data);
