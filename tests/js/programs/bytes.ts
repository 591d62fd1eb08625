import { createHash, createHmac, randomBytes, randomInt } from "node:crypto";
const text = Buffer.from("héllo wörld 🎉");
for (const encoding of ["hex", "base64", "base64url", "latin1", "utf16le", "utf-8"] as const) {
  console.log(JSON.stringify(text.toString(encoding)), Buffer.from(text.toString(encoding), encoding).equals(text));
}
console.log(Buffer.from("aGk\n_x", "base64"), Buffer.from("4142zz", "hex"), Buffer.from([255, 65]).toString(), Buffer.from("\ud800"));
console.log(Buffer.concat([text.slice(0, 3), Buffer.alloc(3, "ab")]), text.indexOf("wö"), Buffer.byteLength("é"), Buffer.alloc(60));
const numbers = Buffer.alloc(16);
console.log(numbers.writeUInt16BE(258), numbers.writeInt32LE(-2, 2), numbers.writeDoubleBE(1.5, 8), numbers, numbers.readBigUInt64LE(0));
console.log(JSON.stringify(Buffer.from("a")), Buffer.alloc(2).write("aé"), btoa("hi"), atob("aGk="));
const decoder = new TextDecoder();
const encoded = new TextEncoder().encode("\ufeff€");
console.log(encoded, decoder.decode(encoded.subarray(0, 4), { stream: true }) + decoder.decode(encoded.subarray(4)));
console.log(new TextDecoder("latin1").decode(Uint8Array.of(0x80, 0xe9)), new TextDecoder("utf-16le").decode(Uint8Array.of(65, 0)));
for (const attempt of [
  () => new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.of(255)),
  () => numbers.writeUInt8(256),
  () => numbers.readInt32BE(14),
  () => atob("*"),
]) {
  try { attempt(); } catch (error: any) { console.log(error.name); }
}
for (const hash of ["md5", "sha1", "sha256", "SHA-512"]) {
  console.log(createHash(hash).update("a").update(text).digest("hex"), createHmac(hash, "k".repeat(99)).update("a").digest("base64"));
}
console.log(Buffer.from(await crypto.subtle.digest("SHA-256", encoded)).toString("hex"));
console.log(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()), randomBytes(5).length, randomInt(7, 8));
