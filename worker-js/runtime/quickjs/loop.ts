// The event loop: microtasks, then due timers, then immediates, until nothing is left that keeps it alive.

import { coded, host, type ResponseEvent } from "./host.ts";
import { CUSTOM } from "./inspect.ts";

type Callback = (...args: unknown[]) => void;

export interface Failures {
  uncaught(thrown: unknown): void;
  unhandled(reason: unknown, promise: Promise<unknown>): void;
}

const LONGEST_DELAY = 2 ** 31 - 1;

const live = new Map<number, Timeout>();
/** One queue for each delay, since timers with the same delay fall due in the order that they were set. */
const queues = new Map<number, Set<Timeout>>();
const immediates = new Set<Timeout>();
const ticks: (() => void)[] = [];
const rejections = new Map<Promise<unknown>, unknown>();
let referenced = 0;
let lastId = 0;
/** Timers that are set in one turn count from the same moment, so that they fire in the order of their delays. */
let turnStart: number | undefined;

/** How many answers the program is waiting for, and who takes them. */
export const network = { awaited: 0, deliver(_event: ResponseEvent): void {} };

class Timeout {
  readonly id = ++lastId;
  due = 0;
  #keepsAlive = true;

  constructor(
    private readonly callback: Callback,
    private readonly args: unknown[],
    /** Nothing for an immediate. */
    readonly delay: number | undefined,
    private readonly repeats: boolean,
  ) {
    if (typeof callback !== "function") throw coded(new TypeError("The callback must be a function"), "ERR_INVALID_ARG_TYPE");
    this.refresh();
  }

  refresh(): this {
    this.close();
    live.set(this.id, this);
    referenced += Number(this.#keepsAlive);
    if (this.delay === undefined) {
      immediates.add(this);
      return this;
    }
    const now = performance.now();
    if (turnStart === undefined || now - turnStart >= 1) turnStart = now;
    this.due = turnStart + this.delay;
    queues.set(this.delay, (queues.get(this.delay) ?? new Set<Timeout>()).add(this));
    return this;
  }

  close(): this {
    if (!live.delete(this.id)) return this;
    referenced -= Number(this.#keepsAlive);
    const queue = this.delay === undefined ? immediates : queues.get(this.delay)!;
    queue.delete(this);
    if (queue.size === 0 && this.delay !== undefined) queues.delete(this.delay);
    return this;
  }

  fire(): void {
    if (this.repeats) this.refresh();
    else this.close();
    this.callback(...this.args);
  }

  #keepAlive(keeps: boolean): this {
    if (live.has(this.id)) referenced += Number(keeps) - Number(this.#keepsAlive);
    this.#keepsAlive = keeps;
    return this;
  }

  ref(): this {
    return this.#keepAlive(true);
  }

  unref(): this {
    return this.#keepAlive(false);
  }

  hasRef(): boolean {
    return this.#keepsAlive;
  }

  [Symbol.toPrimitive](): number {
    return this.id;
  }

  [CUSTOM](): string {
    return `Timeout (#${this.id})`;
  }
}

function setter(repeats: boolean): (callback: Callback, delay?: unknown, ...args: unknown[]) => Timeout {
  return (callback, delay, ...args) => {
    const asked = Math.trunc(Number(delay));
    return new Timeout(callback, args, asked >= 1 && asked <= LONGEST_DELAY ? asked : 1, repeats);
  };
}

function clear(timer?: Timeout | number): void {
  live.get(Number(timer))?.close();
}

export const timers = {
  setTimeout: setter(false),
  setInterval: setter(true),
  setImmediate: (callback: Callback, ...args: unknown[]): Timeout => new Timeout(callback, args, undefined, false),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

export function nextTick(callback: Callback, ...args: unknown[]): void {
  ticks.push(() => callback(...args));
}

export function rejected(promise: Promise<unknown>, reason: unknown, handled: boolean): void {
  if (handled) rejections.delete(promise);
  else rejections.set(promise, reason);
}

/** QuickJS also rejects promises of its own when a module throws, and nothing can handle those. */
export function forgetRejectionsOf(thrown: unknown): void {
  for (const [promise, reason] of rejections) if (reason === thrown) rejections.delete(promise);
}

export function isAlive(): boolean {
  return referenced > 0 || network.awaited > 0;
}

function earliest(): Timeout | undefined {
  let first: Timeout | undefined;
  for (const [head] of queues.values()) {
    if (first === undefined || head.due < first.due || (head.due === first.due && head.id < first.id)) first = head;
  }
  return first;
}

/** Runs `start`, and all that follows from it. */
export function runLoop(start: () => void, failures: Failures): void {
  const attempt = (task: () => void): boolean => {
    try {
      task();
      return true;
    } catch (thrown) {
      failures.uncaught(thrown);
      return false;
    }
  };
  const turn = (task: () => void): void => {
    turnStart = undefined;
    attempt(task);
    for (let settled = false; !settled; ) {
      while (ticks.length > 0) ticks.splice(0).forEach(attempt);
      if (!attempt(host.runJobs) || ticks.length > 0) continue;
      const [unhandled] = rejections;
      settled = unhandled === undefined;
      if (!settled) attempt(() => rejections.delete(unhandled[0]) && failures.unhandled(unhandled[1], unhandled[0]));
    }
  };
  turn(start);
  while (isAlive()) {
    for (const immediate of Array.from(immediates)) if (immediates.has(immediate)) turn(() => immediate.fire());
    const idle = immediates.size === 0 && isAlive() ? (earliest()?.due ?? Infinity) - performance.now() : 0;
    if (network.awaited > 0) {
      const event = host.awaitResponse(idle);
      if (event) turn(() => network.deliver(event));
    } else if (idle > 0) host.sleep(idle);
    const now = performance.now();
    for (let timer = earliest(); timer !== undefined && timer.due <= now && isAlive(); timer = earliest()) {
      turn(timer.fire.bind(timer));
    }
  }
}
