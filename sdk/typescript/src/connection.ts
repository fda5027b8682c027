// SPDX-License-Identifier: MIT
// Calls to one `sbxctl serve`.
import { Call, errorFrom, WINDOW, type Event, type Sink } from "./call.js";
import { Callbacks } from "./callbacks.js";
import { InvalidError, LimitError, ProtocolError, UnavailableError } from "./errors.js";
import { Transport, type Message } from "./transport.js";
import type { Abortable, Data, Json } from "./types.js";

const PROTOCOL = 1;
const ITEMS_MAX = 100_000;
const LOST_AFTER_MS = 120_000;

interface CallOptions extends Abortable {
  data?: Data;
  sink?: Sink;
}

export function milliseconds(ms?: number): number | undefined {
  if (ms !== undefined && !(ms >= 0 && ms < 1e15)) {
    throw new InvalidError(`${ms} is no time in milliseconds`);
  }
  return ms === undefined ? ms : Math.max(1, Math.ceil(ms));
}

/** Renames an object's own keys. */
export function inCamelCase<T>(json: Json): T {
  const renamed: Json = {};

  for (const key in json) {
    renamed[key.replace(/_./g, (pair) => pair[1].toUpperCase())] = json[key];
  }
  return renamed as T;
}

export class Connection {
  readonly callbacks = new Callbacks((message) => this.#transport.send(message));
  readonly #transport: Transport;
  readonly #calls = new Map<number, Call>();
  #lastId = 0;
  #window = 0;
  #users = 1;
  #error?: Error;

  private constructor(
    argv: readonly string[],
    readonly lostAfterMs?: number,
  ) {
    this.#transport = new Transport(argv, lostAfterMs, (message, data) =>
      this.#take(message, data),
    );
    void this.#transport.ended.then((error) => this.#end(error));
  }

  static async open(
    connect?: readonly string[],
    lostAfterMs = LOST_AFTER_MS,
    signal?: AbortSignal,
  ) {
    if (connect !== undefined && (typeof connect === "string" || !connect.length)) {
      throw new InvalidError(
        'connect is a command\'s words, as in ["ssh", HOST, "sbxctl", "serve"]',
      );
    }
    const argv = connect ?? [process.env.SBXCTL || "sbxctl", "serve"];
    const connection = new Connection(argv, connect && milliseconds(lostAfterMs));

    try {
      await connection.#greet(signal);
    } catch (error) {
      connection.#transport.hangUp();
      throw error;
    }
    return connection;
  }

  get isRemote(): boolean {
    return this.lostAfterMs !== undefined;
  }

  hold(): this {
    this.#users++;
    return this;
  }

  async release(): Promise<void> {
    if (!--this.#users) {
      await this.close();
    }
  }

  async close(): Promise<void> {
    this.#error ??= new UnavailableError("the connection is closed");
    this.#transport.hold(true);
    this.#transport.hangUp();
    await this.#transport.ended;
  }

  async call<T>(
    method: string,
    params: Json,
    { data, sink, signal }: CallOptions = {},
  ): Promise<T> {
    const call = this.#begin(
      method,
      data === undefined ? params : { ...params, more: true },
      signal,
    );

    if (data !== undefined) {
      call.write(data).then(
        () => call.endInput(),
        (reason) => call.fail(reason),
      );
    }
    return await call.finish(sink);
  }

  /** Returns the result, and the data of the events. */
  async fetch<T>(method: string, params: Json, options?: CallOptions): Promise<[T, Buffer]> {
    const parts: Buffer[] = [];
    const result = await this.call<T>(method, params, {
      ...options,
      sink: ({ data }) => parts.push(data),
    });

    return [result, Buffer.concat(parts)];
  }

  /** Returns a call that goes on, once it has sent "started". */
  async start(method: string, params: Json, signal?: AbortSignal): Promise<Call> {
    const call = this.#begin(method, params, signal);

    if (!(await call.next())) {
      call.result();
    }
    return call;
  }

  async #greet(signal?: AbortSignal): Promise<void> {
    const params = { raw: true, window: WINDOW, silence_ms: this.lostAfterMs };
    const hello = await this.call<{ protocol: number; version: string; window: number }>(
      "hello",
      params,
      { signal },
    );

    if (hello.protocol !== PROTOCOL) {
      throw new ProtocolError(
        `sbxctl ${hello.version} speaks another protocol`,
        "upgrade sbx-sandbox",
      );
    }
    this.#window = hello.window;
  }

  #begin(method: string, params: Json, signal?: AbortSignal): Call {
    const call = new Call(this.#transport, ++this.#lastId, method, this.#window);

    signal?.throwIfAborted();
    if (this.#error) {
      throw this.#error;
    }
    if (
      Object.values(params).some((v) => v instanceof Object && Object.keys(v).length > ITEMS_MAX)
    ) {
      throw new LimitError(`a list of arguments may have ${ITEMS_MAX} items`);
    }
    this.#transport.send({ id: call.id, method, params });
    this.#transport.hold(true);
    this.#calls.set(call.id, call);
    call.watch(signal);
    return call;
  }

  #takeReply(call: Call, { result, error }: Message): void {
    const handle = (result as Json | null | undefined)?.handle;

    this.#calls.delete(call.id);
    this.#transport.hold(this.#calls.size > 0 || this.#error !== undefined);
    call.end({ result, error: error && errorFrom(error) });
    // Ends a sandbox that was opened for a caller who has stopped waiting.
    if (call.isAbandoned && handle) {
      this.call("close", { handle, discard: call.method !== "attach" }).catch(() => {});
    }
  }

  #take(message: Message, data: Buffer): void {
    const { id, method, params = {} } = message;
    const call = this.#calls.get((method ? params.call : id) as number);

    if (message.error && id === null) {
      throw errorFrom(message.error);
    } else if (method && id) {
      void this.callbacks.serve(id, method, params);
    } else if (method === "cancel") {
      this.callbacks.cancel(params.call as number);
    } else if (call && method === "event") {
      call.add({ ...params, data } as Event);
    } else if (call && method === "taken") {
      call.room += params.size as number;
      call.wake();
    } else if (call && !method) {
      this.#takeReply(call, message);
    }
  }

  #end(error: Error): void {
    this.#error ??= error;
    this.#calls.forEach((call) => call.end({ error: this.#error }));
    this.#calls.clear();
    this.callbacks.cancelAll();
  }
}

/** One open sandbox of a connection. */
export class Handle {
  constructor(
    readonly connection: Connection,
    public opened: { handle: number; id: string; folder: string; warnings: string[] },
  ) {}

  params(more?: Json): Json {
    return { handle: this.opened.handle, ...more };
  }

  call<T>(method: string, params?: Json, options?: CallOptions): Promise<T> {
    return this.connection.call(method, this.params(params), options);
  }
}
