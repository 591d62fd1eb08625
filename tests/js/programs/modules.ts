import { mkdirSync, writeFileSync } from "node:fs";
mkdirSync("lib/folder", { recursive: true });
const files = {
  "lib/typed.ts": 'import { count } from "./old.cjs"; export enum E { A = 4 } export default (n: number) => n + count;',
  "lib/old.cjs": 'exports.count = require("./data.json").count; exports.here = require("path").basename(__dirname);',
  "lib/data.json": '{ "count": 2 }',
  "lib/note.txt": "a note",
  "lib/folder/index.js": 'export * from "../typed.js"; export const main = import.meta.main;',
  "lib/slow.mjs": 'export const value = await new Promise((done) => setTimeout(done, 1, "slow"));',
  "lib/throws.ts": 'export {}; throw new Error("on load");',
};
for (const [name, source] of Object.entries(files)) writeFileSync(name, source);
const load = (name: string) => import(`./lib/${name}`);
console.log((await load("typed")).default(1), (await load("folder")).E.A, (await load("folder")).main);
console.log((await load("data.json")).default, (await load("note.txt")).default, (await load("slow.mjs")).value);
console.log(require("./lib/old.cjs").here, require("./lib/typed.ts").E === (await load("typed.ts")).E);
await load("throws.ts").catch((error) => console.log(error.message));
await load("absent.ts").catch((error) => console.log(error.code));
import * as paths from "node:path";
import system = require("node:os");
process.env.NUMBER = 5 as any;
console.log(paths.sep, paths.default.sep, system.EOL.length, process.env.NUMBER + 1, import.meta.resolve("./a.js").endsWith("/a.js"));
