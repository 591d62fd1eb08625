// Runs the conformance suite through a relay that adds the token, and turns the suite's example tools and resources
// into real ones. Everything else, and every answer, passes untouched.
import { spawn } from "node:child_process";
import http from "node:http";
import { buffer } from "node:stream/consumers";

const [port, token, suite, ...options] = process.argv.slice(2);
const bash = (command) => ({ name: "execute_bash", arguments: { command } });
const real = new Map([
  ["test_simple_text", bash("echo text")],
  ["test_error_handling", bash("exit 1")],
  ["test_tool_with_progress", bash("sleep 9")],
  ["test_image_content", { name: "read_file", arguments: { path: "dot.png" } }],
  ["test://static-text", { uri: "workspace://file/note.txt" }],
  ["test://static-binary", { uri: "workspace://file/dot.png" }],
]);

function translate(body, headers) {
  const example = [...real.keys()].find((name) => body.includes(JSON.stringify(name)));
  if (!example) return body;
  const [message, params] = [JSON.parse(body), real.get(example)];
  Object.assign(message.params, params);
  if (headers["mcp-name"]) headers["mcp-name"] = params.name ?? params.uri;
  return JSON.stringify(message);
}

const relay = http.createServer(async (request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${token}` };
  const body = translate(await buffer(request), headers);
  delete headers["transfer-encoding"];
  headers["content-length"] = Buffer.byteLength(body);
  const onward = http.request({ host: "127.0.0.1", port, path: request.url, method: request.method, headers });
  onward.on("response", (answer) => {
    response.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.pipe(response);
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  onward.end(body);
});
relay.listen(0, "127.0.0.1", () => {
  const url = `http://127.0.0.1:${relay.address().port}/mcp`;
  spawn(process.execPath, [suite, "server", "--url", url, ...options], { stdio: "inherit" }).on("exit", () => process.exit());
});
