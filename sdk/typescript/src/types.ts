// SPDX-License-Identifier: MIT

/** As `sbxctl` prints it with `--json`. */
export type Json = Record<string, unknown>;
/** A preset's or a loaded policy's name, a file, or the policy itself. */
export type Policy = string | Json;
/** A line for /bin/sh, or a list of words. */
export type Command = string | readonly string[];
export type Data =
  string | Uint8Array | Iterable<string | Uint8Array> | AsyncIterable<string | Uint8Array>;
export type Answer = "no" | "once" | "sandbox" | "always";

export interface Abortable {
  signal?: AbortSignal;
}

/** It gets arguments that the sandbox chose, and returns what JSON can hold. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- The function declares their type.
export type Tool = (args: any, call: { sandbox: string; signal: AbortSignal }) => unknown;
/** No answer leaves the question to `sbxctl ask`. */
export type Ask = (
  question: Question,
  call: { signal: AbortSignal },
) => Answer | undefined | Promise<Answer | undefined>;

export interface Question {
  number: number;
  sandbox: string;
  op: string;
  target: string;
  rule: string;
  comm: string;
  text: string;
}

export interface Denial {
  op: string;
  target: string;
  rule: string;
  comm: string;
  count: number;
  cause: "no_grant" | "deny" | "fixed";
  [key: string]: unknown;
}

/** It has every key of `sbxctl run --json` in camel case, also those that are newer than this. */
export interface CommandResult {
  exitCode: number;
  signal: number | null;
  /** Why the command did not start, or what stopped a module. */
  error: string | null;
  /** With U+FFFD for what is not UTF-8. */
  stdout: string;
  stderr: string;
  stdoutBytes: Buffer;
  stderrBytes: Buffer;
  /** One of the streams is cut. */
  truncated: boolean;
  denials: Denial[];
  timedOut: boolean;
  oomKilled: boolean;
  limitsHit: string[];
  elapsedMs: number;
  cpuMs: number;
  memoryPeak: number;
  isolation: string;
  /** Only for a WebAssembly module, and null if it was not counted. */
  fuelUsed?: number | null;
  compiled?: boolean;
  warnings: string[];
  [key: string]: unknown;
}

export interface CodeResult extends CommandResult {
  /** The last expression's, as text. */
  value: string | null;
  exception: { name: string; message: string; traceback: string } | null;
  images: { type: string; data: Buffer }[];
  sessionStarted: boolean;
  /** Its state is lost. */
  sessionEnded: boolean;
}

export interface Output {
  stream: "stdout" | "stderr";
  data: Buffer;
}

export interface Entry {
  path: string;
  type: "file" | "directory" | "symlink" | "other";
  mode: number;
  size: number;
  mtimeMs: number;
}

export interface Match {
  path: string;
  line: number;
  text: string;
}

/** `truncated` says that there are more, and `skipped` how many could not be read. */
export type Found<T> = T[] & { truncated: boolean; skipped: number };

export interface Change {
  path: string;
  change: string;
  type: string;
  conflict: string | null;
  [key: string]: unknown;
}

export interface HttpResponse {
  status: number;
  url: string;
  /** The names are in lower case, and repeats are joined with commas. */
  headers: Record<string, string>;
  body: Buffer;
  cut: boolean;
}
