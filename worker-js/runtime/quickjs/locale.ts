// QuickJS has no locale data, and its locale methods quietly ignore that. Here they give English results or refuse.

import { lacking, onlyOptions } from "./lacking.ts";

/** ASCII in the order of the Unicode collation. Case only breaks ties. */
const ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz";
const RANKS = new Map([...ORDER].map((character, rank) => [character, rank]));

function requireEnglish(method: string, locale: unknown): void {
  if (locale !== undefined && locale !== "en" && locale !== "en-US") throw lacking(`${method} for ${locale}`);
}

function sortKey(text: string): string {
  let key = "";
  for (const character of text) {
    const rank = character < "\x80" ? RANKS.get(character.toLowerCase()) : undefined;
    if (rank === undefined) throw lacking("localeCompare of text that is not plain ASCII");
    key += String.fromCharCode(rank);
  }
  return key;
}

function localeCompare(this: string, other: unknown, locale?: unknown, options: object = {}): number {
  requireEnglish("localeCompare", locale);
  onlyOptions("localeCompare", options, []);
  const [left, right] = [`${this}`, `${other}`];
  if (left === right) return 0;
  const [leftKey, rightKey] = [sortKey(left), sortKey(right)];
  // With equal keys the first difference is one of case, and lower case, which has the higher code, goes first.
  return (leftKey === rightKey ? left > right : leftKey < rightKey) ? -1 : 1;
}

interface Digits {
  minimumFractionDigits?: number;
  maximumFractionDigits?: number;
}

/** `magnitude` times ten to the `places`, rounded half up from its shortest decimal form. */
function scaled(magnitude: number | bigint, places: number): bigint {
  const [mantissa, exponent = "0"] = String(magnitude).split("e");
  const [whole, fraction = ""] = mantissa.split(".");
  const shift = Number(exponent) - fraction.length + places;
  const [digits, unit] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(shift))];
  return shift >= 0 ? digits * unit : (digits + unit / 2n) / unit;
}

function formatNumber(this: number | bigint, locale?: unknown, options: Digits = {}): string {
  requireEnglish("toLocaleString", locale);
  onlyOptions("toLocaleString", options, ["minimumFractionDigits", "maximumFractionDigits"]);
  const { minimumFractionDigits: least = 0, maximumFractionDigits: most = Math.max(least, 3) } = options;
  if (!(least >= 0 && least <= most && most <= 100)) throw new RangeError("the number of fraction digits is out of range");
  const value = this.valueOf();
  const sign = value < 0 || Object.is(value, -0) ? "-" : "";
  if (typeof value === "number" && !Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : `${sign}∞`;
  const digits = String(scaled(sign ? -value : value, most)).padStart(most + 1, "0");
  const whole = digits.slice(0, digits.length - most).replace(/\B(?=(\d{3})+$)/g, ",");
  const fraction = digits.slice(digits.length - most).replace(/0+$/, "").padEnd(least, "0");
  return sign + whole + (fraction && `.${fraction}`);
}

function formatList(this: ArrayLike<number | undefined>, locale?: string, options?: object): string {
  return Array.from(this, (item) => item?.toLocaleString(locale, options) ?? "").join(",");
}

function replace(prototype: object, name: string, value: unknown): void {
  Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
}

replace(String.prototype, "localeCompare", localeCompare);
replace(Number.prototype, "toLocaleString", formatNumber);
replace(BigInt.prototype, "toLocaleString", formatNumber);
replace(Array.prototype, "toLocaleString", formatList);
replace(Object.getPrototypeOf(Uint8Array.prototype), "toLocaleString", formatList);
for (const method of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
  replace(Date.prototype, method, (): never => {
    throw lacking(`Date's ${method}`);
  });
}
for (const method of ["toLowerCase", "toUpperCase"] as const) {
  const name = method.replace("to", "toLocale");
  replace(String.prototype, name, function (this: string, locale?: unknown): string {
    requireEnglish(name, locale);
    return this[method]();
  });
}
