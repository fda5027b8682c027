// SPDX-License-Identifier: MIT
// Drives a server through the official SDK: node client.mjs legacy|VERSION COMMAND [ARG...]
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [version, command, ...args] = process.argv.slice(2);
const versionNegotiation = { mode: version === "legacy" ? version : { pin: version } };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation });

async function call(name, parameters, options) {
  const result = await client.callTool({ name, arguments: parameters }, options);
  assert.equal(result.isError, false, result.content[0].text);
  return result;
}

async function main() {
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const { tools } = await client.listTools();
  assert.deepEqual(tools.find((tool) => tool.name === "run_code").inputSchema.required, [
    "language",
    "code",
  ]);

  await call("file_write", { path: "sub/file", content: "héllo\n" });
  const read = await call("run_code", { language: "sh", code: "cat sub/file" });
  assert.equal(read.structuredContent.stdout, "héllo\n");

  const outside = { path: "../x", content: "" };
  const refused = await client.callTool({ name: "file_write", arguments: outside });
  assert.equal(refused.isError, true);
  assert.match(refused.content[0].text, /^policy_denied: /);

  // The second call ends only while the first one runs, and the third only once that is killed.
  await call("run_command", { command: "mkfifo /tmp/held" });
  const aborter = new AbortController();
  const { signal } = aborter;
  const long = call("run_command", { command: "exec sleep 1000 >/tmp/held" }, { signal });
  await call("job_start", { command: "exec </tmp/held; : >/tmp/open; cat" });
  await call("run_command", { command: "until [ -e /tmp/open ]; do :; done" });
  aborter.abort();
  await assert.rejects(long);
  assert.equal((await call("job_wait", { job: 1 })).structuredContent.exit_code, 0);

  await call("run_command", { command: "printf '\\211PNG\\r\\n\\32\\n\\0' >a.png" });
  const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgoA" };
  assert.deepEqual((await call("file_read", { path: "a.png" })).content[1], image);

  // This call ends only once the client has had progress.
  let release;
  const onprogress = () => (release = release || call("run_command", { command: ": >/tmp/held" }));
  await call("run_command", { command: "cat /tmp/held" }, { onprogress });
  await release;

  console.log(client.getServerVersion().name, client.getNegotiatedProtocolVersion());
  await client.close();
}

main();
