import { coded, host, text } from "../host.ts";

/** The bytes behind a buffer or a view, not copied. */
export function bytesOf(source: unknown): Uint8Array {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer || source instanceof SharedArrayBuffer) return new Uint8Array(source);
  throw coded(new TypeError("The data must be a string, a Buffer, a typed array or an ArrayBuffer"), "ERR_INVALID_ARG_TYPE");
}

/** As many whole characters of UTF-8 as fit in `room` bytes. */
export function fitUtf8(bytes: Uint8Array, room: number): Uint8Array {
  let end = Math.min(bytes.length, room);
  while (end < bytes.length && (bytes[end] & 0xc0) === 0x80) end--;
  return bytes.subarray(0, end);
}

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(input: unknown = ""): Uint8Array {
    return host.toUtf8(text(input));
  }

  encodeInto(input: unknown, target: Uint8Array): { read: number; written: number } {
    const bytes = fitUtf8(this.encode(input), target.length);
    target.set(bytes);
    return { read: host.fromUtf8(bytes).length, written: bytes.length };
  }
}

export class TextDecoder {
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  readonly #decode: ReturnType<typeof host.decoder>;

  constructor(label: unknown = "utf-8", options: { fatal?: unknown; ignoreBOM?: unknown } = {}) {
    const encoding = host.encodingName(text(label));
    if (encoding === undefined) throw coded(new RangeError(`Unsupported encoding label "${label}"`), "ERR_ENCODING_NOT_SUPPORTED");
    this.encoding = encoding;
    this.fatal = Boolean(options.fatal);
    this.ignoreBOM = Boolean(options.ignoreBOM);
    this.#decode = host.decoder(encoding, this.fatal, this.ignoreBOM);
  }

  decode(input: unknown = new Uint8Array(), options: { stream?: unknown } = {}): string {
    const decoded = this.#decode(bytesOf(input), !options.stream);
    if (decoded !== undefined) return decoded;
    throw coded(new TypeError(`The encoded data was not valid for encoding ${this.encoding}`), "ERR_ENCODING_INVALID_ENCODED_DATA");
  }
}
