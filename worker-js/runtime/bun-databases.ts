// The module "heimdall" on Bun.

import { connect } from "node:net";
import { databases } from "./databases.ts";

async function* exchange(request: string): AsyncIterable<string> {
  const socket = connect(`${process.env.HEIMDALL_SOCKETS}/query`).setEncoding("utf8");
  await new Promise((resolve, reject) => {
    socket.once("connect", resolve);
    socket.once("error", () => reject(new Error("no database is configured; add one under `databases` in the configuration")));
  });
  socket.write(`${request}\n`);
  let partial = "";
  for await (const chunk of socket) {
    const lines: string[] = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    yield* lines;
  }
}

export const heimdall = databases(exchange);
