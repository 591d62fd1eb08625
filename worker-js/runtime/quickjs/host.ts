// The primitives of `src/quickjs/host`. Strings that are passed to them must be well formed.

export type UrlParts = Record<string, string>;
export type CommonJs = (...scope: unknown[]) => void;

/** A request gets a head and then a body, or an error in place of either. */
export type ResponseEvent = { id: number } & (
  | { status: number; statusText: string; headers: [string, string][] }
  | { body: Uint8Array }
  | { error: string }
);

export interface Hooks {
  run(main: string, sources: Record<string, string>, args: string[]): number;
  resolve(importer: string, specifier: string, type?: string): string;
  load(name: string): { code: string; meta: object };
  rejected(promise: Promise<unknown>, reason: unknown, handled: boolean): void;
}

export interface Files {
  open(path: string, flags: string, mode: number): number;
  close(fd: number): void;
  read(fd: number, count: number, position: number | null): Uint8Array;
  readAll(fd: number): Uint8Array<ArrayBuffer>;
  write(fd: number, bytes: Uint8Array, position: number | null): void;
  print(fd: number, text: string): void;
  truncate(fd: number, length: number): void;
  fsync(fd: number): void;
  fstat(fd: number): Record<string, number>;
  stat(path: string): Record<string, number>;
  lstat(path: string): Record<string, number>;
  scandir(path: string): string[];
  mkdir(path: string, mode: number): void;
  rmdir(path: string): void;
  unlink(path: string): void;
  rename(from: string, to: string): void;
  link(target: string, path: string): void;
  symlink(target: string, path: string): void;
  readlink(path: string): string;
  realpath(path: string): string;
  chmod(path: string, mode: number): void;
  access(path: string, mode: number): void;
  utime(path: string, accessed: number, modified: number): void;
  cwd(): string;
  chdir(path: string): void;
}

interface Host {
  hooks: Hooks;
  files: Files;
  howToGetBun: string;
  version: string;
  arch: string;
  report(error: string): void;
  exit(status: number): never;
  pid(): number;
  environment(): Record<string, string>;
  sleep(milliseconds: number): void;
  sendRequest(id: number, line: [method: string, url: string], headers: [string, string][], body: Uint8Array): void;
  cancelRequest(id: number): void;
  awaitResponse(milliseconds: number): ResponseEvent | undefined;
  runJobs(): void;
  resolveFile(path: string): string | undefined;
  compile(path: string, source: string): string | CommonJs;
  origin(path: string, line: number, column: number): [number, number] | undefined;
  evaluateModule(path: string): [Promise<void>, { all: object }];
  promiseState(promise: Promise<unknown>): "pending" | "resolved" | "rejected";
  throwReason(rejected: Promise<unknown>): never;
  digest(algorithm: string, data: Uint8Array): Uint8Array<ArrayBuffer> | undefined;
  randomBytes(count: number): Uint8Array<ArrayBuffer>;
  random(): number;
  sendQuery(request: string): () => string | undefined;
  toUtf8(text: string): Uint8Array<ArrayBuffer>;
  fromUtf8(bytes: Uint8Array): string;
  encodingName(label: string): string | undefined;
  decoder(label: string, fatal: boolean, keepBom: boolean): (bytes: Uint8Array, last: boolean) => string | undefined;
  parseUrl(input: string, base: string | undefined): UrlParts | undefined;
  changeUrl(href: string, part: string, value: string): UrlParts | undefined;
  parseQuery(query: string): [string, string][];
  encodeQueryPart(text: string): string;
}

// What QuickJS has beyond the language.
declare global {
  const performance: { now(): number };
  const DOMException: new (message: string, name: string) => Error;
  function queueMicrotask(task: () => void): void;
}

export const host: Host = (import.meta as { host: Host }).host;

/** Any value as a string that the host accepts. */
export function text(value: unknown): string {
  return `${value}`.toWellFormed();
}

export function coded<E extends Error>(error: E, code: string): E {
  return Object.assign(error, { code });
}
