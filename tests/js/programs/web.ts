import assert from "node:assert";
const url = new URL("../b c?x=1&y=a+b&x=é#top", "https://user:pw@Bücher.example:8443/a/z/");
console.log(url.href, url.origin, url.host, url.pathname, url.searchParams.getAll("x"), [...url.searchParams]);
url.searchParams.set("x", "a&b");
url.port = "443";
url.hash = "";
console.log(`${url}`, JSON.stringify({ url }), URL.canParse("nope"));
url.search = "?b=2&a=1";
url.searchParams.sort();
console.log(url.search, url.searchParams, new URLSearchParams({ q: "a b*~" }).toString());
try { new URL("nope"); } catch (error: any) { console.log(error.name, error.code); }

const original: any = { when: new Date(0), map: new Map([[1, { a: 1 }]]), set: new Set([1]), bytes: Uint16Array.of(1), list: [1, [2]] };
original.self = original;
const copy = structuredClone(original);
console.log(copy, copy.self === copy, copy.map.get(1) === original.map.get(1), structuredClone(new RangeError("r")) instanceof RangeError);
try { structuredClone({ f() {} }); } catch (error: any) { console.log(error.name); }
assert.deepStrictEqual(copy, original);
assert.throws(() => assert.deepStrictEqual({ a: [1] }, { a: ["1"] }), { code: "ERR_ASSERTION" });

console.log(["b", "A", "a", "B", "a b", "ab", "a-b", "_z", "10", "9", "Ab"].sort((a, b) => a.localeCompare(b)).join("|"));
console.log([0, -0.0001, 1234567.8915, 1e21, 1e-7, 999.9999].map((n) => n.toLocaleString("en-US")).join(" "), (10n ** 6n).toLocaleString("en-US"));
console.log((1.005).toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 }));
