// Shows values as Bun's console does, so that a program prints the same on both engines.

import { host } from "./host.ts";

export const CUSTOM = Symbol.for("nodejs.util.inspect.custom");

const WIDTH = 80;
const MOST_ITEMS = 100;
const MOST_TYPED_ITEMS = 512;
const LONGEST_INLINE_ARRAY = 10;

const ITERATORS = new Map<unknown, string>([
  [Object.getPrototypeOf(new Map().keys()), "MapIterator"],
  [Object.getPrototypeOf(new Set().keys()), "SetIterator"],
]);

export interface Options {
  depth?: number | null;
  /** How many levels the lines after the first are indented. */
  indent?: number;
  singleLine?: boolean;
}

/** A string is shown as it is, unless it is inside something. */
export function show(value: unknown, options: Options = {}): string {
  return typeof value === "string" ? value : inspect(value, options);
}

export function inspect(value: unknown, options: Options = {}): string {
  return new Printer(options).value(value);
}

/** One line of the console. The values before an array count towards where it wraps. */
export function showAll(values: unknown[], options: Options): string {
  const printer = new Printer(options);
  return values.map((value) => printer.argument(value)).join(" ");
}

class Printer {
  private readonly parents: object[] = [];
  private readonly deepest: number;
  private readonly singleLine: boolean;
  private indent: number;
  /** Roughly how long the current line is, which decides where arrays wrap. */
  private column = 0;

  constructor({ depth = 2, indent = 0, singleLine = false }: Options) {
    this.deepest = depth ?? Infinity;
    this.indent = indent;
    this.singleLine = singleLine;
  }

  argument(value: unknown): string {
    if (typeof value !== "string") return this.value(value);
    this.column += value.length;
    return value;
  }

  value(value: unknown): string {
    if (typeof value === "object" && value !== null) return this.object(value);
    const shown = typeof value === "function" ? callable(value) : primitive(value);
    this.column += typeof value === "string" ? value.length : shown.length;
    return shown;
  }

  private object(value: object): string {
    if (this.parents.includes(value)) return "[Circular]";
    const custom = CUSTOM in value ? value[CUSTOM] : undefined;
    if (typeof custom === "function" && !Object.hasOwn(value, "constructor")) {
      const shown: unknown = custom.call(value, this.deepest - this.parents.length, {}, inspect);
      if (shown !== value) return typeof shown === "string" ? shown : this.value(shown);
    }
    const whole = leaf(value);
    if (whole !== undefined) return whole;
    const kind = Array.isArray(value) ? "Array" : value instanceof Map ? "Map" : value instanceof Set ? "Set" : "Object";
    if (this.parents.length > this.deepest && !isEmpty(value)) return `[${kind} ...]`;
    this.parents.push(value);
    const shown = this.container(value);
    this.parents.pop();
    return shown;
  }

  private container(value: object): string {
    if (Array.isArray(value)) return this.array(value);
    if (value instanceof Map || value instanceof Set) {
      const heading = `${value instanceof Map ? "Map" : "Set"}${value.size > 0 ? `(${value.size})` : ""} `;
      if (value instanceof Set) return heading + this.block([...value], (item) => this.value(item));
      return heading + this.block([...value], ([key, item]) => `${this.value(key)}: ${this.value(item)}`);
    }
    const iterated = ITERATORS.get(Object.getPrototypeOf(value));
    if (iterated) return `${iterated} ${this.block(peek(value as Iterable<unknown>), (item) => this.value(item))}`;
    if (value instanceof Iterator && Symbol.toStringTag in value && value[Symbol.toStringTag] !== "Iterator") {
      return `${value[Symbol.toStringTag]} {}`;
    }
    return label(value) + this.block([...members(value)], ([key, member]) => this.property(key, member));
  }

  private property(key: string | symbol, { get, set, value }: PropertyDescriptor): string {
    const plain = typeof key === "string" && /^[A-Za-z_$][\w$]*$/.test(key);
    const name = typeof key === "symbol" ? `[${key.toString()}]` : plain ? key : JSON.stringify(key);
    this.column += name.length + 1;
    return `${name}: ${get || set ? `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]` : this.value(value)}`;
  }

  private block<T>(entries: T[], print: (entry: T) => string): string {
    if (entries.length === 0) return "{}";
    if (this.singleLine) return `{ ${entries.map(print).join(", ")} }`;
    this.indent++;
    const lines = entries.map((entry) => `${this.newline()}${print(entry)},`);
    this.indent--;
    return `{${lines.join("")}${this.newline()}}`;
  }

  private array(items: unknown[]): string {
    if (items.length === 0) return "[]";
    this.indent++;
    this.column += 2;
    const nested = Object(items[0]) === items[0];
    const tall = !this.singleLine && (items.length > LONGEST_INLINE_ARRAY || nested || this.isFull());
    let shown = tall ? `[${this.newline()}` : "[ ";
    this.column += tall ? 1 : 2;
    for (let index = 0, count = 0; index < items.length; count++) {
      if (count === MOST_ITEMS) {
        shown += `,${this.singleLine ? " " : this.newline()}... ${items.length - index} more items`;
        break;
      }
      if (count > 0) shown += this.separator();
      const start = index;
      while (index < items.length && !(index in items)) index++;
      const holes = index - start;
      shown += holes === 0 ? this.value(items[index++]) : holes === 1 ? "empty item" : `${holes} x empty items`;
    }
    if (items.length <= MOST_ITEMS) {
      for (const [key, member] of members(items)) {
        if (typeof key === "symbol" || !/^\d+$/.test(key)) shown += this.separator() + this.property(key, member);
      }
    }
    this.indent--;
    const broken = tall || this.isFull();
    shown += broken ? `${this.newline()}]` : " ]";
    this.column += broken ? 1 : 2;
    return shown;
  }

  private separator(): string {
    this.column++;
    if (this.isFull()) return `,${this.newline()}`;
    this.column++;
    return ", ";
  }

  private isFull(): boolean {
    return !this.singleLine && this.column > WIDTH;
  }

  private newline(): string {
    this.column = this.indent * 2;
    return `\n${"  ".repeat(this.indent)}`;
  }
}

function primitive(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  return Object.is(value, -0) ? "-0" : String(value);
}

function callable(value: Function): string {
  if (/^class\b/.test(Function.prototype.toString.call(value))) {
    const parent: string = Object.getPrototypeOf(value).name;
    return `[class ${value.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${value.constructor?.name ?? "Function"}${value.name ? `: ${value.name}` : ""}]`;
}

/** The text of an object whose properties are not shown one by one. */
function leaf(value: object): string | undefined {
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString();
  if (value instanceof RegExp) return String(value);
  if (value instanceof Error) return [String(value), ...(String(value.stack).match(/^ {4}at .*$/gm) ?? [])].join("\n");
  if (value instanceof Promise) return `Promise { <${host.promiseState(value)}> }`;
  if (value instanceof Number || value instanceof Boolean) return `[${value.constructor.name}: ${value}]`;
  if (value instanceof String) return `[String: ${JSON.stringify(value)}]`;
  if (value instanceof ArrayBuffer) return numbers("ArrayBuffer", new Uint8Array(value));
  if (value instanceof DataView) return numbers("DataView", new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  if (ArrayBuffer.isView(value)) return numbers(value.constructor.name, value as Uint8Array);
}

function numbers(name: string, items: Uint8Array): string {
  const shown = Array.from(items.subarray(0, MOST_TYPED_ITEMS), primitive);
  if (items.length > shown.length) shown.push(`... ${items.length - shown.length} more`);
  return `${name}(${items.length}) ${shown.length > 0 ? `[ ${shown.join(", ")} ]` : "[]"}`;
}

/** What is left in an iterator. It can only be read by using it up, so it is then given the same items again. */
function peek(iterator: Iterable<unknown>): unknown[] {
  const items = [...iterator];
  const replay = items.values();
  Object.defineProperty(iterator, "next", { value: () => replay.next(), configurable: true });
  return items;
}

function isEmpty(value: object): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return (value instanceof Map || value instanceof Set) && value.size === 0;
}

function label(value: object): string {
  const prototype: object | null = Object.getPrototypeOf(value);
  const tag = Symbol.toStringTag in value ? String(value[Symbol.toStringTag]) : "";
  const name = prototype === null ? tag || "[Object: null prototype]" : prototype.constructor?.name;
  return name && name !== "Object" ? `${name} ` : tag && `${tag} `;
}

/** Own enumerable properties, then the methods and accessors of the classes that a program wrote. */
function members(value: object): Map<string | symbol, PropertyDescriptor> {
  const found = new Map<string | symbol, PropertyDescriptor>();
  for (let owner: object | null = value; owner !== null; owner = Object.getPrototypeOf(owner)) {
    const maker: unknown = Object.getOwnPropertyDescriptor(owner, "constructor")?.value;
    if (owner !== value && typeof maker === "function" && /\[native code\]\s*}$/.test(String(maker))) break;
    for (const key of Reflect.ownKeys(owner)) {
      const member = Object.getOwnPropertyDescriptor(owner, key)!;
      const visible = owner === value ? member.enumerable : key !== "constructor" && key !== Symbol.toStringTag;
      if (visible && !found.has(key)) found.set(key, member);
    }
  }
  return found;
}
