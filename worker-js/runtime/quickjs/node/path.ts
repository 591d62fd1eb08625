import { coded, host } from "../host.ts";
import { partial } from "../lacking.ts";

interface Parsed {
  root: string;
  dir: string;
  base: string;
  ext: string;
  name: string;
}

function checked(file: unknown): string {
  if (typeof file === "string") return file;
  throw coded(new TypeError(`The "path" argument must be of type string, got ${typeof file}`), "ERR_INVALID_ARG_TYPE");
}

function isAbsolute(file: string): boolean {
  return checked(file).startsWith("/");
}

function segments(file: string): string[] {
  const kept: string[] = [];
  for (const segment of file.split("/")) {
    if (segment === "" || segment === ".") continue;
    if (segment === ".." && kept.length > 0 && kept.at(-1) !== "..") kept.pop();
    else if (segment !== ".." || !isAbsolute(file)) kept.push(segment);
  }
  return kept;
}

function normalize(file: string): string {
  const body = (isAbsolute(file) ? "/" : "") + segments(file).join("/") || ".";
  return file.endsWith("/") && body !== "/" ? `${body}/` : body;
}

function join(...parts: string[]): string {
  return normalize(parts.filter(checked).join("/"));
}

function resolve(...parts: string[]): string {
  const start = parts.findLastIndex(isAbsolute);
  return `/${segments((start < 0 ? [host.files.cwd(), ...parts] : parts.slice(start)).join("/")).join("/")}`;
}

function relative(from: string, to: string): string {
  const [origin, target] = [segments(resolve(from)), segments(resolve(to))];
  let shared = 0;
  while (shared < origin.length && origin[shared] === target[shared]) shared++;
  return [...origin.slice(shared).map(() => ".."), ...target.slice(shared)].join("/");
}

function parse(file: string): Parsed {
  const root = isAbsolute(file) ? "/" : "";
  let end = file.length;
  while (file[end - 1] === "/") end--;
  const slash = file.slice(0, end).lastIndexOf("/");
  const base = file.slice(slash + 1, end);
  const dot = base === ".." ? -1 : base.lastIndexOf(".");
  const [name, ext] = dot > 0 ? [base.slice(0, dot), base.slice(dot)] : [base, ""];
  return { root, dir: slash > 0 ? file.slice(0, slash) : root, base, ext, name };
}

function format({ root = "", dir, base, name = "", ext = "" }: Partial<Parsed>): string {
  const file = base || name + (ext && !ext.startsWith(".") ? "." : "") + ext;
  return !dir || dir === root ? root + file : `${dir}/${file}`;
}

function basename(file: string, suffix = ""): string {
  const { base } = parse(file);
  if (suffix === file) return "";
  return suffix && base !== suffix && base.endsWith(suffix) ? base.slice(0, -suffix.length) : base;
}

export const path = partial("path", {
  sep: "/",
  delimiter: ":",
  basename,
  dirname: (file: string): string => parse(file).dir || ".",
  extname: (file: string): string => parse(file).ext,
  format,
  isAbsolute,
  join,
  normalize,
  parse,
  relative,
  resolve,
});
Object.assign(path, { posix: path });
