import { coded, host, text, type UrlParts } from "../host.ts";
import { CUSTOM, inspect } from "../inspect.ts";
import { path } from "../node/path.ts";

type Pair = [string, string];

const PARTS = "href origin protocol username password host hostname port pathname search hash".split(" ");

/** Ties parameters to a URL. The result replaces them when the URL changes. */
let attach: (parameters: URLSearchParams, changed: () => void) => (query: string) => void;

function parseQuery(query: string): Pair[] {
  return host.parseQuery(query.replace(/^\?/, ""));
}

function toPair(pair: Iterable<unknown>): Pair {
  const parts = Array.from(pair, text);
  if (parts.length !== 2) throw new TypeError("Each query pair must be a name and a value");
  return parts as Pair;
}

export class URLSearchParams {
  #pairs: Pair[];
  #changed?: () => void;

  static {
    attach = (parameters, changed) => {
      parameters.#changed = changed;
      return (query) => void (parameters.#pairs = parseQuery(query));
    };
  }

  constructor(from: unknown = "") {
    if (typeof from !== "object" || from === null) this.#pairs = parseQuery(text(from));
    else this.#pairs = Array.from(Symbol.iterator in from ? (from as Iterable<Pair>) : Object.entries(from), toPair);
  }

  #matcher(name: unknown, value?: unknown): (pair: Pair) => boolean {
    return (pair) => pair[0] === text(name) && (value === undefined || pair[1] === text(value));
  }

  #replace(pairs: Pair[]): void {
    this.#pairs = pairs;
    this.#changed?.();
  }

  get size(): number {
    return this.#pairs.length;
  }

  get(name: unknown): string | null {
    return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
  }

  getAll(name: unknown): string[] {
    return this.#pairs.filter(this.#matcher(name)).map(([, value]) => value);
  }

  has(name: unknown, value?: unknown): boolean {
    return this.#pairs.some(this.#matcher(name, value));
  }

  append(name: unknown, value: unknown): void {
    this.#pairs.push(toPair([name, value]));
    this.#changed?.();
  }

  set(name: unknown, value: unknown): void {
    const matches = this.#matcher(name);
    const first = this.#pairs.findIndex(matches);
    if (first < 0) return this.append(name, value);
    this.#replace(this.#pairs.filter((pair) => !matches(pair)).toSpliced(first, 0, toPair([name, value])));
  }

  delete(name: unknown, value?: unknown): void {
    const matches = this.#matcher(name, value);
    this.#replace(this.#pairs.filter((pair) => !matches(pair)));
  }

  sort(): void {
    this.#replace(this.#pairs.toSorted(([left], [right]) => Number(left > right) - Number(left < right)));
  }

  forEach(visit: (value: string, name: string, all: this) => void, receiver?: unknown): void {
    for (const [name, value] of this) visit.call(receiver, value, name, this);
  }

  *entries(): Generator<Pair> {
    for (let index = 0; index < this.#pairs.length; index++) yield [...this.#pairs[index]];
  }

  keys(): Iterable<string> {
    return this.entries().map(([name]) => name);
  }

  values(): Iterable<string> {
    return this.entries().map(([, value]) => value);
  }

  [Symbol.iterator](): Generator<Pair> {
    return this.entries();
  }

  toString(): string {
    return this.#pairs.map((pair) => pair.map((part) => host.encodeQueryPart(part)).join("=")).join("&");
  }

  [CUSTOM](): string {
    const lines = [...new Set(this.keys())].map((name) => {
      const values = this.getAll(name);
      return `\n  ${inspect(name)}: ${inspect(values.length === 1 ? values[0] : values, { singleLine: true })},`;
    });
    return `URLSearchParams {${lines.join("")}${lines.length > 0 ? "\n" : ""}}`;
  }
}

function valid(parts: UrlParts | undefined, input: unknown): UrlParts {
  if (parts === undefined) throw coded(new TypeError(`Invalid URL: ${input}`), "ERR_INVALID_URL");
  return parts;
}

function parse(input: unknown, base: unknown): UrlParts | undefined {
  return host.parseUrl(text(input), base === undefined ? base : text(base));
}

export class URL {
  declare href: string;
  declare protocol: string;
  declare pathname: string;
  declare origin: string;
  declare username: string;
  declare password: string;
  declare hash: string;
  #parts: UrlParts;
  readonly #parameters: URLSearchParams;
  readonly #reload: (query: string) => void;

  static {
    for (const part of PARTS) {
      Object.defineProperty(URL.prototype, part, {
        enumerable: true,
        get(this: URL): string {
          return this.#parts[part];
        },
        set(this: URL, value: unknown): void {
          this.#change(part, value);
          this.#reload(this.#parts.search);
        },
      });
    }
  }

  static canParse(input: unknown, base?: unknown): boolean {
    return parse(input, base) !== undefined;
  }

  static parse(input: unknown, base?: unknown): URL | null {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }

  constructor(input: unknown, base?: unknown) {
    this.#parts = valid(parse(input, base), input);
    this.#parameters = new URLSearchParams(this.#parts.search);
    this.#reload = attach(this.#parameters, () => this.#change("search", this.#parameters));
  }

  #change(part: string, value: unknown): void {
    this.#parts = valid(host.changeUrl(this.href, part, text(value)), value);
  }

  get searchParams(): URLSearchParams {
    return this.#parameters;
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }

  [CUSTOM](): string {
    return `URL ${inspect(Object.fromEntries(PARTS.map((part) => [part, this.#parts[part]])))}`;
  }
}

export function fileURLToPath(location: unknown): string {
  const url = new URL(location);
  if (url.protocol !== "file:") throw coded(new TypeError("The URL must be of scheme file"), "ERR_INVALID_URL_SCHEME");
  return decodeURIComponent(url.pathname);
}

export function pathToFileURL(file: string): URL {
  const absolute = path.resolve(file);
  const slash = file.endsWith("/") && absolute !== "/" ? "/" : "";
  return new URL(`file://${absolute.replace(/[%?#\\\t\r\n ]/g, encodeURIComponent)}${slash}`);
}
