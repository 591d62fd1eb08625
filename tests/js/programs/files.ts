import fs, { readFileSync } from "node:fs";
import { appendFile, mkdir, readFile, readdir, rm, stat } from "fs/promises";
fs.mkdirSync("tree/a/b", { recursive: true });
await mkdir("tree/a", { recursive: true });
fs.writeFileSync("tree/a/one.txt", "héllo\n");
await appendFile("tree/a/one.txt", Buffer.from("more"));
fs.copyFileSync("tree/a/one.txt", "tree/two.txt");
fs.renameSync("tree/two.txt", "tree/three.txt");
fs.symlinkSync("three.txt", "tree/link");
fs.cpSync("tree/a", "tree/copy", { recursive: true });
console.log(readFileSync("tree/link", "utf8"), await readFile("tree/three.txt"), fs.readlinkSync("tree/link"));
console.log((await readdir("tree", { recursive: true })).sort().join());
console.log(fs.readdirSync("tree", { withFileTypes: true }).map((e) => `${e.name}:${e.isDirectory()}`).sort().join());
const about = await stat("tree/link");
console.log(about.size, about.isFile(), about.mtime instanceof Date, fs.lstatSync("tree/link").isSymbolicLink());
const fd = fs.openSync("tree/three.txt", "r+");
const part = Buffer.alloc(3);
console.log(fs.writeSync(fd, "J"), fs.readSync(fd, part, 0, 3, 0), part.toString());
fs.closeSync(fd);
for (const attempt of [
  () => fs.readFileSync("absent"),
  () => fs.mkdirSync("tree"),
  () => fs.rmdirSync("tree"),
  () => fs.readdirSync("tree/link"),
  () => fs.renameSync("absent", "other"),
  () => fs.writeFileSync("tree/three.txt", "", { flag: "wx" }),
  () => readFile("tree"),
]) {
  try { await attempt(); } catch (error: any) { console.log(error.code, error.message); }
}
console.log(await new Promise((done) => fs.readFile("tree/copy/one.txt", "base64", (error, text) => done([error, text]))));
await rm("tree", { recursive: true, force: true });
console.log(fs.existsSync("tree"), fs.statSync("tree", { throwIfNoEntry: false }));
