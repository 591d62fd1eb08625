// Runs on both engines. WHOLE is a granted host, OTHER is another, and REFUSED is not granted.
import assert from "node:assert";
import { createHash } from "node:crypto";

const { WHOLE, OTHER, REFUSED } = process.env;
const nameOf = (failing) => failing.then(() => "no error", (error) => error.name);

for (const base of [`http://${WHOLE}`, `https://${WHOLE}`, `https://${OTHER}`]) {
  const plain = await fetch(new URL(`${base}/a#b`));
  assert.deepStrictEqual([plain.ok, plain.status, plain.statusText, plain.headers.get("Content-Length")], [true, 200, "OK", "5"]);
  assert.strictEqual(await plain.clone().text(), "hello");
  assert.deepStrictEqual([plain.bodyUsed, (await plain.arrayBuffer()).byteLength, plain.bodyUsed], [false, 5, true]);
  assert.strictEqual(await nameOf(plain.text()), "TypeError");
  assert.strictEqual(await (await fetch(base, { method: "HEAD" })).text(), "");

  for (const body of ["héllo", new Uint8Array(300_000).fill(255), ""]) {
    const digest = await fetch(new Request(`${base}/digest`, { method: "POST", body }));
    assert.strictEqual(await digest.text(), createHash("sha256").update(body).digest("hex"));
  }
  assert.strictEqual(await (await fetch(`${base}/echo-gzip`, { headers: [["authorization", "x"]] })).text(), "x");
  assert.strictEqual(await (await fetch(`${base}/echo-json`, { headers: new Headers({ authorization: "y" }) })).json(), "y");
}

const base = `https://${WHOLE}`;
const followed = await fetch(`${base}/redirect?/digest`, { method: "POST", body: "dropped" });
assert.deepStrictEqual([followed.redirected, followed.url, (await followed.text()).slice(0, 8)], [true, `${base}/digest`, "e3b0c442"]);
assert.strictEqual((await fetch(`${base}/redirect?/a`, { redirect: "manual" })).status, 302);
assert.strictEqual(await (await fetch(`${base}/redirect?https://${OTHER}/echo`, { headers: { authorization: "z" } })).text(), "none");
assert.strictEqual((await fetch(`${base}/redirect?http://${REFUSED}/`)).status, 403);

const many = await Promise.all(Array.from({ length: 300 }, () => fetch(`http://${WHOLE}/`)));
assert.strictEqual((await Promise.all(many.map((response) => response.text()))).join(""), "hello".repeat(300));

const controller = new AbortController();
const endless = await fetch(`${base}/endless`, { signal: controller.signal });
setTimeout(() => controller.abort(), 10);
assert.strictEqual(await nameOf(endless.text()), "AbortError");
assert.strictEqual(await nameOf(fetch(`${base}/endless`, { signal: AbortSignal.timeout(10) }).then((it) => it.text())), "TimeoutError");
assert.throws(() => new Headers({ a: "b\r\nc: d" }));
console.log("done");
