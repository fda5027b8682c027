// SPDX-License-Identifier: MIT
// One request, with its input and its events.
import * as errors from "./errors.js";
import type { Message, Transport } from "./transport.js";
import type { Data } from "./types.js";

export const WINDOW = 4 << 20;
export const PIECE = 512 << 10;
const CANCEL_PATIENCE_MS = 2000;
const CODES: Record<number, string> = { [-32601]: "unimplemented", [-32602]: "invalid" };

export interface Event {
  kind: string;
  size: number;
  data: Buffer;
  record?: unknown;
}
export type Sink = (event: Event) => unknown;

export function errorFrom({
  code: number,
  message,
  data,
}: NonNullable<Message["error"]>): errors.SbxError {
  const code = data?.code ?? CODES[number] ?? "protocol";
  const Kind = Object.values(errors).find((Each) => new Each("").code === code) ?? errors.SbxError;

  return Object.assign(new Kind(message, data?.hint), { code });
}

async function* pieces(data: Data): AsyncGenerator<Buffer> {
  for await (const chunk of typeof data === "string" || data instanceof Uint8Array
    ? [data]
    : data) {
    if (typeof chunk !== "string" && !(chunk instanceof Uint8Array)) {
      throw new TypeError("data is made of strings or of Uint8Arrays");
    }
    const bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk;

    // Copied, since the caller may change them before they are sent.
    for (let at = 0; at < bytes.length; at += PIECE) {
      yield Buffer.from(bytes.subarray(at, at + PIECE));
    }
  }
}

export class Call {
  /** Set at its end. */
  outcome?: { result?: unknown; error?: Error };
  /** Nobody will look at its result. */
  isAbandoned = false;
  readonly #events: Event[] = [];
  #wakers: (() => void)[] = [];
  #eventsTaken = 0;
  #fault?: { reason: unknown };
  #unwatch?: () => void;

  constructor(
    readonly transport: Transport,
    readonly id: number,
    readonly method: string,
    public room: number,
  ) {}

  wake(): void {
    this.#wakers.splice(0).forEach((waker) => waker());
  }

  add(event: Event): void {
    this.#events.push(event);
    this.wake();
  }

  end(outcome: Call["outcome"]): void {
    this.outcome = outcome;
    this.#unwatch?.();
    this.wake();
  }

  /** Aborting SIGNAL cancels the call. */
  watch(signal?: AbortSignal): void {
    const abort = () => this.fail(signal?.reason);

    signal?.addEventListener("abort", abort);
    this.#unwatch = () => signal?.removeEventListener("abort", abort);
  }

  /** Cancels the call, which then gives REASON. It waits a little, so that the command is dead. */
  fail(reason: unknown): void {
    this.#fault ??= { reason };
    this.isAbandoned = true;
    if (!this.outcome) {
      this.#notify("cancel");
      setTimeout(() => this.outcome ?? this.end({}), CANCEL_PATIENCE_MS).unref();
    }
  }

  async cancel(reason: unknown): Promise<void> {
    if (!this.outcome) {
      this.fail(reason);
      await this.#until(() => this.outcome);
    }
  }

  /** Waits for room. A call that has ended takes nothing. */
  async write(data: Data): Promise<void> {
    for await (const piece of pieces(data)) {
      while (!this.outcome && this.room < piece.length) {
        await this.#change();
      }
      if (this.outcome) {
        return;
      }
      this.room -= piece.length;
      this.#notify("input", { more: true }, piece);
    }
  }

  endInput(): void {
    this.#notify("input");
  }

  /** Undefined at the call's end. */
  async next(): Promise<Event | undefined> {
    while (!this.outcome && (!this.#events.length || this.#fault)) {
      await this.#change();
    }
    const event = this.#fault ? undefined : this.#events.shift();

    this.#eventsTaken += event?.size ?? 0;
    if (this.#eventsTaken >= WINDOW / 4) {
      this.#notify("taken", { size: this.#eventsTaken });
      this.#eventsTaken = 0;
    }
    return event;
  }

  result<T>(): T {
    if (this.#fault) {
      throw this.#fault.reason;
    }
    if (this.outcome?.error) {
      throw this.outcome.error;
    }
    return this.outcome?.result as T;
  }

  /** Waits for SINK after each event. If that throws, the call is cancelled. */
  async finish<T>(sink?: Sink): Promise<T> {
    for (let event; (event = await this.next());) {
      try {
        await sink?.(event);
      } catch (reason) {
        this.fail(reason);
      }
    }
    return this.result();
  }

  #notify(method: string, params?: object, data?: Uint8Array): void {
    if (!this.outcome) {
      this.transport.send({ method, params: { call: this.id, ...params } }, data);
    }
  }

  #change(): Promise<void> {
    return new Promise((resolve) => this.#wakers.push(resolve));
  }

  async #until(ready: () => unknown): Promise<void> {
    while (!ready()) {
      await this.#change();
    }
  }
}
