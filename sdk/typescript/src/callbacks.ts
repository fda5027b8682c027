// SPDX-License-Identifier: MIT
// The server's requests to this program: calls of host tools, and questions.
import { NotFoundError, SbxError } from "./errors.js";
import type { Message } from "./transport.js";
import type { Ask, Json, Question, Tool } from "./types.js";

const ANSWERS = ["no", "once", "sandbox", "always", undefined];

/** What one sandbox and its forks may call. */
export interface Owner {
  tools: Map<string, Tool>;
  ask?: Ask;
  users: number;
}

async function useTool(
  owner: Owner | undefined,
  params: Json,
  signal: AbortSignal,
): Promise<unknown> {
  const tool = owner?.tools.get(params.tool as string);

  if (params.tool === undefined && params.resource === undefined) {
    return { tools: [...(owner?.tools.keys() ?? [])].map((name) => ({ name })) };
  }
  if (!tool) {
    throw new NotFoundError("there is no such tool");
  }
  return await tool(params.arguments, { sandbox: params.sandbox as string, signal });
}

async function answer(owner: Owner | undefined, method: string, params: Json, signal: AbortSignal) {
  if (method === "tool") {
    return { json: JSON.stringify(await useTool(owner, params, signal)) ?? "null" };
  }
  const given =
    method === "question"
      ? await owner?.ask?.(params as unknown as Question, { signal })
      : undefined;

  if (!ANSWERS.includes(given)) {
    throw new TypeError(`${String(given)} is no answer`);
  }
  return given ?? null;
}

function describe(error: unknown, method: string): Json {
  if (error instanceof SbxError) {
    return { code: error.code, message: error.message.slice(0, 1000) };
  }
  // Its text may hold the host's secrets, so the sandbox gets only its name.
  console.error(`sbx-sandbox: the function for a ${method} failed:`, error);
  return {
    code: "io",
    message: `the tool raised ${error instanceof Error ? error.name : "an error"}`,
  };
}

export class Callbacks {
  readonly #owners = new Map<number, Owner>();
  readonly #running = new Map<number, AbortController>();
  #lastOwner = 0;

  constructor(readonly send: (message: Message) => void) {}

  add(tools: Map<string, Tool>, ask?: Ask): number {
    this.#owners.set(++this.#lastOwner, { tools, ask, users: 1 });
    return this.#lastOwner;
  }

  /** An owner is forgotten with its last user. */
  count(number: number, change: 1 | -1): void {
    const owner = this.#owners.get(number);

    if (owner && !(owner.users += change)) {
      this.#owners.delete(number);
    }
  }

  async serve(id: number, method: string, params: Json): Promise<void> {
    const owner = this.#owners.get(params.owner as number);
    const aborter = new AbortController();

    this.#running.set(id, aborter);
    try {
      this.send({ id, result: await answer(owner, method, params, aborter.signal) });
    } catch (error) {
      const failure = aborter.signal.aborted ? null : describe(error, method);

      this.send({ id, result: method === "tool" ? failure : "no" });
    } finally {
      this.#running.delete(id);
    }
  }

  cancel(id: number): void {
    this.#running.get(id)?.abort();
  }

  cancelAll(): void {
    this.#running.forEach((aborter) => aborter.abort());
  }
}
