// Carries out the plan on stdin through an official TypeScript client, and prints what came back.
import { json } from "node:stream/consumers";

const plan = await json(process.stdin);
const older = plan.mode === "version 1";
const { Client } = await import(older ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  older ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);
const { StreamableHTTPClientTransport } = await import(
  older ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
);

const client = new Client({ name: "tests", version: "0" }, older ? {} : { versionNegotiation: { mode: plan.mode } });
const requestInit = { headers: { authorization: `Bearer ${plan.token}` } };
const transport = plan.url
  ? new StreamableHTTPClientTransport(new URL(plan.url), { requestInit })
  : new StdioClientTransport({ command: plan.command, env: process.env });
let revision;
const tellTransport = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (negotiated) => {
  revision = negotiated;
  tellTransport?.(negotiated);
};
await client.connect(transport);

const { tools } = await client.listTools();
const results = [];
for (const [name, args] of plan.calls) results.push(await client.callTool({ name, arguments: args }));
await client.listResourceTemplates();
const { resources } = await client.listResources();
const { contents } = await client.readResource({ uri: "workspace://file/summary.json" });
console.log(
  JSON.stringify({
    revision: revision ?? client.getNegotiatedProtocolVersion(),
    tools: tools.map((tool) => tool.name),
    results,
    resources: resources.map((resource) => resource.uri),
    resource: contents[0].text,
  }),
);
await client.close();
