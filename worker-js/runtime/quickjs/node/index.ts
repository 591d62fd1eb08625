// The modules that a program can import without a file.

import { console } from "../console.ts";
import { onlyOptions, partial } from "../lacking.ts";
import { timers } from "../loop.ts";
import { TextDecoder, TextEncoder } from "../web/text.ts";
import { fileURLToPath, pathToFileURL, URL, URLSearchParams } from "../web/url.ts";
import { assert, isDeepStrictEqual } from "./assert.ts";
import { Buffer } from "./buffer.ts";
import { crypto } from "./crypto.ts";
import { events } from "./events.ts";
import { fs } from "./fs.ts";
import { path } from "./path.ts";
import { process } from "./process.ts";

const promisedTimers = {
  setTimeout(delay?: number, value?: unknown, options: object = {}): Promise<unknown> {
    onlyOptions("setTimeout", options, []);
    return new Promise((resolve) => timers.setTimeout(resolve, delay, value));
  },
  setImmediate: (value?: unknown): Promise<unknown> => new Promise((resolve) => timers.setImmediate(resolve, value)),
};

function promisify(original: (...args: never[]) => unknown): (...args: never[]) => Promise<unknown> {
  if (original === timers.setTimeout) return promisedTimers.setTimeout;
  if (original === timers.setImmediate) return promisedTimers.setImmediate;
  return function (this: unknown, ...args) {
    return new Promise((resolve, reject) => {
      Reflect.apply(original, this, [...args, (error: unknown, result: unknown) => (error ? reject(error) : resolve(result))]);
    });
  };
}

const small = {
  buffer: { Buffer },
  os: {
    EOL: "\n",
    arch: (): string => process.arch,
    homedir: (): string | undefined => process.env.HOME,
    platform: (): string => process.platform,
    tmpdir: (): string => process.env.TMPDIR ?? "/tmp",
  },
  perf_hooks: { performance },
  timers: { ...timers },
  "timers/promises": promisedTimers,
  url: { URL, URLSearchParams, fileURLToPath, pathToFileURL },
  util: {
    TextDecoder,
    TextEncoder,
    isDeepStrictEqual: (left: unknown, right: unknown): boolean => isDeepStrictEqual(left, right),
    promisify,
  },
};

const whole = {
  assert,
  "assert/strict": assert.strict,
  console,
  crypto,
  events,
  fs,
  "fs/promises": fs.promises,
  path,
  "path/posix": path,
  process,
};

export const builtIn = new Map<string, object>();
for (const [name, module] of Object.entries(small)) builtIn.set(`node:${name}`, partial(name, module));
for (const [name, module] of Object.entries(whole)) builtIn.set(`node:${name}`, module);
