// SPDX-License-Identifier: MIT
// A back end for deepagents, whose file tools and `execute` then work in a sandbox:
//
//   const agent = createDeepAgent({ model, backend: new SbxBackend(box) });
import { BaseSandbox, type FileOperationError } from "deepagents";
import { InputOutputError, PolicyDeniedError, type Sandbox } from "sbx-sandbox";

const TIMEOUT_MS = 600_000;

function codeOf(error: unknown): FileOperationError {
  if (!(error instanceof PolicyDeniedError || error instanceof InputOutputError)) {
    throw error;
  }
  if (error instanceof PolicyDeniedError || error.message.includes("Permission denied")) {
    return "permission_denied";
  }
  return error.message.includes("No such file") ? "file_not_found" : "invalid_path";
}

export class SbxBackend extends BaseSandbox {
  readonly id: string;

  constructor(private readonly box: Sandbox) {
    super();
    this.id = box.id;
  }

  async execute(command: string) {
    const result = await this.box.commands.run(command, { timeoutMs: TIMEOUT_MS });
    const { stdout, stderr, denials, exitCode, truncated } = result;
    // A model that is told the rule does not try again. The file tools parse a success's output.
    const reasons = denials.map((d) => `sbx denied ${d.op} of ${d.target} (${d.rule})\n`);

    return { output: stdout + stderr + (exitCode ? reasons.join("") : ""), exitCode, truncated };
  }

  uploadFiles(files: [string, Uint8Array][]) {
    const upload = async ([path, content]: [string, Uint8Array]) => ({
      path,
      error: await this.box.files.write(path, content).then(() => null, codeOf),
    });

    return Promise.all(files.map(upload));
  }

  downloadFiles(paths: string[]) {
    const download = (path: string) =>
      this.box.files.readBytes(path).then(
        (content) => ({ path, content, error: null }),
        (error) => ({ path, content: null, error: codeOf(error) }),
      );

    return Promise.all(paths.map(download));
  }
}
