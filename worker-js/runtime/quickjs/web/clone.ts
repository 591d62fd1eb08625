import { onlyOptions } from "../lacking.ts";

type View = new (buffer: ArrayBufferLike, offset: number, length: number) => object;

const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const UNCLONEABLE = [Promise, WeakMap, WeakSet, WeakRef, Symbol];

export function structuredClone(value: unknown, options: object = {}): unknown {
  onlyOptions("structuredClone", options, []);
  return clone(value, new Map());
}

function clone(value: unknown, copies: Map<unknown, object>): unknown {
  if (typeof value === "function" || typeof value === "symbol" || UNCLONEABLE.some((kind) => value instanceof kind)) {
    throw new DOMException("The object can not be cloned.", "DataCloneError");
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const whole = cloneWhole(value, copies);
  const copy = whole ?? emptyLike(value);
  copies.set(value, copy);
  if (value instanceof Map) {
    for (const [key, item] of value) (copy as Map<unknown, unknown>).set(clone(key, copies), clone(item, copies));
  } else if (value instanceof Set) {
    for (const item of value) (copy as Set<unknown>).add(clone(item, copies));
  } else if (whole === undefined) {
    for (const [key, item] of Object.entries(value)) {
      Object.defineProperty(copy, key, { value: clone(item, copies), writable: true, enumerable: true, configurable: true });
    }
  }
  return copy;
}

function emptyLike(value: object): object {
  if (Array.isArray(value)) return Object.assign([], { length: value.length });
  return value instanceof Map ? new Map() : value instanceof Set ? new Set() : {};
}

/** The copy of an object whose own properties are not copied. */
function cloneWhole(value: object, copies: Map<unknown, object>): object | undefined {
  if (value instanceof Date) return new Date(value);
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if ([Number, String, Boolean, BigInt].some((kind) => value instanceof kind)) return Object(value.valueOf());
  if (value instanceof Error) {
    const kind = ERRORS.find((kind) => kind.name === value.name) ?? Error;
    return Object.defineProperty(new kind(value.message), "stack", { value: value.stack, writable: true });
  }
  if (ArrayBuffer.isView(value)) {
    const kind: View = Reflect.get(globalThis, Reflect.get(value, Symbol.toStringTag));
    const length = "length" in value ? Number(value.length) : value.byteLength;
    return new kind(clone(value.buffer, copies) as ArrayBuffer, value.byteOffset, length);
  }
}
