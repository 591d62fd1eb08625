import { inspect } from "../inspect.ts";
import { partial } from "../lacking.ts";

type Message = string | Error | undefined;
type Test = (actual: unknown, expected: unknown) => boolean;

class AssertionError extends Error {
  override name = "AssertionError";
  readonly code = "ERR_ASSERTION";
}

/** What tells two objects of one kind apart, beyond their enumerable properties. */
function essence(value: object): unknown {
  if (value instanceof Error) return [value.name, value.message];
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof RegExp || "href" in value) return String(value);
  if ([Date, Number, String, Boolean].some((kind) => value instanceof kind)) return value.valueOf();
  return Array.isArray(value) ? value.length : undefined;
}

export function isDeepStrictEqual(left: unknown, right: unknown, comparing: [object, object][] = []): boolean {
  if (Object.is(left, right)) return true;
  if (typeof left !== "object" || typeof right !== "object" || left === null || right === null) return false;
  if (Object.getPrototypeOf(left) !== Object.getPrototypeOf(right)) return false;
  if (comparing.some(([first, second]) => first === left && second === right)) return true;
  const same: Test = (first, second) => isDeepStrictEqual(first, second, [...comparing, [left, right]]);
  if (left instanceof Map || left instanceof Set) {
    const unmatched = [...(right as Set<unknown>)];
    for (const item of left) {
      const index = unmatched.findIndex((other) => same(item, other));
      if (index < 0) return false;
      unmatched.splice(index, 1);
    }
    if (unmatched.length > 0) return false;
  }
  const keysOf = (value: object): PropertyKey[] =>
    Reflect.ownKeys(value).filter((key) => Object.prototype.propertyIsEnumerable.call(value, key));
  const keys = keysOf(left);
  return (
    same(essence(left), essence(right)) &&
    keys.length === keysOf(right).length &&
    keys.every((key) => Object.hasOwn(right, key) && same(Reflect.get(left, key), Reflect.get(right, key)))
  );
}

function fail(message: Message = "Failed"): never {
  throw message instanceof Error ? message : new AssertionError(message);
}

function ok(value: unknown, message?: Message): void {
  if (!value) fail(message ?? `Expected ${inspect(value)} to be truthy`);
}

function comparison(relation: string, test: Test): (actual: unknown, expected: unknown, message?: Message) => void {
  return (actual, expected, message) => {
    if (!test(actual, expected)) fail(message ?? `Expected ${inspect(actual)} ${relation} ${inspect(expected)}`);
  };
}

function matches(thrown: unknown, expected: unknown): boolean {
  if (expected instanceof RegExp) return expected.test(String(thrown));
  if (typeof expected === "function") {
    const isClass = expected === Error || expected.prototype instanceof Error;
    return isClass ? thrown instanceof expected : expected(thrown) === true;
  }
  if (typeof expected !== "object" || expected === null) return true;
  const keys = [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])];
  return keys.every((key) => {
    const [actual, wanted]: unknown[] = [Object(thrown)[key], Reflect.get(expected, key)];
    return wanted instanceof RegExp && typeof actual === "string" ? wanted.test(actual) : isDeepStrictEqual(actual, wanted);
  });
}

const expectError = comparison("to match", matches);

function throws(action: () => unknown, expected?: unknown, message?: Message): void {
  try {
    action();
  } catch (thrown) {
    return expectError(thrown, expected, message);
  }
  fail(message ?? "Missing expected exception.");
}

async function rejects(action: Promise<unknown> | (() => Promise<unknown>), expected?: unknown, message?: Message): Promise<void> {
  await (typeof action === "function" ? action() : action).then(
    () => fail(message ?? "Missing expected rejection."),
    (thrown) => expectError(thrown, expected, message),
  );
}

const shared = {
  AssertionError,
  deepStrictEqual: comparison("to deeply equal", (actual, expected) => isDeepStrictEqual(actual, expected)),
  fail,
  match: comparison("to match", (actual, expected) => typeof actual === "string" && (expected as RegExp).test(actual)),
  notDeepStrictEqual: comparison("not to deeply equal", (actual, expected) => !isDeepStrictEqual(actual, expected)),
  notStrictEqual: comparison("not to equal", (actual, expected) => !Object.is(actual, expected)),
  ok,
  rejects,
  strictEqual: comparison("to equal", Object.is),
  throws,
};

function variant<T extends object>(own: T): typeof ok & T {
  return partial("assert", Object.assign(ok.bind(undefined), shared, own));
}

const looselyEqual: Test = (actual, expected) => actual == expected || Object.is(actual, expected);

export const assert = variant({
  equal: comparison("to equal", looselyEqual),
  notEqual: comparison("not to equal", (actual, expected) => !looselyEqual(actual, expected)),
  strict: variant({
    deepEqual: shared.deepStrictEqual,
    equal: shared.strictEqual,
    notDeepEqual: shared.notDeepStrictEqual,
    notEqual: shared.notStrictEqual,
  }),
});
