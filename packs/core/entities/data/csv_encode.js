return ctx.encode("csv", table, attrs);
