// The least that serves MCP around a peer that is a Node.js library.
import { exec } from "node:child_process";
import { createInterface } from "node:readline";

/** @typedef {(tool: string, code: string) => Promise<{ text: string, succeeded: boolean }>} Runner */
/** @type {{ name: string, workspace: string, programs: Record<string, string[]> }} */
const plan = JSON.parse(process.argv[2]);

/** Each peer is installed only when it is asked for, so its types are not known. @param {string} name */
const load = (name) => import(name);

/** @returns {Promise<Runner>} */
async function justBash() {
  const { Bash, ReadWriteFs } = await load("just-bash");
  const shell = new Bash({ cwd: "/", fs: new ReadWriteFs({ root: plan.workspace }) });
  return async (_tool, code) => {
    const { stdout, stderr, exitCode } = await shell.exec(code);
    return { text: stdout + stderr, succeeded: exitCode === 0 };
  };
}

/** @returns {Promise<Runner>} */
async function pyodide() {
  /** @type {string[]} */
  const lines = [];
  const python = await (await load("pyodide")).loadPyodide({ stdout: lines.push.bind(lines) });
  python.mountNodeFS("/workspace", plan.workspace);
  python.FS.chdir("/workspace");
  return async (_tool, code) => {
    lines.length = 0;
    await python.runPythonAsync(code);
    return { text: lines.join("\n"), succeeded: true };
  };
}

/** @returns {Promise<Runner>} */
async function sandboxRuntime() {
  const { SandboxManager: manager } = await load("@anthropic-ai/sandbox-runtime");
  await manager.initialize({
    filesystem: { allowWrite: [plan.workspace], denyWrite: [], denyRead: [] },
    network: { allowedDomains: [process.env.BENCH_ALLOWED_HOST].filter(Boolean), deniedDomains: [] },
  });
  return async (tool, code) => {
    const quoted = [...plan.programs[tool], code].map((word) => `'${word.replaceAll("'", String.raw`'\''`)}'`);
    // It runs its argument in bash already.
    const command = await manager.wrapWithSandbox(tool === "execute_bash" ? code : `exec ${quoted.join(" ")}`);
    return new Promise((resolve) => {
      exec(command, (error, stdout, stderr) => {
        manager.cleanupAfterCommand();
        resolve({ text: stdout + stderr, succeeded: !error });
      }).stdin?.end();
    });
  };
}

process.chdir(plan.workspace);
/** @type {Record<string, () => Promise<Runner>>} */
const peers = { "just-bash": justBash, pyodide, srt: sandboxRuntime };
const run = await peers[plan.name]();

for await (const line of createInterface(process.stdin)) {
  const request = JSON.parse(line);
  let result = {};
  if (request.method === "tools/call") {
    const { command, code } = request.params.arguments;
    const job = await run(request.params.name, command ?? code).catch((error) => ({ text: `${error}`, succeeded: false }));
    result = { content: [{ type: "text", text: job.text }], isError: !job.succeeded };
  }
  if ("id" in request) console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, result }));
}
process.exit();
