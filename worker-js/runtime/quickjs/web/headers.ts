import { CUSTOM, inspect } from "../inspect.ts";

export type HeadersInit = Iterable<readonly unknown[]> | Record<string, unknown>;

function checkedName(name: unknown): string {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(`${name}`)) throw new TypeError(`Invalid header name: "${name}"`);
  return `${name}`.toLowerCase();
}

function checkedValue(name: unknown, value: unknown): string {
  const trimmed = `${value}`.trim();
  if (!/^[\t -~\x80-\xff]*$/.test(trimmed)) throw new TypeError(`The header "${name}" has an invalid value`);
  return trimmed;
}

export class Headers {
  readonly #values = new Map<string, string[]>();

  constructor(init: HeadersInit = []) {
    for (const pair of Symbol.iterator in init ? (init as Iterable<readonly unknown[]>) : Object.entries(init)) {
      if (pair.length !== 2) throw new TypeError("Each header must be a name and a value");
      this.append(pair[0], pair[1]);
    }
  }

  append(name: unknown, value: unknown): void {
    this.#values.set(checkedName(name), [...(this.#values.get(checkedName(name)) ?? []), checkedValue(name, value)]);
  }

  set(name: unknown, value: unknown): void {
    this.#values.set(checkedName(name), [checkedValue(name, value)]);
  }

  get(name: unknown): string | null {
    return this.#values.get(checkedName(name))?.join(checkedName(name) === "cookie" ? "; " : ", ") ?? null;
  }

  getSetCookie(): string[] {
    return Array.from(this.#values.get("set-cookie") ?? []);
  }

  has(name: unknown): boolean {
    return this.#values.has(checkedName(name));
  }

  delete(name: unknown): void {
    this.#values.delete(checkedName(name));
  }

  *entries(): Generator<[string, string]> {
    for (const name of Array.from(this.#values.keys()).toSorted()) {
      for (const value of name === "set-cookie" ? this.getSetCookie() : [this.get(name) ?? ""]) yield [name, value];
    }
  }

  keys(): Iterable<string> {
    return this.entries().map(([name]) => name);
  }

  values(): Iterable<string> {
    return this.entries().map(([, value]) => value);
  }

  forEach(visit: (value: string, name: string, headers: Headers) => void, self?: unknown): void {
    for (const [name, value] of this) visit.call(self, value, name, this);
  }

  [Symbol.iterator](): Generator<[string, string]> {
    return this.entries();
  }

  toJSON(): Record<string, string> {
    return Object.fromEntries(this);
  }

  [CUSTOM](): string {
    return `Headers ${inspect(this.toJSON())}`;
  }
}
