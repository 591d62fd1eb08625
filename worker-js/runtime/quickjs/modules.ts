// Finds and loads what a program imports or requires.

import { databases } from "../databases.ts";
import { coded, type CommonJs, host } from "./host.ts";
import { lacking } from "./lacking.ts";
import { forgetRejectionsOf } from "./loop.ts";
import { fs } from "./node/fs.ts";
import { builtIn } from "./node/index.ts";
import { path } from "./node/path.ts";
import { fileURLToPath, pathToFileURL, URL } from "./web/url.ts";

interface Module {
  id: string;
  filename: string;
  exports: unknown;
}

const AS_TEXT = "text:";

/** The job's own modules, which are not on disk. The first is its code. */
export const sources = new Map<string, string>();
const compiled = new Map<string, string | CommonJs>();
const required = new Map<string, Module>();

builtIn.set("node:module", { createRequire: (file: unknown): unknown => requireFrom(localPath(`${file}`)) });
builtIn.set("heimdall", databases(exchange));

function* exchange(request: string): Iterable<string> {
  const nextLine = host.sendQuery(request);
  for (let line = nextLine(); line !== undefined; line = nextLine()) yield line;
}

function localPath(specifier: string): string {
  return specifier.startsWith("file:") ? fileURLToPath(specifier) : specifier;
}

export function resolve(importer: string, specifier: string, type?: string): string {
  const known = [specifier, `node:${specifier}`].find((name) => builtIn.has(name) || sources.has(name));
  if (known !== undefined) return known;
  const target = localPath(specifier);
  if (!/^(\.\.?(\/|$)|\/)/.test(target)) throw lacking(`The module "${specifier}"`);
  const file = host.resolveFile(path.resolve(importer.startsWith("/") ? path.dirname(importer) : ".", target));
  if (file === undefined) throw coded(new Error(`Cannot find module '${specifier}' from '${importer}'`), "ERR_MODULE_NOT_FOUND");
  if (type === "text" || file.endsWith(".txt")) return AS_TEXT + file;
  if (!/\.([cm]?[jt]s|json)$|\/[^./]+$/.test(file)) throw lacking(`Importing a ${path.extname(file)} file`);
  if (type !== undefined && !file.endsWith(`.${type}`)) throw lacking(`Importing with the type ${type}`);
  return file;
}

function read(file: string): string {
  return sources.get(file) ?? (fs.readFileSync(file, "utf8") as string).replace(/^\uFEFF/, "");
}

/** The code of an ES module, or a function that fills in the exports of anything else. */
function compile(name: string): string | CommonJs {
  const value = (make: () => unknown): CommonJs => (module) => void ((module as Module).exports = make());
  if (builtIn.has(name)) return value(() => builtIn.get(name));
  if (name.startsWith(AS_TEXT)) return value(() => read(name.slice(AS_TEXT.length)));
  if (name.endsWith(".json")) return value(() => JSON.parse(read(name)));
  if (!compiled.has(name)) compiled.set(name, host.compile(name, read(name)));
  return compiled.get(name)!;
}

function moduleFor(name: string): Module {
  return required.get(name) ?? { id: name, filename: name, exports: {} };
}

function requireModule(name: string): unknown {
  if (required.has(name)) return moduleFor(name).exports;
  const code = compile(name);
  if (typeof code === "string") return requireEsModule(name);
  const module = moduleFor(name);
  required.set(name, module);
  try {
    code.call(module.exports, module, module.exports, requireFrom(name, module), path.dirname(name), name);
  } catch (error) {
    required.delete(name);
    throw error;
  }
  return module.exports;
}

function requireEsModule(name: string): object {
  const [evaluation, namespace] = host.evaluateModule(name);
  const state = host.promiseState(evaluation);
  if (state === "pending") throw new TypeError(`${name} uses top-level await, so it has to be imported, not required`);
  if (state === "rejected") host.throwReason(evaluation);
  return namespace.all;
}

function requireFrom(file: string, module?: Module): (specifier: string) => unknown {
  const [main] = sources.keys();
  const require = (specifier: string): unknown => {
    try {
      return requireModule(resolve(file, specifier));
    } catch (error) {
      forgetRejectionsOf(error);
      throw error;
    }
  };
  return Object.assign(require, {
    main: file === main ? module : moduleFor(main),
    resolve: (specifier: string): string => resolve(file, specifier),
  });
}

/** What the engine needs to declare the module `name`. */
export function load(name: string): { code: string; meta: object } {
  const code = compile(name);
  if (typeof code !== "string") return wrapExports(requireModule(name));
  const [main] = sources.keys();
  const [folder, module] = [path.dirname(name), moduleFor(name)];
  const require = requireFrom(name, module);
  const commonjs = { module, exports: module.exports, require, __dirname: folder, __filename: name };
  const places = { url: pathToFileURL(name).href, path: name, filename: name, dir: folder, dirname: folder };
  const locate = (target: string): string => /^[./]/.test(target) ? new URL(target, places.url).href : resolve(name, target);
  return { code, meta: { ...places, resolve: locate, file: path.basename(name), main: name === main, require, commonjs } };
}

function wrapExports(exports: unknown): { code: string; meta: object } {
  const members = Object(exports) as Record<string, unknown>;
  const hasNames = members === exports && !Array.isArray(exports);
  const names = hasNames ? Object.keys(members).filter((name) => name !== "default" && name.isWellFormed()) : [];
  const lines = names.map((name, index) => {
    const quoted = JSON.stringify(name);
    return `const e${index} = import.meta.members[${quoted}]; export { e${index} as ${quoted} };`;
  });
  const whole = members.__esModule && "default" in members ? members.default : exports;
  return { code: `export default import.meta.whole; ${lines.join("")}`, meta: { members, whole } };
}

/** Runs the job's code up to its first `await`, and returns the rest. */
export function start(main: string): Promise<void> {
  if (typeof compile(main) === "string") return host.evaluateModule(main)[0];
  requireModule(main);
  return Promise.resolve();
}
