const { status, bytes } = ctx.fetch(url, { as: "bytes" });
if (status < 200 || status > 299) throw new Error(`${url} answered with the status ${status}`);
return bytes;
