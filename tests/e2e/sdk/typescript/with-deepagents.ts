// SPDX-License-Identifier: MIT
// Prints what a scripted model is sent after it has used the example's back end.
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { createDeepAgent } from "deepagents";
import { Sandbox } from "sbx-sandbox";

import { SbxBackend } from "./deepagents.js";

await using box = await Sandbox.create();
const file_path = `${box.folder}/hello.sh`;
const model = fakeModel()
  .respondWithTools([{ name: "write_file", args: { file_path, content: "echo 1" } }])
  .respondWithTools([
    { name: "edit_file", args: { file_path, old_string: "1", new_string: "$((6 * 7))" } },
  ])
  .respondWithTools([{ name: "execute", args: { command: "sh hello.sh; echo >../outside/file" } }])
  .respond(new AIMessage("done"));
const agent = createDeepAgent({ model, backend: new SbxBackend(box) });

await agent.invoke({ messages: [{ role: "user", content: "Work it out." }] });
console.log(JSON.stringify(model.calls.at(-1)?.messages.at(-1)?.content));
