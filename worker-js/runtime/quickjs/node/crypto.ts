import { coded, host } from "../host.ts";
import { lacking, partial } from "../lacking.ts";
import { bytesOf } from "../web/text.ts";
import { Buffer, fromBytes, toBytes } from "./buffer.ts";

const ALGORITHMS = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
const WIDEST_RANGE = 2 ** 48;

function known(algorithm: string): string {
  const name = algorithm.toLowerCase().replace("-", "");
  if (!ALGORITHMS.includes(name)) throw lacking(`The hash ${algorithm}`);
  return name;
}

function digest(algorithm: string, ...parts: Uint8Array[]): Uint8Array<ArrayBuffer> {
  return host.digest(known(algorithm), parts.length === 1 ? parts[0] : Buffer.concat(parts))!;
}

class Hash {
  readonly #parts: Uint8Array[] = [];
  #finish?: (data: Uint8Array) => Uint8Array<ArrayBuffer>;

  constructor(finish: (data: Uint8Array) => Uint8Array<ArrayBuffer>) {
    this.#finish = finish;
  }

  #open(): (data: Uint8Array) => Uint8Array<ArrayBuffer> {
    if (this.#finish === undefined) throw coded(new Error("Digest already called"), "ERR_CRYPTO_HASH_FINALIZED");
    return this.#finish;
  }

  update(data: unknown, encoding?: string): this {
    this.#open();
    this.#parts.push(new Uint8Array(toBytes(data, encoding)));
    return this;
  }

  copy(): Hash {
    return new Hash(this.#open()).update(Buffer.concat(this.#parts));
  }

  digest(encoding?: string): string | Buffer {
    const finish = this.#open();
    this.#finish = undefined;
    return fromBytes(finish(Buffer.concat(this.#parts)), encoding);
  }
}

function createHash(algorithm: string): Hash {
  const name = known(algorithm);
  return new Hash((data) => digest(name, data));
}

function createHmac(algorithm: string, key: unknown): Hash {
  const block = new Uint8Array(["sha384", "sha512"].includes(known(algorithm)) ? 128 : 64);
  const secret = toBytes(key);
  block.set(secret.length > block.length ? digest(algorithm, secret) : secret);
  const padded = (pad: number): Uint8Array => block.map((byte) => byte ^ pad);
  return new Hash((data) => digest(algorithm, padded(0x5c), digest(algorithm, padded(0x36), data)));
}

function randomUUID(): string {
  const bytes = host.randomBytes(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  bytesOf(array).set(host.randomBytes(array.byteLength));
  return array;
}

function randomBytes(size: number, callback?: unknown): Buffer {
  if (callback !== undefined) throw lacking("randomBytes with a callback");
  return getRandomValues(Buffer.alloc(size));
}

function randomInt(...bounds: number[]): number {
  const [least, limit] = bounds.length === 1 ? [0, ...bounds] : bounds;
  const range = limit - least;
  if (!bounds.every(Number.isSafeInteger) || !(range > 0 && range < WIDEST_RANGE)) {
    throw coded(new RangeError("The bounds must be integers, in order and less than 2^48 apart"), "ERR_OUT_OF_RANGE");
  }
  for (;;) {
    const drawn = Math.floor(host.random() * WIDEST_RANGE);
    if (drawn < WIDEST_RANGE - (WIDEST_RANGE % range)) return least + (drawn % range);
  }
}

function timingSafeEqual(left: unknown, right: unknown): boolean {
  const [first, second] = [bytesOf(left), bytesOf(right)];
  if (first.length !== second.length) throw new RangeError("Input buffers must have the same byte length");
  return first.reduce((difference, byte, index) => difference | (byte ^ second[index]), 0) === 0;
}

const subtle = partial("crypto.subtle", {
  digest: async (algorithm: string | { name: string }, data: unknown): Promise<ArrayBuffer> =>
    digest(typeof algorithm === "string" ? algorithm : algorithm.name, bytesOf(data)).buffer,
});

export const webcrypto = partial("crypto", { getRandomValues, randomUUID, subtle });

export const crypto = partial("crypto", {
  ...webcrypto,
  createHash,
  createHmac,
  getHashes: (): string[] => [...ALGORITHMS],
  hash: (algorithm: string, data: unknown, encoding = "hex"): unknown => fromBytes(digest(algorithm, toBytes(data)), encoding),
  randomBytes,
  randomInt,
  timingSafeEqual,
  webcrypto,
});
