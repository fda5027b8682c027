// SPDX-License-Identifier: MIT
import { StringDecoder } from "node:string_decoder";

import type { Event } from "./call.js";
import { inCamelCase } from "./connection.js";
import type { CommandResult, Json } from "./types.js";

const STREAMED_KEPT = 1 << 20;

type OnText = (text: string) => unknown;

class Stream {
  readonly kept: Buffer[] = [];
  dropped = 0;
  #decoder?: StringDecoder;

  constructor(
    public room: number,
    readonly onText?: OnText,
  ) {}

  /** Without DATA, the stream has ended. */
  take(data?: Buffer): unknown {
    const piece = data?.subarray(0, this.room);

    if (piece?.length) {
      this.kept.push(piece);
      this.room -= piece.length;
    }
    this.dropped += (data?.length ?? 0) - (piece?.length ?? 0);
    if (!this.onText) {
      return undefined;
    }
    this.#decoder ??= new StringDecoder();
    const text = data ? this.#decoder.write(data) : this.#decoder.end();

    return text && this.onText(text);
  }
}

/** Gathers a result's output. The server limits only what it does not stream. */
export class Collector {
  readonly streams: boolean;
  readonly #stdout: Stream;
  readonly #stderr: Stream;

  constructor({ onStdout, onStderr }: { onStdout?: OnText; onStderr?: OnText }, streams = false) {
    this.streams = streams || Boolean(onStdout ?? onStderr);
    const room = this.streams ? STREAMED_KEPT : Number.MAX_SAFE_INTEGER;

    this.#stdout = new Stream(room, onStdout);
    this.#stderr = new Stream(room, onStderr);
  }

  readonly sink = ({ kind, data }: Event): unknown =>
    (kind === "stdout" && this.#stdout.take(data)) ||
    (kind === "stderr" && this.#stderr.take(data));

  async result(raw: Json): Promise<CommandResult> {
    const result = inCamelCase<CommandResult>(raw);

    await this.#stdout.take();
    await this.#stderr.take();
    result.stdoutBytes = Buffer.concat(this.#stdout.kept);
    result.stderrBytes = Buffer.concat(this.#stderr.kept);
    result.stdout = result.stdoutBytes.toString();
    result.stderr = result.stderrBytes.toString();
    result.stdoutDropped = Number(raw.stdout_dropped) + this.#stdout.dropped;
    result.stderrDropped = Number(raw.stderr_dropped) + this.#stderr.dropped;
    result.truncated = Boolean(result.stdoutDropped || result.stderrDropped);
    result.warnings ??= [];
    return result;
  }
}
