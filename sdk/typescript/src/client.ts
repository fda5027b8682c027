// SPDX-License-Identifier: MIT
/// <reference lib="esnext.disposable" preserve="true" />
import type { Call } from "./call.js";
import { Connection } from "./connection.js";
import type { Abortable, Answer, Change, Json, Policy, Question } from "./types.js";

export interface ConnectOptions extends Abortable {
  /** A command that leads to `sbxctl serve` on another machine. */
  connect?: readonly string[];
  /** Such a connection counts as lost, on both sides, after this much silence. By default 2 minutes. */
  lostAfterMs?: number;
}

export interface AuditOptions extends Abortable {
  /** How many past records come first. By default 100. */
  last?: number;
  /** New ones come too. */
  follow?: boolean;
  /** All kinds of records, not only denials. */
  all?: boolean;
}

/** @internal */
export function policyParam(policy?: Policy): string | undefined {
  return typeof policy === "object" ? JSON.stringify(policy) : policy;
}

/** Records as they come. Close one that you do not read to its end. */
export class Feed {
  readonly #call: Call;
  #isClosed = false;

  /** @internal */
  constructor(call: Call) {
    this.#call = call;
  }

  /** The next record, or undefined at the end. */
  async read(): Promise<Json | undefined> {
    const event = await this.#call.next();

    if (!event && !this.#isClosed) {
      this.#call.result();
    }
    return event?.record as Json | undefined;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#call.cancel(undefined);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Json> {
    try {
      for (let record; (record = await this.read());) {
        yield record;
      }
    } finally {
      await this.close();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** One connection for many sandboxes, and the calls that are about no open sandbox. */
export class Client {
  /** @internal */
  readonly connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.connection = connection;
  }

  static async create({ connect, lostAfterMs, signal }: ConnectOptions = {}): Promise<Client> {
    return new Client(await Connection.open(connect, lostAfterMs, signal));
  }

  /** Calls any method of `sbxctl serve`, and returns its result. */
  call<T = unknown>(method: string, params: Json = {}, options?: Abortable): Promise<T> {
    return this.connection.call(method, params, options);
  }

  /** What the host has and lacks. */
  doctor(): Promise<Json> {
    return this.call("doctor");
  }

  /** What the host enforces of a policy, rule by rule. */
  checkPolicy(policy: Policy, { folder }: { folder?: string } = {}): Promise<Json> {
    return this.call("policy_check", { policy: policyParam(policy), folder });
  }

  sandboxes(): Promise<Json[]> {
    return this.call("sandbox_list");
  }

  /** Overlays and worktrees, also those that are kept after their sandbox has ended. */
  workspaces(): Promise<Json[]> {
    return this.call("workspace_list");
  }

  snapshots(): Promise<Json[]> {
    return this.call("snapshot_list");
  }

  async removeSnapshot(snapshot: string): Promise<void> {
    await this.call("snapshot_remove", { snapshot });
  }

  /** Fetches what that name stands for now. */
  pullImage(image: string): Promise<Json> {
    return this.call("image_pull", { image });
  }

  images(): Promise<Json[]> {
    return this.call("image_list");
  }

  removeImage(image: string): Promise<Json> {
    return this.call("image_remove", { image });
  }

  /** Removes the unused images that have no name, or all unused ones. */
  pruneImages({ all }: { all?: boolean } = {}): Promise<Json[]> {
    return this.call("image_prune", { all });
  }

  diff(id: string): Promise<Change[]> {
    return this.call("diff", { id });
  }

  async patch(id: string): Promise<Buffer> {
    return (await this.connection.fetch("patch", { id }))[1];
  }

  apply(id: string): Promise<Change[]> {
    return this.call("apply", { id });
  }

  async discard(id: string): Promise<void> {
    await this.call("discard", { id });
  }

  /** The open questions of all of this user's sandboxes. */
  questions(): Promise<Question[]> {
    return this.call("ask_list");
  }

  async answer(number: number, answer: Answer): Promise<void> {
    await this.call("ask_answer", { number, answer });
  }

  async audit({
    id,
    last = 100,
    follow,
    all,
    signal,
  }: AuditOptions & { id?: string } = {}): Promise<Feed> {
    return new Feed(await this.connection.start("audit", { id, last, follow, all }, signal));
  }

  /** In Prometheus's text format. */
  metrics(): Promise<string> {
    return this.call("metrics");
  }

  /** Closes its sandboxes too. */
  close(): Promise<void> {
    return this.connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
