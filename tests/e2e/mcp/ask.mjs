// SPDX-License-Identifier: MIT
// Runs shell lines through the official SDK, and answers each one's questions with a given reply.
// node ask.mjs legacy|VERSION '[[LINE, REPLY], ...]' COMMAND [ARG...]
// Prints a line of JSON for each: the questions that it was asked, and its exit status.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [version, steps, command, ...args] = process.argv.slice(2);
const versionNegotiation = { mode: version === "legacy" ? version : { pin: version } };
const capabilities = { elicitation: { form: {} } };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation, capabilities });

async function main() {
  let asked, reply;
  client.setRequestHandler("elicitation/create", ({ params }) => {
    asked.push({ text: params.message, choices: params.requestedSchema.properties.answer.enum });
    return reply;
  });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  for (const [line, given] of JSON.parse(steps)) {
    [asked, reply] = [[], given];
    const result = await client.callTool({ name: "run_command", arguments: { command: line } });
    console.log(JSON.stringify({ asked, status: result.structuredContent.exit_code }));
  }
  await client.close();
}

main();
