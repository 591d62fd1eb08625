import { coded, host, text } from "../host.ts";
import { CUSTOM } from "../inspect.ts";
import { lacking } from "../lacking.ts";
import { bytesOf, fitUtf8 } from "../web/text.ts";

interface Codec {
  encode(text: string): Uint8Array<ArrayBuffer>;
  decode(bytes: Uint8Array): string;
}

const SHOWN_BYTES = 50;
const CHUNK = 8192;

function fromCodes(codes: Uint8Array | Uint16Array): string {
  let decoded = "";
  for (let start = 0; start < codes.length; start += CHUNK) {
    decoded += Reflect.apply(String.fromCharCode, null, codes.subarray(start, start + CHUNK));
  }
  return decoded;
}

function toCodes(text: string): Uint16Array<ArrayBuffer> {
  return Uint16Array.from({ length: text.length }, (_, index) => text.charCodeAt(index));
}

/** Takes either alphabet and skips anything else, as Node does. */
function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const digits = text.split("=", 1)[0].replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]/g, "");
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

function fromHex(text: string): Uint8Array<ArrayBuffer> {
  const end = text.search(/[^0-9a-f]|$/i);
  return Uint8Array.fromHex(text.slice(0, end - (end % 2)));
}

const utf8: Codec = { encode: (input) => host.toUtf8(text(input)), decode: host.fromUtf8 };
const latin1: Codec = { encode: (text) => new Uint8Array(toCodes(text)), decode: fromCodes };
const utf16le: Codec = {
  encode: (text) => new Uint8Array(toCodes(text).buffer),
  decode: (bytes) => fromCodes(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 1)),
};
const CODECS = new Map<string, Codec>([
  ["utf8", utf8],
  ["latin1", latin1],
  ["binary", latin1],
  ["ascii", { ...latin1, decode: (bytes) => fromCodes(bytes.map((byte) => byte & 0x7f)) }],
  ["utf16le", utf16le],
  ["ucs2", utf16le],
  ["hex", { encode: fromHex, decode: (bytes) => bytes.toHex() }],
  ["base64", { encode: fromBase64, decode: (bytes) => bytes.toBase64() }],
  ["base64url", { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) }],
]);

function findCodec(encoding: unknown): Codec | undefined {
  return CODECS.get(String(encoding).toLowerCase().replace("-", ""));
}

function codec(encoding: unknown): Codec {
  const found = findCodec(encoding ?? "utf8");
  if (found === undefined) throw coded(new TypeError(`Unknown encoding: ${encoding}`), "ERR_UNKNOWN_ENCODING");
  return found;
}

export function toBytes(data: unknown, encoding?: unknown): Uint8Array {
  return typeof data === "string" ? codec(encoding).encode(data) : bytesOf(data);
}

/** Text in the encoding, or without one a Buffer on the same memory. */
export function fromBytes(bytes: Uint8Array<ArrayBuffer>, encoding?: unknown): string | Buffer {
  return encoding && encoding !== "buffer" ? codec(encoding).decode(bytes) : new Buffer(bytes.buffer, bytes.byteOffset, bytes.length);
}

function inRange(name: string, value: number | bigint, least: number | bigint, most: number | bigint): void {
  if (value >= least && value <= most) return;
  throw coded(new RangeError(`The value of "${name}" is out of range. It must be >= ${least} and <= ${most}. Received ${value}`), "ERR_OUT_OF_RANGE");
}

function needle(value: unknown, encoding?: unknown): Uint8Array {
  return typeof value === "number" || typeof value === "boolean" ? Uint8Array.of(Number(value)) : toBytes(value, encoding);
}

/** Optional numbers, and then an optional encoding wherever they end. */
function numbersThenEncoding(args: unknown[]): [numbers: (number | undefined)[], encoding: unknown] {
  return typeof args.at(-1) === "string" ? [args.slice(0, -1) as number[], args.at(-1)] : [args as number[], undefined];
}

function from(source: unknown, encodingOrOffset?: unknown, length?: number): Buffer {
  if (typeof source === "string") return fromBytes(codec(encodingOrOffset).encode(source)) as Buffer;
  if (source instanceof ArrayBuffer) return new Buffer(source, encodingOrOffset as number, length);
  if (typeof source === "object" && source !== null) {
    if ("length" in source) return new Buffer(source as ArrayLike<number>);
    if ("data" in source && Array.isArray(source.data)) return new Buffer(source.data);
  }
  throw coded(new TypeError("The first argument must be a string, a Buffer, an ArrayBuffer or an array"), "ERR_INVALID_ARG_TYPE");
}

export class Buffer extends Uint8Array {
  static alloc(size: number, fill?: unknown, encoding?: string): Buffer {
    inRange("size", size, 0, 2 ** 31 - 1);
    return fill ? new Buffer(size).fill(fill, 0, size, encoding ?? "utf8") : new Buffer(size);
  }

  static allocUnsafe(size: number): Buffer {
    return Buffer.alloc(size);
  }

  static isBuffer(value: unknown): boolean {
    return value instanceof Buffer;
  }

  static isEncoding(encoding: unknown): boolean {
    return findCodec(encoding) !== undefined;
  }

  static byteLength(data: unknown, encoding?: string): number {
    return toBytes(data, encoding).length;
  }

  static concat(parts: Uint8Array[], length = parts.reduce((sum, part) => sum + part.length, 0)): Buffer {
    const whole = new Buffer(length);
    let offset = 0;
    for (const part of parts) offset += Buffer.prototype.copy.call(bytesOf(part), whole, offset);
    return whole;
  }

  static compare(left: Uint8Array, right: Uint8Array): number {
    const shared = Math.min(left.length, right.length);
    let index = 0;
    while (index < shared && left[index] === right[index]) index++;
    return Math.sign(index < shared ? left[index] - right[index] : left.length - right.length);
  }

  override toString(encoding?: string, start = 0, end = this.length): string {
    return codec(encoding).decode(this.subarray(Math.max(0, start), Math.max(0, end)));
  }

  toJSON(): object {
    return { type: "Buffer", data: Array.from(this) };
  }

  /** Shares memory, unlike an array's. */
  override slice(start?: number, end?: number): Buffer {
    return this.subarray(start, end) as Buffer;
  }

  equals(other: Uint8Array): boolean {
    return this.compare(other) === 0;
  }

  compare(other: Uint8Array, otherStart?: number, otherEnd?: number, start?: number, end?: number): number {
    return Buffer.compare(this.subarray(start, end), other.subarray(otherStart, otherEnd));
  }

  copy(target: Uint8Array, offset = 0, start = 0, end = this.length): number {
    const part = this.subarray(start, end).subarray(0, Math.max(0, target.length - offset));
    if (part.length > 0) target.set(part, offset);
    return part.length;
  }

  write(input: string, ...args: unknown[]): number {
    const [[offset = 0, length = Infinity], encoding] = numbersThenEncoding(args);
    inRange("offset", offset, 0, this.length);
    const [chosen, room] = [codec(encoding), Math.min(length, this.length - offset)];
    const all = chosen.encode(input);
    const bytes = chosen === utf8 ? fitUtf8(all, room) : all.subarray(0, chosen === utf16le ? room & ~1 : room);
    this.set(bytes, offset);
    return bytes.length;
  }

  override fill(value: unknown, ...args: unknown[]): this {
    const [[start = 0, end = this.length], encoding] = numbersThenEncoding(args);
    const pattern = needle(value, encoding);
    if (pattern.length <= 1) return super.fill(pattern[0] ?? 0, start, end);
    for (let index = start; index < end; index++) this[index] = pattern[(index - start) % pattern.length];
    return this;
  }

  #search(value: unknown, args: unknown[], step: 1 | -1): number {
    const [[offset = step > 0 ? 0 : this.length], encoding] = numbersThenEncoding(args);
    const wanted = needle(value, encoding);
    const [start, last] = [offset < 0 ? offset + this.length : offset, this.length - wanted.length];
    for (let at = step > 0 ? Math.max(0, start) : Math.min(last, start); at >= 0 && at <= last; at += step) {
      let matched = 0;
      while (matched < wanted.length && this[at + matched] === wanted[matched]) matched++;
      if (matched === wanted.length) return at;
    }
    return -1;
  }

  override indexOf(value: unknown, ...args: unknown[]): number {
    return this.#search(value, args, 1);
  }

  override lastIndexOf(value: unknown, ...args: unknown[]): number {
    return this.#search(value, args, -1);
  }

  override includes(value: unknown, ...args: unknown[]): boolean {
    return this.#search(value, args, 1) >= 0;
  }

  [CUSTOM](): string {
    const more = this.length - SHOWN_BYTES;
    const rest = more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : "";
    return `<Buffer ${this.toString("hex", 0, SHOWN_BYTES).replace(/..(?!$)/g, "$& ")}${rest}>`;
  }
}

function define(owner: object, name: string, value: unknown): void {
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

/** Adds `readNAME` and `writeNAME`, on DataView's methods for `kind`. */
function defineNumber(name: string, kind: string, littleEndian: boolean): void {
  const bits = Number(/\d+/.exec(kind));
  const view = (buffer: Buffer, offset: number): DataView => {
    inRange("offset", offset, 0, buffer.length - bits / 8);
    return new DataView(buffer.buffer, buffer.byteOffset + offset);
  };
  define(Buffer.prototype, `read${name}`, function (this: Buffer, offset = 0): number | bigint {
    return Reflect.get(DataView.prototype, `get${kind}`).call(view(this, offset), 0, littleEndian);
  });
  define(Buffer.prototype, `write${name}`, function (this: Buffer, value: number | bigint, offset = 0): number {
    const least = kind.includes("Uint") ? 0n : -(1n << BigInt(bits - 1));
    if (!kind.startsWith("Float")) inRange("value", value, least, least + (1n << BigInt(bits)) - 1n);
    Reflect.get(DataView.prototype, `set${kind}`).call(view(this, offset), 0, value, littleEndian);
    return offset + bits / 8;
  });
}

define(Buffer, "from", from);
define(Buffer.prototype, "toLocaleString", Buffer.prototype.toString);
for (const kind of "Int8 Uint8 Int16 Uint16 Int32 Uint32 BigInt64 BigUint64 Float32 Float64".split(" ")) {
  const name = { Float32: "Float", Float64: "Double" }[kind] ?? kind;
  for (const spelling of new Set([name, name.replace("Uint", "UInt")])) {
    for (const order of kind.endsWith("8") ? [""] : ["LE", "BE"]) defineNumber(spelling + order, kind, order === "LE");
  }
}
const anyWidth = ["Int", "Uint", "UInt"].flatMap((kind) => [`read${kind}BE`, `read${kind}LE`, `write${kind}BE`, `write${kind}LE`]);
for (const name of [...anyWidth, "swap16", "swap32", "swap64"]) {
  define(Buffer.prototype, name, (): never => {
    throw lacking(`Buffer's ${name}`);
  });
}
