// SPDX-License-Identifier: MIT
// Prints what a scripted model is sent after it has used the example's tools.
import { Agent, run, setTracingDisabled } from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
import { Sandbox } from "sbx-sandbox";

import { sandboxTools } from "./openai-agents.js";

setTracingDisabled(true);
await using box = await Sandbox.create();
const commands = ["sh hello.sh", "echo >../outside/file"];
const model = new ScriptedModel();

function patch(type: "create_file" | "update_file", diff: string): void {
  const operation = { type, path: "hello.sh", diff };

  model.enqueue([{ type: "apply_patch_call", callId: type, status: "completed", operation }]);
}

patch("create_file", "+echo 1");
patch("update_file", "@@\n-echo 1\n+echo $((6 * 7))");
model.enqueue([{ type: "shell_call", callId: "3", status: "completed", action: { commands } }]);
model.enqueue([assistantMessage("done")]);

await run(new Agent({ name: "coder", model, tools: sandboxTools(box) }), "Work it out.");
model.assertComplete();
console.log(JSON.stringify(model.lastCall?.request.input.at(-1)));
