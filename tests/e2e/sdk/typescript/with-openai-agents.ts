// SPDX-License-Identifier: MIT
// Prints what a scripted model is sent after it has used the example's tools.
import { Agent, run, setTracingDisabled } from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
import { Sandbox } from "sbx-sandbox";

import { sandboxTools } from "./openai-agents.js";

setTracingDisabled(true);
await using box = await Sandbox.create();
const patch = { type: "apply_patch_call", status: "completed" } as const;
const commands = ["sh hello.sh", "echo >../outside/file"];
const model = new ScriptedModel([
  [
    {
      ...patch,
      callId: "1",
      operation: { type: "create_file", path: "hello.sh", diff: "+echo 1" },
    },
  ],
  [
    {
      ...patch,
      callId: "2",
      operation: { type: "update_file", path: "hello.sh", diff: "@@\n-echo 1\n+echo $((6 * 7))" },
    },
  ],
  [{ type: "shell_call", callId: "3", status: "completed", action: { commands } }],
  [assistantMessage("done")],
]);

await run(new Agent({ name: "coder", model, tools: sandboxTools(box) }), "Work it out.");
model.assertComplete();
console.log(JSON.stringify(model.lastCall?.request.input.at(-1)));
