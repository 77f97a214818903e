return ctx.readFile(path, { as: "bytes" });
