// SPDX-License-Identifier: MIT
// The shell and apply_patch tools of @openai/agents, in a sandbox:
//
//   const agent = new Agent({ name: "coder", tools: sandboxTools(box) });
import { applyDiff, applyPatchTool, shellTool } from "@openai/agents";
import type { Editor, Shell, ShellOutputResult, Tool } from "@openai/agents";
import type { Sandbox } from "sbx-sandbox";

const TIMEOUT_MS = 600_000;

function shellIn(box: Sandbox): Shell {
  return {
    async run({ commands, timeoutMs = TIMEOUT_MS, maxOutputLength }) {
      const output: ShellOutputResult[] = [];

      for (const command of commands) {
        const { stdout, stderr, denials, timedOut, exitCode } = await box.commands.run(command, {
          timeoutMs,
        });
        // A model that is told the rule does not try again.
        const reasons = denials.map((d) => `sbx denied ${d.op} of ${d.target} (${d.rule})\n`);
        const outcome = timedOut
          ? ({ type: "timeout" } as const)
          : ({ type: "exit", exitCode } as const);

        output.push({ stdout, stderr: stderr + reasons.join(""), outcome });
      }
      return { output, maxOutputLength };
    },
  };
}

function editorIn({ files }: Sandbox): Editor {
  return {
    createFile: ({ path, diff }) => files.write(path, applyDiff("", diff, "create")),
    async updateFile({ path, diff }) {
      await files.write(path, applyDiff(await files.read(path), diff));
    },
    deleteFile: ({ path }) => files.remove(path),
  };
}

export function sandboxTools(box: Sandbox): Tool[] {
  return [shellTool({ shell: shellIn(box) }), applyPatchTool({ editor: editorIn(box) })];
}
