// What a waiting Bun runs. It reads the job's modules from descriptor 3 and reports an uncaught error on 4.

interface Module {
  path: string;
  source: string;
}

/** The modules to run, or the status to exit with. */
type Plan = { main: Module; snippets: Module[] } | number;

const REQUEST_FD = 3;
const REPORT_FD = 4;
const UNSETTLED_STATUS = 13;
const FULL_PIPE_PAUSE_MS = 0.05;

const fs: typeof import("node:fs") = require("node:fs");
const sources = new Map<string, string>();
/** Older Buns silently skip CommonJS that is not on disk. There, this makes everything an ES module. */
let ending = "";

function load(modules: Module[]): Promise<Record<string, unknown>> {
  Bun.plugin({
    name: "heimdall",
    setup(build) {
      for (const { path, source } of modules) build.module(path, () => ({ contents: source + ending, loader: "ts" }));
      build.module("heimdall", () => {
        const { heimdall } = require("./bun-databases.ts") as typeof import("./bun-databases.ts");
        return { exports: { ...heimdall, default: heimdall }, loader: "object" };
      });
    },
  });
  return import(modules[0].path);
}

function stop(error: string, status: number): never {
  fs.writeSync(REPORT_FD, JSON.stringify({ error }));
  process.exit(status);
}

function fail(thrown: unknown): never {
  const { describe } = require("./failure.ts") as typeof import("./failure.ts");
  stop(describe(thrown, { sources, hidden: import.meta.dir, inspect: Bun.inspect, advice }), 1);
}

function advice(error: Error): string | undefined {
  const name = /^Cannot find (?:package|module) ['"]((?:@[^/'"]+\/)?[^./'"][^/'":]*)[/'"]/.exec(error.message)?.[1];
  return name && `If "${name}" is the right name, call install_packages with ecosystem "npm" to install it.`;
}

/** The program's own listeners come first, as they would without ours. */
function uncaught(thrown: unknown): void {
  if (process.listenerCount("uncaughtException") > 1) process.emit("uncaughtException", thrown as Error);
  else fail(thrown);
}

/** Bun's own streams queue what does not fit the pipe, and lose it at an error, an exit or a timeout. */
function writeAtOnce(stream: NodeJS.WriteStream & { fd: number }): void {
  const pause = new Int32Array(new SharedArrayBuffer(4));
  stream.write = (data: string | Uint8Array, ...rest: unknown[]): boolean => {
    const encoding = typeof rest[0] === "string" ? (rest[0] as BufferEncoding) : "utf8";
    const bytes = typeof data === "string" ? Buffer.from(data, encoding) : data;
    let written = 0;
    do {
      try {
        written += fs.writeSync(stream.fd, bytes, written);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
        Atomics.wait(pause, 0, 0, FULL_PIPE_PAUSE_MS);
      }
    } while (written < bytes.byteLength);
    const done = rest.at(-1);
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
}

function run(text: string): void {
  // Nothing comes if the process that makes the plan has crashed. It reports that itself.
  const plan: Plan = JSON.parse(text || "1");
  if (typeof plan === "number") process.exit(plan);
  const modules = [plan.main, ...plan.snippets];
  for (const { path, source } of modules) sources.set(path, source);
  process.chdir(plan.main.path.slice(0, plan.main.path.lastIndexOf("/") + 1));
  (Bun as { main: string }).main = process.argv[1] = plan.main.path;
  // Making a stream takes as long as starting Bun, so only code that names one pays for it.
  for (const name of ["stdout", "stderr"] as const) {
    const imported = (source: string): boolean => source.includes(name) && /["':]process["']/.test(source);
    if (modules.some(({ source }) => source.includes(`process.${name}`) || imported(source))) writeAtOnce(process[name]);
  }
  const unsettled = (): never => stop("A top-level await never settled, and nothing was left to run.", UNSETTLED_STATUS);
  process.on("beforeExit", unsettled);
  load(modules)
    .catch(uncaught)
    .then(() => process.off("beforeExit", unsettled));
}

process.on("uncaughtException", (thrown) => process.listenerCount("uncaughtException") > 1 || fail(thrown));
process.on("unhandledRejection", (reason) => process.listenerCount("unhandledRejection") > 1 || uncaught(reason));

// Loading a module of our own first takes the loader's start-up off the job. It is CommonJS, to see if that works.
const probe = 'require("node:fs"); module.exports = { ran: Bun.inspect({ a: [1] }) as string };';
load([{ path: `${import.meta.dir}/[probe].ts`, source: probe }])
  .catch(() => undefined)
  .then((loaded) => {
    if (!loaded?.ran) ending = "\nexport {};";
    // This blocks the whole engine, so that no timer of Bun's wakes while it waits.
    run(fs.readFileSync(REQUEST_FD, "utf8"));
  });
