// SPDX-License-Identifier: MIT
import {
  Client,
  policyParam,
  type AuditOptions,
  type ConnectOptions,
  type Feed,
} from "./client.js";
import { Collector } from "./collector.js";
import { commandParams, Commands, type CommandOptions, type Listeners } from "./commands.js";
import { Connection, Handle, milliseconds } from "./connection.js";
import { InvalidError, UnavailableError } from "./errors.js";
import { Files } from "./files.js";
import type {
  Abortable,
  Ask,
  Change,
  CodeResult,
  Data,
  HttpResponse,
  Json,
  Policy,
  Tool,
} from "./types.js";

const TOOL_SERVER = "host";

export interface AttachOptions extends ConnectOptions {
  /** Share this connection, instead of starting one. */
  client?: Client;
  /** Functions that the sandbox may call, as the server "host". */
  tools?: Record<string, Tool>;
  /** MCP servers that it may call as far as its policy allows. */
  toolsFile?: string;
}

export interface ForkOptions {
  /** It outlasts this program, until it is destroyed or `lifetimeMs` has passed. */
  keep?: boolean;
  /** For one that is kept. It serves wherever its ID does. */
  name?: string;
  lifetimeMs?: number;
}

export interface SandboxOptions extends AttachOptions, ForkOptions {
  policy?: Policy;
  /** An OCI image to show as the root. */
  image?: string;
  /** The project. By default the current folder, or with `connect` an empty one. */
  folder?: string;
  workspace?: "direct" | "overlay" | "worktree";
  snapshot?: string;
  labels?: Record<string, string>;
  /** Ask about unlisted hosts and protected files: this function, or for true `sbxctl ask`. */
  ask?: Ask | boolean;
  askTimeoutMs?: number;
  /** Report denied reads too, where that costs time. By default true. */
  explain?: boolean;
  bestEffort?: boolean;
  /** What commands run in. By default the policy decides. */
  isolation?: "process" | "vm" | "wasm";
  emulate?: boolean;
}

export interface CodeOptions extends CommandOptions, Listeners {
  language?: "python" | "node" | "sh" | "bash";
  /** Python and node keep their state within one. Null runs the code by itself. */
  session?: string | null;
}

export interface HttpOptions extends Abortable {
  method?: string;
  headers?: Record<string, string>;
  body?: Data;
  timeoutMs?: number;
  maxBytes?: number;
}

interface Cell {
  number: number;
  value: string | null;
  exception: CodeResult["exception"];
  images: { type: string; data: string }[];
  ended: boolean;
}

/** What a sandbox passes on to its forks. */
interface Setup {
  tools: { owner: number; tool_servers?: string[]; tools_file?: string };
  labels?: Record<string, string>;
}

/** A misspelt option, such as one for `policy`, must not go unnoticed. */
function openParams(options: SandboxOptions, isRemote: boolean): Json {
  const {
    policy,
    image,
    folder,
    workspace,
    snapshot,
    keep,
    name,
    lifetimeMs,
    labels,
    ask,
    askTimeoutMs,
    explain = true,
    bestEffort,
    isolation,
    emulate,
    ...rest
  } = options;
  const shared = ["connect", "lostAfterMs", "signal", "client", "tools", "toolsFile"];
  const unknown = Object.keys(rest).find((key) => !shared.includes(key));

  if (unknown) {
    throw new InvalidError(`a sandbox has no option "${unknown}"`);
  }
  return {
    ...{
      policy: policyParam(policy),
      folder,
      workspace,
      snapshot,
      keep,
      name,
      labels,
      explain,
      emulate,
    },
    image,
    scratch: isRemote && folder === undefined && snapshot === undefined,
    lifetime_ms: milliseconds(lifetimeMs),
    ask: Boolean(ask),
    ask_timeout_ms: milliseconds(askTimeoutMs),
    best_effort: bestEffort,
    isolation,
  };
}

/** It ends with its `await using`, its close() or this program. */
export class Sandbox {
  readonly id: string;
  /** Its working folder, as its commands see it. */
  readonly folder: string;
  /** The presets' limits that the host cannot enforce. */
  readonly warnings: string[];
  readonly commands: Commands;
  readonly files: Files;
  readonly #handle: Handle;
  readonly #client: Client;
  readonly #setup: Setup;
  #isClosed = false;

  private constructor(connection: Connection, opened: unknown, setup: Setup) {
    this.#handle = new Handle(connection, opened as Handle["opened"]);
    this.#client = new Client(connection);
    this.#setup = setup;
    ({ id: this.id, folder: this.folder, warnings: this.warnings } = this.#handle.opened);
    this.commands = new Commands(this.#handle);
    this.files = new Files(this.#handle);
  }

  static create(options: SandboxOptions = {}): Promise<Sandbox> {
    return Sandbox.#open(options);
  }

  /** Opens a sandbox that was kept. */
  static attach(id: string, options: AttachOptions = {}): Promise<Sandbox> {
    return Sandbox.#open(options, String(id));
  }

  static async #open(options: SandboxOptions, id?: string): Promise<Sandbox> {
    const { client, connect, lostAfterMs, signal, ask, labels } = options;
    const functions = new Map(Object.entries(options.tools ?? {}));
    const servers = functions.size ? [TOOL_SERVER] : undefined;

    if (client && connect) {
      throw new InvalidError("a sandbox takes either client or connect");
    }
    const connection =
      client?.connection.hold() ?? (await Connection.open(connect, lostAfterMs, signal));
    const owner = connection.callbacks.add(functions, typeof ask === "function" ? ask : undefined);
    const tools = { owner, tool_servers: servers, tools_file: options.toolsFile };

    try {
      const params = id
        ? { id }
        : { ...openParams(options, connection.isRemote), allow_tools: servers };
      const opened = await connection.call(
        id === undefined ? "open" : "attach",
        { ...params, ...tools },
        { signal },
      );

      return new Sandbox(connection, opened, { tools, labels });
    } catch (error) {
      connection.callbacks.count(owner, -1);
      await connection.release();
      throw error;
    }
  }

  async runCode(code: string, options: CodeOptions = {}): Promise<CodeResult> {
    const { language = "python", session = "default", signal } = options;
    const collector = new Collector(options);
    const params = {
      ...commandParams(undefined, options),
      language,
      code,
      stream: collector.streams,
    };
    const flow = { sink: collector.sink, signal };
    const { cell, ...raw } =
      session === null || language === "sh" || language === "bash"
        ? await this.#handle.call<{ cell?: Cell }>("run", params, flow)
        : await this.#handle.call<{ cell?: Cell }>("cell", { ...params, session }, flow);

    return Object.assign(await collector.result(raw), {
      value: cell?.value ?? null,
      exception: cell?.exception ?? null,
      images: (cell?.images ?? []).map(({ type, data }) => ({
        type,
        data: Buffer.from(data, "base64"),
      })),
      sessionStarted: cell?.number === 1,
      sessionEnded: cell?.ended ?? false,
    });
  }

  /** Makes a request under the sandbox's network rules. Any status is a result. */
  async http(url: string, options: HttpOptions = {}): Promise<HttpResponse> {
    const { method, headers, body: data, timeoutMs, maxBytes, signal } = options;
    const params = {
      url,
      method,
      headers,
      timeout_ms: milliseconds(timeoutMs),
      max_bytes: maxBytes,
    };
    const [raw, body] = await this.#handle.connection.fetch<
      Omit<HttpResponse, "headers"> & { headers: string[] }
    >("http", this.#handle.params(params), { data, signal });
    const joined = new Map<string, string>();

    for (const [name, value = ""] of raw.headers.map((line) => line.split(/: ?(.*)/s))) {
      joined.set(name, joined.has(name) ? `${joined.get(name)}, ${value}` : value);
    }
    return { ...raw, headers: Object.fromEntries(joined), body };
  }

  /** What an overlay has changed. */
  diff(): Promise<Change[]> {
    return this.#client.diff(this.id);
  }

  /** The same in git's format. */
  patch(): Promise<Buffer> {
    return this.#client.patch(this.id);
  }

  /** Writes an overlay's changes to the real folder, all or none. */
  apply(): Promise<Change[]> {
    return this.#client.apply(this.id);
  }

  /** Saves an overlay's files, not its processes. The snapshot lasts until it is removed. */
  snapshot(): Promise<string> {
    return this.#handle.call("snapshot");
  }

  /** Starts a sandbox that is kept anew from a snapshot. Its processes end. */
  async restore(snapshot: string): Promise<void> {
    await this.#client.call("restore", { id: this.id, snapshot });
    await this.#handle.call("close");
    this.#handle.opened = await this.#client.call("attach", { id: this.id, ...this.#setup.tools });
  }

  /** Opens a sandbox with a copy of an overlay's files, and the same policy and tools. */
  async fork({ keep, name, lifetimeMs }: ForkOptions = {}): Promise<Sandbox> {
    const { connection } = this.#handle;
    const params = {
      keep,
      name,
      lifetime_ms: milliseconds(lifetimeMs),
      labels: this.#setup.labels,
    };
    const opened = await this.#handle.call("fork", params);

    connection.callbacks.count(this.#setup.tools.owner, 1);
    return new Sandbox(connection.hold(), opened, this.#setup);
  }

  /** Its denials. */
  audit(options?: AuditOptions): Promise<Feed> {
    return this.#client.audit({ ...options, id: this.id });
  }

  /** Ends it, unless it is kept. Returns the report on its overlay or worktree. */
  async close(): Promise<Json | null> {
    try {
      return await this.#end({});
    } catch (error) {
      if (error instanceof UnavailableError) {
        return null;
      }
      throw error;
    }
  }

  /** The same, even if it is kept. */
  destroy(): Promise<Json | null> {
    return this.#end({ destroy: true });
  }

  /** Ends it, even if it is kept, and drops the work in its overlay or worktree. */
  async discard(): Promise<void> {
    await this.#end({ discard: true });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #end(how: Json): Promise<Json | null> {
    const { connection } = this.#handle;

    if (this.#isClosed) {
      throw new UnavailableError("the sandbox is closed");
    }
    this.#isClosed = true;
    try {
      return await this.#handle.call("close", how);
    } finally {
      connection.callbacks.count(this.#setup.tools.owner, -1);
      await connection.release();
    }
  }
}
