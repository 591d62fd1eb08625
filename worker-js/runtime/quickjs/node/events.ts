import { partial } from "../lacking.ts";

type Name = string | symbol;
type Listener = (...args: never[]) => unknown;

export class EventEmitter {
  readonly #listeners = new Map<Name, { listener: Listener; once: boolean }[]>();

  #add(name: Name, listener: Listener, once: boolean, first = false): this {
    if (typeof listener !== "function") throw new TypeError("The listener must be a function");
    const others = this.#listeners.get(name) ?? [];
    this.#listeners.set(name, others.toSpliced(first ? 0 : others.length, 0, { listener, once }));
    return this;
  }

  on(name: Name, listener: Listener): this {
    return this.#add(name, listener, false);
  }

  once(name: Name, listener: Listener): this {
    return this.#add(name, listener, true);
  }

  prependListener(name: Name, listener: Listener): this {
    return this.#add(name, listener, false, true);
  }

  off(name: Name, listener: Listener): this {
    const index = this.listeners(name).lastIndexOf(listener);
    if (index >= 0) this.#listeners.set(name, this.#listeners.get(name)!.toSpliced(index, 1));
    return this;
  }

  removeAllListeners(name?: Name): this {
    if (name === undefined) this.#listeners.clear();
    else this.#listeners.delete(name);
    return this;
  }

  emit(name: Name, ...args: unknown[]): boolean {
    const entries = this.#listeners.get(name) ?? [];
    if (name === "error" && entries.length === 0) throw args[0];
    for (const { listener, once } of entries) {
      if (once) this.off(name, listener);
      Reflect.apply(listener, this, args);
    }
    return entries.length > 0;
  }

  listeners(name: Name): Listener[] {
    return this.#listeners.get(name)?.map(({ listener }) => listener) ?? [];
  }

  listenerCount(name: Name): number {
    return this.listeners(name).length;
  }

  eventNames(): Name[] {
    return [...this.#listeners.keys()].filter((name) => this.listenerCount(name) > 0);
  }

  /** There is no warning about many listeners to turn off. */
  setMaxListeners(): this {
    return this;
  }
}

function once(emitter: EventEmitter, name: Name): Promise<unknown[]> {
  return new Promise((resolve, reject) => {
    if (name !== "error") emitter.once("error", reject);
    emitter.once(name, (...args: unknown[]) => emitter.off("error", reject) && resolve(args));
  });
}

Object.assign(EventEmitter.prototype, { addListener: EventEmitter.prototype.on, removeListener: EventEmitter.prototype.off });
export const events = partial("events", Object.assign(EventEmitter, { EventEmitter, once }));
