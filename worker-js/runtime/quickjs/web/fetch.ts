import { host, type ResponseEvent } from "../host.ts";
import { onlyOptions } from "../lacking.ts";
import { network } from "../loop.ts";
import { Headers } from "./headers.ts";
import { Content, contentOf, Request, type RequestInit, Response } from "./messages.ts";
import { URL } from "./url.ts";

const MOST_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
/** From `cache` on, they mean nothing outside a browser. */
const OPTIONS = ["method", "headers", "body", "redirect", "signal", "cache", "credentials", "duplex", "keepalive", "mode", "priority"];

const listeners = new Map<number, (event: ResponseEvent) => void>();
let lastId = 0;

network.deliver = (event): void => listeners.get(event.id)?.(event);

/** Keeps the program alive until `promise` settles. A body that nobody reads does not. */
function awaited<T>(promise: Promise<T>): Promise<T> {
  network.awaited++;
  return promise.finally(() => network.awaited--);
}

function exchange({ signal }: Request, line: [string, string], headers: Headers, bytes: Uint8Array): Promise<Response> {
  signal.throwIfAborted();
  const [id, head, body] = [++lastId, Promise.withResolvers<Response>(), Promise.withResolvers<Uint8Array>()];
  host.sendRequest(id, line, Array.from(headers), bytes);
  body.promise.catch(() => {});
  const end = (): void => {
    listeners.delete(id);
    signal.removeEventListener("abort", abort);
  };
  const fail = (reason: unknown): void => {
    end();
    head.reject(reason);
    body.reject(reason);
  };
  const abort = (): void => {
    host.cancelRequest(id);
    fail(signal.reason);
  };
  signal.addEventListener("abort", abort);
  listeners.set(id, (event) => {
    if ("error" in event) return fail(new TypeError(`fetch failed: ${event.error}`));
    if ("status" in event) return head.resolve(new Response(new Content(() => awaited(body.promise)), event));
    end();
    body.resolve(event.body);
  });
  return awaited(head.promise);
}

export async function fetch(input: unknown, init: RequestInit = {}): Promise<Response> {
  onlyOptions("fetch", init, OPTIONS);
  const request = new Request(input, init);
  const headers = new Headers(request.headers);
  for (const [name, value] of [["accept", "*/*"], ["user-agent", "heimdall"]]) if (!headers.has(name)) headers.set(name, value);
  let [url, method, body] = [new URL(request.url), request.method, await contentOf(request)?.read()];
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    if (!["http:", "https:"].includes(url.protocol)) throw new TypeError(`fetch takes http: and https: URLs, not ${url.protocol}`);
    if (url.username || url.password) throw new TypeError("fetch takes credentials in a header, not in the URL");
    url.hash = "";
    headers.delete("transfer-encoding");
    headers.delete("content-length");
    if (body || ["POST", "PUT"].includes(method)) headers.set("content-length", body?.length ?? 0);
    const response = await exchange(request, [method, url.href], headers, body ?? new Uint8Array());
    const location = REDIRECTS.has(response.status) ? response.headers.get("location") : null;
    if (location === null || request.redirect === "manual") return Object.assign(response, { url: url.href, redirected: redirects > 0 });
    if (request.redirect === "error") throw new TypeError(`fetch failed: ${url.href} redirects`);
    const next = new URL(location, url.href);
    if (next.origin !== url.origin) for (const name of ["authorization", "cookie"]) headers.delete(name);
    if (response.status === 303 ? method !== "HEAD" : response.status < 303 && method === "POST") {
      [method, body] = ["GET", undefined];
      for (const name of ["content-type", "content-encoding", "content-language"]) headers.delete(name);
    }
    url = next;
  }
  throw new TypeError(`fetch failed: more than ${MOST_REDIRECTS} redirects`);
}
