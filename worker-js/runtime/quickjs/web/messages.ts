// `Request` and `Response`. A body is read whole: there are no streams.

import { host, text } from "../host.ts";
import { lacking } from "../lacking.ts";
import { AbortSignal } from "./abort.ts";
import { Headers, type HeadersInit } from "./headers.ts";
import { bytesOf, TextDecoder } from "./text.ts";
import { URL, URLSearchParams } from "./url.ts";

/** A body that may not have arrived yet. */
export class Content {
  constructor(readonly read: () => Promise<Uint8Array> | Uint8Array) {}
}

export interface RequestInit {
  method?: unknown;
  headers?: HeadersInit;
  body?: unknown;
  redirect?: string;
  signal?: AbortSignal | null;
}

interface ResponseInit {
  status?: number;
  statusText?: unknown;
  headers?: HeadersInit;
}

export let contentOf: (message: Message) => Content | undefined;

class Message {
  readonly headers: Headers;
  readonly #content: Content | undefined;
  #used = false;

  static {
    contentOf = (message): Content | undefined => {
      if (message.#used) throw new TypeError("The body has already been read");
      return message.#content;
    };
  }

  constructor(body: unknown, headers: HeadersInit | undefined) {
    this.headers = new Headers(headers ?? []);
    if (body === undefined || body === null || body instanceof Content) {
      this.#content = body ?? undefined;
      return;
    }
    if (typeof body === "object" && Symbol.asyncIterator in body) throw lacking("A streamed body");
    const binary = body instanceof ArrayBuffer || ArrayBuffer.isView(body);
    const bytes = binary ? bytesOf(body).slice() : host.toUtf8(text(body));
    const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
    if (!binary && !this.headers.has("content-type")) this.headers.set("content-type", `${type};charset=UTF-8`);
    this.#content = new Content(() => bytes);
  }

  get bodyUsed(): boolean {
    return this.#used;
  }

  get body(): null {
    if (this.#content) throw lacking("Reading a body as a stream");
    return null;
  }

  async bytes(): Promise<Uint8Array> {
    const content = contentOf(this);
    this.#used = content !== undefined;
    return (await content?.read())?.slice() ?? new Uint8Array();
  }

  async arrayBuffer(): Promise<ArrayBufferLike> {
    return (await this.bytes()).buffer;
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(await this.bytes());
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  blob(): never {
    throw lacking("Blob");
  }

  formData(): never {
    throw lacking("FormData");
  }
}

export class Request extends Message {
  readonly url: string;
  readonly method: string;
  readonly redirect: string;
  readonly signal: AbortSignal;

  constructor(input: unknown, init: RequestInit = {}) {
    const base = input instanceof Request ? input : undefined;
    super(init.body ?? (base && contentOf(base)), init.headers ?? base?.headers);
    this.url = base?.url ?? new URL(text(input)).toString();
    this.method = text(init.method ?? base?.method ?? "GET").toUpperCase();
    this.redirect = init.redirect ?? base?.redirect ?? "follow";
    this.signal = init.signal ?? base?.signal ?? new AbortSignal();
    if (!["follow", "manual", "error"].includes(this.redirect)) throw new TypeError("redirect must be follow, manual or error");
    if (["GET", "HEAD"].includes(this.method) && contentOf(this)) throw new TypeError(`A ${this.method} request cannot have a body`);
  }

  clone(): Request {
    return new Request(this);
  }
}

export class Response extends Message {
  readonly status: number;
  readonly statusText: string;
  readonly ok: boolean;
  readonly url: string = "";
  readonly redirected: boolean = false;

  constructor(body?: unknown, init: ResponseInit = {}) {
    super(body, init.headers);
    this.status = init.status ?? 200;
    this.statusText = text(init.statusText ?? "");
    this.ok = this.status >= 200 && this.status < 300;
  }

  static json(value: unknown, init: ResponseInit = {}): Response {
    const headers = new Headers(init.headers ?? []);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(JSON.stringify(value), { ...init, headers });
  }

  clone(): Response {
    return Object.assign(new Response(contentOf(this), this), { url: this.url, redirected: this.redirected });
  }
}
