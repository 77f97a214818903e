return ctx.encode("png", x, attrs);
