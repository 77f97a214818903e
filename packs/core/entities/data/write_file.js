ctx.writeFile(path, data);
return data.length;
