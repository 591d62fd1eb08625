// `node:fs`. Each operation is written once, synchronously. The promise and callback forms wrap it.

import { coded, type Files, host, text } from "../host.ts";
import { lacking, onlyOptions, partial } from "../lacking.ts";
import { timers } from "../loop.ts";
import { bytesOf } from "../web/text.ts";
import { fileURLToPath, URL } from "../web/url.ts";
import { Buffer, fromBytes, toBytes } from "./buffer.ts";
import { path } from "./path.ts";

type Place = string | URL | Buffer;
type Failure = Error & { code?: string; errno?: number };

interface Options {
  encoding?: string | null;
  errorOnExist?: boolean;
  flag?: string;
  force?: boolean;
  mode?: number;
  recursive?: boolean;
  throwIfNoEntry?: boolean;
  withFileTypes?: boolean;
}
type Given = Options | string | number | null;

const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };
/** Where Node's words differ from the C library's. */
const WORDING: Record<string, string> = { EEXIST: "file already exists", EISDIR: "illegal operation on a directory" };
const TWO_PATHS = ["rename", "link", "symlink"];

/** Makes a call, and words a failure as Node does. */
export function syscall<Name extends keyof Files>(name: Name, ...args: Parameters<Files[Name]>): ReturnType<Files[Name]> {
  try {
    return Reflect.apply(host.files[name], undefined, args);
  } catch (thrown) {
    const error = thrown as Failure;
    if (error.code === undefined) throw error;
    const paths = typeof args[0] === "string" ? args.slice(0, TWO_PATHS.includes(name) ? 2 : 1) : [];
    const call = name === "readAll" ? "read" : name;
    const subject = [call, paths.map((file) => `'${file}'`).join(" -> ")].join(" ").trim();
    const message = `${error.code}: ${WORDING[error.code] ?? error.message}, ${subject}`;
    throw Object.assign(new Error(message), { code: error.code, errno: error.errno, syscall: call }, paths.length > 0 && { path: paths[0] });
  }
}

function file(place: Place): string {
  if (place instanceof URL) return fileURLToPath(place);
  if (typeof place === "string" || place instanceof Buffer) return text(place);
  throw coded(new TypeError("The path must be a string, a Buffer or a URL"), "ERR_INVALID_ARG_TYPE");
}

function options(name: string, given: Given | undefined, ...known: (keyof Options | "maxRetries" | "retryDelay")[]): Options {
  const all = typeof given === "string" ? { encoding: given } : typeof given === "number" ? { mode: given } : (given ?? {});
  onlyOptions(`fs.${name}`, all, known);
  return all;
}

/** The result of `action`, or nothing if it fails with one of the codes. */
function unless<T>(codes: string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (!codes.includes((error as Failure).code ?? "")) throw error;
  }
}

abstract class Kind {
  readonly #type: number;

  constructor(mode: number) {
    this.#type = mode >> 12;
  }

  static {
    const types = { FIFO: 1, CharacterDevice: 2, Directory: 4, BlockDevice: 6, File: 8, SymbolicLink: 10, Socket: 12 };
    for (const [name, type] of Object.entries(types)) {
      Reflect.set(Kind.prototype, `is${name}`, function (this: Kind): boolean {
        return this.#type === type;
      });
    }
  }

  declare isDirectory: () => boolean;
  declare isSymbolicLink: () => boolean;
}

class Stats extends Kind {
  declare mode: number;

  constructor(numbers: Record<string, number>) {
    super(numbers.mode);
    for (const name of Object.keys(numbers).sort()) Reflect.set(this, name, numbers[name]);
    for (const time of ["atime", "mtime", "ctime", "birthtime"]) Reflect.set(this, time, new Date(numbers[`${time}Ms`]));
  }
}

class Dirent extends Kind {
  constructor(
    readonly name: string,
    readonly parentPath: string,
  ) {
    super(syscall("lstat", path.join(parentPath, name)).mode);
  }
}

function statWith(call: "stat" | "lstat"): (place: Place, given?: Given) => Stats | undefined {
  return (place, given) => {
    const tolerated = options(call, given, "throwIfNoEntry").throwIfNoEntry === false ? ["ENOENT", "ENOTDIR"] : [];
    return unless(tolerated, () => new Stats(syscall(call, file(place))));
  };
}

const [stat, lstat] = [statWith("stat"), statWith("lstat")];

function open(place: Place, flags: unknown = "r", mode = 0o666): number {
  if (typeof flags !== "string") throw lacking("fs.open with numeric flags");
  return syscall("open", file(place), flags, mode);
}

function withFile<T>(place: Place | number, flags: string, mode: number | undefined, use: (fd: number) => T): T {
  if (typeof place === "number") return use(place);
  const fd = open(place, flags, mode);
  try {
    return use(fd);
  } finally {
    syscall("close", fd);
  }
}

function readFile(place: Place | number, given?: Given): string | Buffer {
  const { encoding, flag = "r" } = options("readFile", given, "encoding", "flag");
  return withFile(place, flag, undefined, (fd) => fromBytes(syscall("readAll", fd), encoding));
}

function writer(defaultFlag: string): (place: Place | number, data: unknown, given?: Given) => void {
  return (place, data, given) => {
    const { encoding, flag = defaultFlag, mode } = options("writeFile", given, "encoding", "flag", "mode");
    const bytes = toBytes(data, encoding);
    withFile(place, flag, mode, (fd) => syscall("write", fd, bytes, null));
  };
}

const writeFile = writer("w");

function filePosition(position: unknown): number | null {
  return position === undefined || position === null || position === -1 ? null : Number(position);
}

/** The part of a buffer that a read or write means, and where in the file. */
function region(buffer: unknown, args: unknown[]): [Uint8Array, number | null] {
  const named = (typeof args[0] === "object" && args[0]) || { offset: args[0], length: args[1], position: args[2] };
  const { offset, length, position } = named as { offset?: number; length?: number; position?: number };
  return [bytesOf(buffer).subarray(offset ?? 0).subarray(0, length ?? undefined), filePosition(position)];
}

function readSync(fd: number, buffer: unknown, ...args: unknown[]): number {
  const [target, position] = region(buffer, args);
  const bytes = syscall("read", fd, target.length, position);
  target.set(bytes);
  return bytes.length;
}

function writeSync(fd: number, data: unknown, ...args: unknown[]): number {
  const [bytes, position] = typeof data === "string" ? [toBytes(data, args[1]), filePosition(args[0])] : region(data, args);
  syscall("write", fd, bytes, position);
  return bytes.length;
}

function readdir(place: Place, given?: Given): (string | Dirent)[] {
  const { recursive, withFileTypes, encoding } = options("readdir", given, "recursive", "withFileTypes", "encoding");
  if (encoding && !/^utf-?8$/i.test(encoding)) throw lacking(`fs.readdir in ${encoding}`);
  const root = file(place);
  const found: (string | Dirent)[] = [];
  const folders = [""];
  for (const folder of folders) {
    const parent = folder ? path.join(root, folder) : root;
    for (const name of syscall("scandir", parent)) {
      const entry = recursive || withFileTypes ? new Dirent(name, parent) : undefined;
      const relative = folder ? `${folder}/${name}` : name;
      found.push(withFileTypes ? entry! : relative);
      if (recursive && entry!.isDirectory()) folders.push(relative);
    }
  }
  return found;
}

/** With `recursive`, returns the first folder that it made. */
function mkdir(place: Place, given?: Given): string | undefined {
  const { recursive, mode = 0o777 } = options("mkdir", given, "recursive", "mode");
  const folder = file(place);
  if (!recursive) return void syscall("mkdir", folder, mode);
  if (stat(folder, { throwIfNoEntry: false })?.isDirectory()) return undefined;
  const parent = path.dirname(folder);
  const first = parent === folder || existsSync(parent) ? undefined : mkdir(parent, given);
  if (first === undefined || !existsSync(folder)) syscall("mkdir", folder, mode);
  return first ?? path.resolve(folder);
}

function mkdtemp(prefix: Place): string {
  const folder = file(prefix) + host.randomBytes(3).toHex();
  return unless(["EEXIST"], () => mkdir(folder, 0o700) ?? folder) ?? mkdtemp(prefix);
}

function rm(place: Place, given?: Given): void {
  const { recursive, force } = options("rm", given, "recursive", "force", "maxRetries", "retryDelay");
  const target = file(place);
  const found = lstat(target, { throwIfNoEntry: !force });
  if (found === undefined) return;
  if (!found.isDirectory()) return syscall("unlink", target);
  if (!recursive) throw coded(new Error(`Path is a directory: rm returned EISDIR (is a directory) ${target}`), "ERR_FS_EISDIR");
  for (const name of syscall("scandir", target)) rm(`${target}/${name}`, given);
  syscall("rmdir", target);
}

function copyFile(from: Place, to: Place, mode = 0): void {
  writeFile(to, readFile(from), { flag: mode & constants.COPYFILE_EXCL ? "wx" : "w", mode: stat(from)!.mode & 0o777 });
}

function cp(from: Place, to: Place, given?: Given): void {
  const { recursive, force = true, errorOnExist } = options("cp", given, "recursive", "force", "errorOnExist");
  const [source, target] = [path.resolve(file(from)), path.resolve(file(to))];
  const found = lstat(source)!;
  if (`${target}/`.startsWith(`${source}/`)) throw coded(new Error(`Cannot copy ${source} into itself`), "ERR_FS_CP_EINVAL");
  if (found.isDirectory() && !recursive) throw coded(new Error(`${source} is a directory (not copied)`), "ERR_FS_EISDIR");
  mkdir(found.isDirectory() ? target : path.dirname(target), { recursive: true });
  if (found.isDirectory()) {
    for (const name of syscall("scandir", source)) cp(`${source}/${name}`, `${target}/${name}`, given);
  } else if (found.isSymbolicLink()) {
    syscall("symlink", path.resolve(path.dirname(source), syscall("readlink", source)), target);
  } else if (force || errorOnExist || !existsSync(target)) {
    copyFile(source, target, force ? 0 : constants.COPYFILE_EXCL);
  }
}

function existsSync(place: Place): boolean {
  try {
    host.files.access(file(place), constants.F_OK);
    return true;
  } catch {
    return false;
  }
}

function seconds(time: Date | number | string): number {
  return time instanceof Date ? time.getTime() / 1000 : Number(time);
}

const operations: Record<string, (...args: never[]) => unknown> = {
  access: (place: Place, mode = constants.F_OK) => syscall("access", file(place), mode),
  appendFile: writer("a"),
  chmod: (place: Place, mode: number | string) => syscall("chmod", file(place), typeof mode === "string" ? parseInt(mode, 8) : mode),
  copyFile,
  cp,
  link: (target: Place, place: Place) => syscall("link", file(target), file(place)),
  lstat,
  mkdir,
  mkdtemp,
  readFile,
  readdir,
  readlink: (place: Place) => syscall("readlink", file(place)),
  realpath: (place: Place) => syscall("realpath", file(place)),
  rename: (from: Place, to: Place) => syscall("rename", file(from), file(to)),
  rm,
  rmdir: (place: Place, given?: Given) => options("rmdir", given) && syscall("rmdir", file(place)),
  stat,
  symlink: (target: Place, place: Place) => syscall("symlink", file(target), file(place)),
  truncate: (place: Place, length = 0) => withFile(place, "r+", undefined, (fd) => syscall("truncate", fd, length)),
  unlink: (place: Place) => syscall("unlink", file(place)),
  utimes: (place: Place, accessed: Date, modified: Date) => syscall("utime", file(place), seconds(accessed), seconds(modified)),
  writeFile,
};

/** The work is done at once, so that a failure's stack names the caller. The answer comes in a later turn. */
function promised(operation: (...args: never[]) => unknown): (...args: unknown[]) => Promise<unknown> {
  return (...args) =>
    new Promise((resolve, reject) => {
      try {
        timers.setImmediate(resolve, Reflect.apply(operation, undefined, args));
      } catch (error) {
        timers.setImmediate(reject, error);
      }
    });
}

function calledBack(operation: (...args: never[]) => unknown): (...args: unknown[]) => void {
  return (...args) => {
    const callback = args.pop();
    if (typeof callback !== "function") throw coded(new TypeError("The last argument must be a callback"), "ERR_INVALID_ARG_TYPE");
    promised(operation)(...args).then(
      (result) => queueMicrotask(() => callback(null, result)),
      (error) => queueMicrotask(() => callback(error)),
    );
  };
}

function forms<T>(suffix: string, wrap: (operation: (...args: never[]) => unknown) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(operations).map(([name, operation]) => [name + suffix, wrap(operation)]));
}

export const fs = partial("fs", {
  ...forms("", calledBack),
  ...forms("Sync", (operation) => operation),
  Dirent,
  Stats,
  closeSync: (fd: number): void => syscall("close", fd),
  constants: partial("fs.constants", constants),
  existsSync,
  fstatSync: (fd: number): Stats => new Stats(syscall("fstat", fd)),
  fsyncSync: (fd: number): void => syscall("fsync", fd),
  ftruncateSync: (fd: number, length = 0): void => syscall("truncate", fd, length),
  openSync: open,
  promises: partial("fs.promises", { ...forms("", promised), constants }),
  readFileSync: readFile,
  readSync,
  writeSync,
});
