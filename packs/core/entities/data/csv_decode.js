return ctx.decode("csv", data, attrs);
