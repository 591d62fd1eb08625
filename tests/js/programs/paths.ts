import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
for (const file of ["", ".", "..", "/", "a", "/a", "a/", "/a/b.c.d", "a//b/../c/", "../../x", "/../x", ".env", "a/.b.ts", "a."]) {
  const { dirname, basename, extname, normalize, join, resolve, relative, parse, format } = path;
  const results = [dirname(file), basename(file, ".d"), extname(file), normalize(file), join("x", file), resolve("/r", file)];
  console.log(JSON.stringify([file, ...results, relative("/r/s", resolve("/r", file)), parse(file), format(parse(file))]));
}
console.log(path.resolve("a") === `${process.cwd()}/a`, import.meta.dirname === process.cwd());
console.log(pathToFileURL("/a b/c#d%").href, fileURLToPath("file:///a%20b"));
