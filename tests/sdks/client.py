"""Carries out the plan on stdin through the official Python client, and prints what came back."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(plan):
    if plan["url"]:
        http = httpx2.AsyncClient(headers={"authorization": f"Bearer {plan['token']}"}, timeout=None)
        server = streamable_http_client(plan["url"], http_client=http)
    else:
        server = StdioServerParameters(command=plan["command"], env=dict(os.environ))
    async with Client(server, mode=plan["mode"]) as client:
        tools = await client.list_tools()
        results = [await client.call_tool(name, arguments) for name, arguments in plan["calls"]]
        await client.list_resource_templates()
        return {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in tools.tools],
            "results": [result.model_dump(mode="json", by_alias=True) for result in results],
            "resources": [str(resource.uri) for resource in (await client.list_resources()).resources],
            "resource": (await client.read_resource("workspace://file/summary.json")).contents[0].text,
        }


print(json.dumps(asyncio.run(main(json.load(sys.stdin)))))
