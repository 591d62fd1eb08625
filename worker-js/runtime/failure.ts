// Words an uncaught error, in the same way for both engines.

export interface Setting {
  /** The job's own modules, by path. The first is its code. */
  sources: Map<string, string>;
  /** Frames whose place contains this are the engine's, and are left out. */
  hidden: string;
  inspect(value: unknown): string;
  /** What to do about an error, if that is known. */
  advice(error: Error): string | undefined;
}

/** Bun's syntax errors have a position and no stack. */
interface Thrown extends Error {
  position?: { file: string; line: number; column: number } | null;
  errors?: unknown;
}

/** What `src/bun/lines.rs` adds to the source. */
const BARRIER = ";0;debugger;";
const LONGEST_MESSAGE = 4000;
const LONGEST_EXCERPT = 200;
const MOST_FRAMES = 12;
const MOST_CAUSES = 3;

export function describe(thrown: unknown, setting: Setting): string {
  try {
    return chain(thrown, setting, MOST_CAUSES).toWellFormed();
  } catch {
    return "Something was thrown that cannot be shown.";
  }
}

function chain(thrown: unknown, setting: Setting, causes: number): string {
  if (!isError(thrown)) return `Uncaught ${cut(setting.inspect(thrown), LONGEST_MESSAGE)}`;
  const members: unknown[] = Array.isArray(thrown.errors) ? thrown.errors : [];
  if (isError(members[0]) && members[0].name === "BuildMessage") return chain(members[0], setting, causes);

  const [main = ""] = setting.sources.keys();
  const folder = main.slice(0, main.lastIndexOf("/") + 1);
  const name = { BuildMessage: "SyntaxError", ResolveMessage: "Error" }[thrown.name] ?? thrown.name;
  const frames = framesOf(thrown).filter((frame) => /:[1-9]/.test(frame) && !isHidden(frame, setting));
  const lines = [
    thrown.message ? `${name}: ${cut(String(thrown.message), LONGEST_MESSAGE)}` : name,
    ...frames.slice(0, MOST_FRAMES).map((frame) => cut(frame.replace(folder, ""), LONGEST_EXCERPT)),
    excerpt(frames, setting.sources),
    setting.advice(thrown),
  ];
  const cause = "cause" in thrown ? thrown.cause : members[0];
  if (cause !== undefined && causes > 0) {
    lines.push(`Caused by ${chain(cause, setting, causes - 1).replace(/^Uncaught /, "")}`);
  }
  return lines.filter(Boolean).join("\n");
}

function isError(value: unknown): value is Thrown {
  const name = (value as Thrown | null | undefined)?.name;
  return value instanceof Error || name === "BuildMessage" || name === "ResolveMessage";
}

function isHidden(frame: string, setting: Setting): boolean {
  return frame.includes(setting.hidden) || /[( ](native|unknown|internal|node):/.test(frame);
}

function framesOf({ position, stack }: Thrown): string[] {
  if (position?.file) return [`    at ${position.file}:${position.line}:${position.column}`];
  return String(stack).match(/^ {4}at .*$/gm) ?? [];
}

/** The line of the job's code that the error passed through last, or failing that of a snippet. */
function excerpt(frames: string[], sources: Map<string, string>): string | undefined {
  for (const [path, source] of sources) {
    const file = `${path.slice(path.lastIndexOf("/") + 1)}:`;
    const frame = frames.find((frame) => frame.includes(file));
    if (frame === undefined) continue;
    const line = parseInt(frame.slice(frame.lastIndexOf(file) + file.length));
    const text = (source.split("\n", line)[line - 1] ?? "").replaceAll(BARRIER, "").trim();
    return `line ${line}: ${cut(text, LONGEST_EXCERPT)}`;
  }
}

function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}… (${text.length - length} more characters)` : text;
}
