import { setTimeout as sleep } from "node:timers/promises";
import { EventEmitter, once } from "node:events";
const seen: string[] = [];
await new Promise<void>((done) =>
  setTimeout(() => {
    setTimeout(() => seen.push("timer") && done(), 5);
    clearTimeout(setTimeout(() => seen.push("cleared"), 1));
    setImmediate(() => seen.push("immediate"));
    Promise.resolve().then(() => seen.push("promise"));
    queueMicrotask(() => seen.push("microtask"));
    process.nextTick(() => seen.push("tick"));
  }),
);
console.log(seen.join(), await sleep(1, "slept"));
const emitter = new EventEmitter();
setTimeout((word) => emitter.emit("said", word), 1, "hello");
console.log(await once(emitter, "said"));
const late = Promise.reject(new Error("handled in the same turn"));
await late.catch((error) => console.log(error.message));
setTimeout(() => console.log("never: it does not keep the job alive"), 600_000).unref();
process.on("exit", (status) => console.log("exit", status));
let rounds = 0;
const interval = setInterval(() => {
  console.log("round", ++rounds);
  if (rounds === 3) clearInterval(interval);
}, 1);
