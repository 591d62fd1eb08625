// What this engine does not have is an error that says so.

import { coded, host } from "./host.ts";

/** These stay undefined, so that `typeof` can test for them. Using one gets advice. */
const GLOBALS = `Blob BroadcastChannel Bun CompressionStream CustomEvent DecompressionStream
  Event EventTarget File FormData Intl MessageChannel ReadableStream Temporal TextDecoderStream
  TextEncoderStream TransformStream WebAssembly WebSocket Worker WritableStream navigator reportError`.split(/\s+/);

/** Names that the language and libraries look for on any object. */
const PROBES = new Set(["then", "toJSON", "__esModule", "browser"]);

function sentence(what: string): string {
  return `${what} is not available in the built-in quickjs engine. To use it, ${host.howToGetBun}.`;
}

export function lacking(what: string): Error {
  return coded(new Error(sentence(what)), "ERR_NEEDS_BUN");
}

/** Makes reading any other member of `api` an error. */
export function partial<T extends object>(name: string, api: T): T {
  const guard = new Proxy(Object.getPrototypeOf(api) as object, {
    get(inherited, key, receiver): unknown {
      if (typeof key === "symbol" || key in inherited || PROBES.has(key)) return Reflect.get(inherited, key, receiver);
      // `import * as` gives the module itself.
      if (key === "default") return api;
      throw lacking(`${name}.${key}`);
    },
  });
  return Object.setPrototypeOf(api, guard);
}

/** Refuses the options that `name` would otherwise ignore. */
export function onlyOptions(name: string, options: object, known: string[]): void {
  for (const [option, value] of Object.entries(options)) {
    if (value !== undefined && !known.includes(option)) throw lacking(`The option ${option} of ${name}`);
  }
}

export function advice(error: Error): string | undefined {
  const global = /^(\w+) is not defined/.exec(error.message)?.[1];
  if (global !== undefined && GLOBALS.includes(global)) return sentence(global);
  if (error instanceof SyntaxError && error.message.endsWith("in expression: '@'")) return sentence("A decorator");
  const [, member, module] = /^Could not find export '(.+)' in module '(node:.+)'/.exec(error.message) ?? [];
  return member && sentence(`${member} of ${module}`);
}
