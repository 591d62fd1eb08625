import { host } from "./host.ts";
import { inspect, type Options, show, showAll } from "./inspect.ts";
import { partial } from "./lacking.ts";

const STDOUT = 1;
const STDERR = 2;

let indent = 0;
const counts = new Map<string, number>();
const timers = new Map<string, number>();

const PLACEHOLDERS: Record<string, (value: unknown) => string> = {
  s: String,
  d: integer,
  i: integer,
  f: (value) => show(typeof value === "symbol" ? NaN : Number(value)),
  j: (value) => JSON.stringify(value),
  o: (value) => show(value, { indent }),
  O: (value) => show(value, { indent }),
  c: () => "",
};

function integer(value: unknown): string {
  return show(typeof value === "bigint" ? value : typeof value === "symbol" ? NaN : Math.trunc(Number(value)));
}

function format(values: unknown[]): string {
  const [first, ...rest] = values;
  if (typeof first !== "string") return showAll(values, { indent });
  const filled = first.replace(/%[sdifjoOc%]/g, (mark) =>
    rest.length === 0 ? mark : mark === "%%" ? "%" : PLACEHOLDERS[mark[1]](rest.shift()),
  );
  return showAll([filled, ...rest], { indent });
}

function printer(fd: number): (...values: unknown[]) => void {
  return (...values) => host.files.print(fd, `${"  ".repeat(indent)}${format(values)}\n`.toWellFormed());
}

const log = printer(STDOUT);
const error = printer(STDERR);

/** East Asian characters and emoji take two columns of a terminal, and combining marks none. */
function columnsOf(text: string): number {
  return [...text.replace(/\p{M}/gu, "").replace(/[\u2e80-\ua4cf\uac00-\ud7a3\uff01-\uff60\p{Emoji_Presentation}]/gu, "..")].length;
}

function table(data: unknown, only?: string[]): void {
  if (typeof data !== "object" || data === null) return log(data);
  const rows: [string, Record<string, unknown>][] =
    data instanceof Map
      ? [...data].map(([Key, Values], index) => [String(index), { Key, Values }])
      : Object.entries(data instanceof Set ? [...data] : data).map(([index, row]) => [
          index,
          typeof row === "object" && row !== null ? row : { Values: row },
        ]);
  const columns = only ?? [...new Set(rows.flatMap(([, row]) => Object.keys(row)))];
  const cell = (row: Record<string, unknown>, column: string): string =>
    Object.hasOwn(row, column) ? show(row[column], { singleLine: true }) : "";
  const grid = [[" ", ...columns], ...rows.map(([index, row]) => [index, ...columns.map((name) => cell(row, name))])];
  const widths = grid[0].map((_, column) => grid.reduce((width, row) => Math.max(width, columnsOf(row[column])), 0));
  const rule = ([left, middle, right]: string): string =>
    left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [heading, ...body] = grid.map((row) => {
    const padded = row.map((text, column) => {
      const padding = " ".repeat(widths[column] - columnsOf(text));
      return column === 0 ? padding + text : text + padding;
    });
    return `│ ${padded.join(" │ ")} │`;
  });
  log([rule("┌┬┐"), heading, rule("├┼┤"), ...body, rule("└┴┘")].join("\n"));
}

function group(...label: unknown[]): void {
  if (label.length > 0) log(...label);
  indent++;
}

function timeLog(label = "default", ...more: unknown[]): void {
  const start = timers.get(label);
  if (start !== undefined) error(`[${(performance.now() - start).toFixed(2)}ms] ${label}`, ...more);
}

export const console = partial("console", {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  table,
  group,
  groupCollapsed: group,
  groupEnd: (): void => void (indent = Math.max(0, indent - 1)),
  dir: (value: unknown, options?: Options): void => log(show(value, { depth: options?.depth, indent })),
  trace: (...values: unknown[]): void => log(inspect(new Error(format(values))).replace(/^Error(: )?/, "")),
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) error(...(values.length > 0 ? values : ["Assertion failed"]));
  },
  count(label = "default"): void {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default"): void => void counts.delete(label),
  time: (label = "default"): void => void timers.set(label, performance.now()),
  timeLog,
  timeEnd(label = "default"): void {
    timeLog(label);
    timers.delete(label);
  },
  clear(): void {},
});
