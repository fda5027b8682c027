// SPDX-License-Identifier: MIT
import { constants } from "node:os";

import type { Call } from "./call.js";
import { Feed } from "./client.js";
import { Collector } from "./collector.js";
import { milliseconds, type Connection, type Handle } from "./connection.js";
import { InvalidError, UnavailableError } from "./errors.js";
import type { Abortable, Command, CommandResult, Data, Json, Output } from "./types.js";

export interface CommandOptions extends Abortable {
  cwd?: string;
  env?: Record<string, string>;
  timeoutMs?: number;
}

/** The command waits while a promise that one of these returns is pending. */
export interface Listeners {
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
}

export interface StartOptions extends CommandOptions {
  /** It can be written to. */
  stdin?: boolean;
  /** It has a terminal, and can be written to. */
  pty?: boolean;
  rows?: number;
  columns?: number;
}

export interface OutputOptions extends Abortable {
  offset?: number;
  stderr?: boolean;
  wait?: boolean;
}

export interface JobOutput {
  data: Buffer;
  /** From which to read next. */
  offset: number;
  /** It has waited, and nothing more will come. */
  ended: boolean;
}

/** @internal */
export function commandParams(
  command: Command | undefined,
  { cwd, env, timeoutMs }: CommandOptions,
): Json {
  return {
    [typeof command === "string" ? "shell" : "argv"]: command,
    cwd,
    env,
    timeout_ms: milliseconds(timeoutMs),
  };
}

/** The server runs Linux, whose numbers this machine's may differ from. */
function signalNumber(signal: NodeJS.Signals | number): number {
  const linux: Record<string, number> = {
    SIGUSR1: 10,
    SIGUSR2: 12,
    SIGCONT: 18,
    SIGSTOP: 19,
    SIGTSTP: 20,
  };

  return typeof signal === "number" ? signal : (linux[signal] ?? constants.signals[signal] ?? 0);
}

/** A running command. It waits while its output is not read. */
export class Process {
  readonly #connection: Connection;
  readonly #call: Call;
  readonly #collector = new Collector({}, true);
  #hasStdin: boolean;
  #written: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(connection: Connection, call: Call, hasStdin: boolean) {
    this.#connection = connection;
    this.#call = call;
    this.#hasStdin = hasStdin;
  }

  /** The next piece of output, or undefined at the end. */
  async read(): Promise<Output | undefined> {
    for (let event; (event = await this.#call.next());) {
      this.#collector.sink(event);
      if (event.kind === "stdout" || event.kind === "stderr") {
        return { stream: event.kind, data: event.data };
      }
    }
    this.#call.result();
    return undefined;
  }

  /** Waits while the command does not read. After its end, the data is dropped. */
  async write(data: Data): Promise<void> {
    if (!this.#hasStdin) {
      throw new InvalidError("the command's input is not open", "start it with stdin: true");
    }
    const written = this.#written.then(() => this.#call.write(data));

    this.#written = written.catch(() => {});
    await written;
  }

  async closeStdin(): Promise<void> {
    if (this.#hasStdin) {
      this.#hasStdin = false;
      await this.#written;
      this.#call.endInput();
    }
  }

  async resize(rows: number, columns: number): Promise<void> {
    await this.#connection.call("resize", { call: this.#call.id, rows, columns });
  }

  /** SIGKILL ends all that the command has started. Other signals go to its process group. */
  async kill(signal: NodeJS.Signals | number = "SIGKILL"): Promise<void> {
    await this.#connection.call("signal", {
      call: this.#call.id,
      signal: signalNumber(signal),
      group: true,
    });
  }

  async wait(): Promise<CommandResult> {
    return this.#collector.result(await this.#call.finish(this.#collector.sink));
  }

  /** Kills it if it still runs, and drops its result. */
  close(): Promise<void> {
    return this.#call.cancel(new UnavailableError("the process is closed"));
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output> {
    for (let output; (output = await this.read());) {
      yield output;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** A background command. The sandbox keeps it, with the last 1 MiB of each stream. */
export class Job {
  readonly number: number;
  readonly #handle: Handle;

  /** @internal */
  constructor(handle: Handle, number: number) {
    this.#handle = handle;
    this.number = number;
  }

  /** What it has written from `offset` on. With `wait`, once there is some or it has ended. */
  async output({ offset, stderr, wait, signal }: OutputOptions = {}): Promise<JobOutput> {
    const params = this.#handle.params({ job: this.number, offset, stderr, wait });
    const [result, data] = await this.#handle.connection.fetch<JobOutput>("job_output", params, {
      signal,
    });

    return { ...result, data };
  }

  /** The job goes on after a TimedOutError or an abort. */
  async wait({
    timeoutMs,
    signal,
  }: Abortable & { timeoutMs?: number } = {}): Promise<CommandResult> {
    const params = { job: this.number, timeout_ms: milliseconds(timeoutMs) };
    const collector = new Collector({});

    return collector.result(
      await this.#handle.call("job_wait", params, { sink: collector.sink, signal }),
    );
  }

  async kill(signal: NodeJS.Signals | number = "SIGKILL"): Promise<void> {
    await this.#handle.call("job_kill", { job: this.number, signal: signalNumber(signal) });
  }
}

export class Commands {
  readonly #handle: Handle;

  /** @internal */
  constructor(handle: Handle) {
    this.#handle = handle;
  }

  /** Runs it to its end. An abort kills it, with all that it has started. */
  async run(
    command: Command,
    options: CommandOptions & Listeners & { stdin?: Data } = {},
  ): Promise<CommandResult> {
    const collector = new Collector(options);
    const params = { ...commandParams(command, options), stream: collector.streams };
    const flow = { data: options.stdin, sink: collector.sink, signal: options.signal };

    return collector.result(await this.#handle.call("run", params, flow));
  }

  async start(command: Command, options: StartOptions = {}): Promise<Process> {
    const { pty, rows, columns, signal } = options;
    const more = Boolean(options.stdin || pty);
    const params = { ...commandParams(command, options), stream: true, more, pty, rows, columns };
    const { connection } = this.#handle;

    return new Process(
      connection,
      await connection.start("run", this.#handle.params(params), signal),
      more,
    );
  }

  /** Starts a job, such as a server. The policy's timeout does not apply. */
  async background(
    command: Command,
    options: CommandOptions & { stdin?: Data } = {},
  ): Promise<Job> {
    const flow = { data: options.stdin, signal: options.signal };

    return this.job(await this.#handle.call("job_start", commandParams(command, options), flow));
  }

  /** One that was started earlier, perhaps by another program. */
  job(number: number): Job {
    return new Job(this.#handle, number);
  }

  jobs(): Promise<Json[]> {
    return this.#handle.call("job_list");
  }

  /** A record whenever a job starts or ends. */
  async watchJobs({ signal }: Abortable = {}): Promise<Feed> {
    return new Feed(
      await this.#handle.connection.start("job_watch", this.#handle.params(), signal),
    );
  }
}
