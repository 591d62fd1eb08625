// Sets up the globals, once, and offers the hooks through which each job is run.

import { describe } from "../failure.ts";
import { console } from "./console.ts";
import { host } from "./host.ts";
import { inspect } from "./inspect.ts";
import { advice } from "./lacking.ts";
import "./locale.ts";
import { type Failures, isAlive, rejected, runLoop, timers } from "./loop.ts";
import { load, resolve, sources, start } from "./modules.ts";
import { Buffer } from "./node/buffer.ts";
import { webcrypto } from "./node/crypto.ts";
import { beginProcess, process } from "./node/process.ts";
import { OWN } from "./stack.ts";
import { AbortController, AbortSignal } from "./web/abort.ts";
import { structuredClone } from "./web/clone.ts";
import { fetch } from "./web/fetch.ts";
import { Headers } from "./web/headers.ts";
import { Request, Response } from "./web/messages.ts";
import { TextDecoder, TextEncoder } from "./web/text.ts";
import { URL, URLSearchParams } from "./web/url.ts";

const UNSETTLED_STATUS = 13;

function stop(error: string, status: number): never {
  host.report(error);
  return process.exit(status);
}

function fail(thrown: unknown): never {
  stop(describe(thrown, { sources, hidden: OWN, inspect, advice }), 1);
}

const failures: Failures = {
  uncaught(thrown): void {
    try {
      if (process.emit("uncaughtException", thrown)) return;
    } catch (again) {
      fail(again);
    }
    fail(thrown);
  },
  unhandled(reason, promise): void {
    if (!process.emit("unhandledRejection", reason, promise)) this.uncaught(reason);
  },
};

function run(main: string, modules: Record<string, string>, args: string[]): number {
  for (const [path, source] of Object.entries(modules)) sources.set(path, source);
  beginProcess(args);
  let evaluation = Promise.resolve();
  runLoop(() => (evaluation = start(main)).catch(failures.uncaught), failures);
  for (let more = true; more; ) {
    runLoop(() => {
      process.emit("beforeExit", process.exitCode ?? 0);
      more = isAlive();
    }, failures);
  }
  if (host.promiseState(evaluation) === "pending") {
    stop("A top-level await never settled, and nothing was left to run.", UNSETTLED_STATUS);
  }
  return process.exit();
}

const globals = {
  ...timers,
  AbortController,
  AbortSignal,
  Buffer,
  Headers,
  Request,
  Response,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
  console,
  crypto: webcrypto,
  fetch,
  global: globalThis,
  process,
  self: globalThis,
  structuredClone,
};
for (const [name, value] of Object.entries(globals)) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}
// The engine's own generator was seeded before the fork, so every job would draw the same numbers.
Math.random = host.random;
host.hooks = { run, resolve, load, rejected };
