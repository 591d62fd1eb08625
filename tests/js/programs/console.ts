class Point { x = 1; y = { a: { b: { c: 1 } } }; get z() { return 1; } move() {} }
class Pixel extends Point {}
const loop: any = {};
loop.self = loop;
console.log([1, 2, 3], ["a"], [], {}, { a: 1, "b-c": "x", [Symbol("s")]: 2, 3: 1 });
console.log([{ a: 1 }, { b: 2 }], [[1, 2], [3]]);
console.log([1, { a: 1 }, 2], [[[[[1]]]]], { a: { b: { c: [1], d: new Map([[1, 2]]), e: {}, f: [] } } });
console.log(new Point(), new Pixel(), loop);
console.log(Point, Pixel, function named() {}, () => 1, async function later() {});
console.log(new Map<any, any>([["a", 1], [{ x: 1 }, [1]]]), new Set([1, "a"]), new Map(), new Set());
console.log(-0, 1n, NaN, 1e21, Symbol("x"), new Date(0), /a/g, null, undefined, Object.create(null));
console.log(Array.from({ length: 10 }, (_, i) => i));
console.log(Array.from({ length: 120 }, (_, i) => i * 7));
console.log({ names: Array.from({ length: 30 }, (_, i) => `item${i}`) });
console.log(Array.from({ length: 8 }, (_, i) => `a long item of text ${i}`));
console.log(new Uint8Array([1, 2]), Buffer.from("hi"), new ArrayBuffer(2), Promise.resolve(1), new WeakMap());
console.log({ text: 'a\n"b', list: [{ id: 1, tags: ["x", "y"] }], when: new Date(0), nothing: undefined });
console.log("%s has %d items at %f, %j %o.", "cart", 4.5, 4.5, { a: 1 }, [1], "extra");
console.log("100%", "é 日本 🎉");
console.table([{ a: 1, b: "x" }, { a: 22, c: [1] }]);
console.table({ first: 1, second: "two" });
console.group("group");
console.log({ a: 1 });
console.groupEnd();
console.count();
console.dir({ a: { b: { c: { d: 1 } } } }, { depth: null });
console.error("to stderr", [1]);
console.warn("warned");
process.stdout.write("no newline");
