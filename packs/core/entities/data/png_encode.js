return ctx.encode("png", pixels);
