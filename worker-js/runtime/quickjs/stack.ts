// Gives errors a stack as other engines write it, with places in the source that the program wrote.

import { host } from "./host.ts";

/** How the names of the engine's own modules begin. */
export const OWN = "heimdall:/";

const MOST_FRAMES = 30;
const FRAME = /^ {4}at (?:(.*?) \()?([^(].*):(\d+):(\d+)\)?$/gm;

function isConstructorOf(error: Error, name: string | undefined): boolean {
  for (let kind = error.constructor; kind; kind = Object.getPrototypeOf(kind)) if (kind.name === name) return true;
  return false;
}

function rewrite(error: Error, raw: string): string {
  const frames: string[] = [];
  for (const [, name, file, line, column] of raw.matchAll(FRAME)) {
    if (file.startsWith(OWN) || (frames.length === 0 && isConstructorOf(error, name))) continue;
    const place = [file, ...(host.origin(file, Number(line), Number(column)) ?? [line, column])].join(":");
    frames.push(name && name !== "<anonymous>" ? `    at ${name} (${place})` : `    at ${place}`);
  }
  return [Error.prototype.toString.call(error), ...frames].join("\n");
}

// This is done on reading, since there is no room to do it when the stack has just overflowed.
const engine = Object.getOwnPropertyDescriptor(Error.prototype, "stack")!;
Object.defineProperty(Error.prototype, "stack", {
  ...engine,
  get(this: Error): unknown {
    const raw: unknown = engine.get!.call(this);
    return typeof raw === "string" ? rewrite(this, raw) : raw;
  },
});

const errors = Error as unknown as { captureStackTrace(error: Error, above?: unknown): void; stackTraceLimit: number };
const capture = errors.captureStackTrace;
errors.stackTraceLimit = MOST_FRAMES;
errors.captureStackTrace = (error, above) => {
  capture(error, above);
  error.stack = rewrite(error, String(error.stack));
};
