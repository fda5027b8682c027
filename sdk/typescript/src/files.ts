// SPDX-License-Identifier: MIT
import * as fs from "node:fs/promises";
import { dirname, join, posix, resolve } from "node:path";

import type { Event } from "./call.js";
import { Collector } from "./collector.js";
import { Commands } from "./commands.js";
import { inCamelCase, type Handle } from "./connection.js";
import { InputOutputError, InvalidError, LimitError, PolicyDeniedError } from "./errors.js";
import { pack } from "./pack.js";
import type { Abortable, CommandResult, Data, Entry, Found, Json, Match } from "./types.js";
import { unpack } from "./unpack.js";

const EXCLUDE = [".git"];
const READ_MAX = 2 ** 30;
const DOWNLOAD_MAX = 2 ** 32;

export interface ReadOptions extends Abortable {
  /** Read only that much. Without it, a file of more than 1 GiB is a LimitError. */
  maxBytes?: number;
}

export interface FolderOptions extends Abortable {
  /** Names to leave out at any depth. By default ".git". */
  exclude?: readonly string[];
}

function check({ exitCode, denials: [denial], error, stderr }: CommandResult): void {
  if (exitCode && denial) {
    throw new PolicyDeniedError(`denied ${denial.op} of ${denial.target} (${denial.rule})`);
  }
  if (exitCode) {
    throw new InputOutputError(
      `tar failed in the sandbox: ${JSON.stringify(error ?? stderr.slice(-1000))}`,
    );
  }
}

/** These run inside the sandbox, under its policy. Relative paths start at its folder. */
export class Files {
  readonly #handle: Handle;

  /** @internal */
  constructor(handle: Handle) {
    this.#handle = handle;
  }

  /** With U+FFFD for what is not UTF-8. */
  async read(path: string, options?: ReadOptions): Promise<string> {
    return (await this.readBytes(path, options)).toString();
  }

  async readBytes(path: string, { maxBytes, signal }: ReadOptions = {}): Promise<Buffer> {
    if (maxBytes === 0) {
      return Buffer.alloc(0);
    }
    const params = this.#handle.params({ path, max_bytes: maxBytes ?? READ_MAX });
    const [{ cut }, data] = await this.#handle.connection.fetch<Json>("file_read", params, {
      signal,
    });

    if (cut && !maxBytes) {
      throw new LimitError(`${path} has more than 1 GiB`, "use readTo(), or maxBytes");
    }
    return data;
  }

  /** Gives a file of any size to TAKE, piece by piece, and waits for the promises that it returns. */
  async readTo(
    path: string,
    take: (data: Buffer) => unknown,
    { signal }: Abortable = {},
  ): Promise<void> {
    await this.#handle.call("file_read", { path }, { sink: ({ data }) => take(data), signal });
  }

  /** Makes missing folders. A write that fails or is aborted leaves the old content. */
  async write(path: string, data: Data, { signal }: Abortable = {}): Promise<void> {
    if (data === undefined) {
      throw new InvalidError("the content is missing");
    }
    await this.#handle.call("file_write", { path, recursive: true }, { data, signal });
  }

  /** Replaces a text that occurs exactly once. */
  async edit(path: string, old: string, replacement: string): Promise<void> {
    await this.#handle.call("file_edit", { path, old, new: replacement });
  }

  list(path = "."): Promise<Found<Entry>> {
    return this.#find("file_list", { path });
  }

  glob(pattern: string, { path }: { path?: string } = {}): Promise<Found<Entry>> {
    return this.#find("file_glob", { pattern, path });
  }

  /** `pattern` is PCRE2's, and `include` a glob for the files. */
  grep(
    pattern: string,
    { path, include }: { path?: string; include?: string } = {},
  ): Promise<Found<Match>> {
    return this.#find("file_grep", { pattern, path, include });
  }

  async stat(path: string): Promise<Entry> {
    return (await this.#find<Entry>("file_stat", { path }))[0];
  }

  exists(path: string): Promise<boolean> {
    return this.#handle.call("file_exists", { path });
  }

  /** Makes missing parents, and accepts a folder that exists. */
  async mkdir(path: string): Promise<void> {
    await this.#handle.call("file_mkdir", { path, recursive: true });
  }

  async remove(path: string, { recursive }: { recursive?: boolean } = {}): Promise<void> {
    await this.#handle.call("file_remove", { path, recursive });
  }

  async rename(path: string, to: string): Promise<void> {
    await this.#handle.call("file_rename", { path, to });
  }

  /**
   * Copies what a local folder holds into PATH. Returns what it left out: the excluded names, special
   * files, and what the policy protects.
   */
  async upload(
    local: string,
    path = ".",
    { exclude = EXCLUDE, signal }: FolderOptions = {},
  ): Promise<string[]> {
    const there = posix.resolve(this.#handle.opened.folder, path);
    const send = async (guarded: string[]) => {
      const takes = (name: string) =>
        !exclude.includes(posix.basename(name)) && !guarded.includes(`${there}/${name}`);
      const leftOut: string[] = [];
      const options = { cwd: path, stdin: pack(local, takes, leftOut), signal };

      return { leftOut, tar: await new Commands(this.#handle).run(["tar", "-xof", "-"], options) };
    };

    await this.mkdir(path);
    const first = await send([]);
    const guarded = first.tar.denials
      .filter(({ cause }) => cause !== "no_grant")
      .map(({ target }) => target);
    const last = first.tar.exitCode && guarded.length ? await send(guarded) : first;

    check(last.tar);
    return last.leftOut;
  }

  /**
   * Copies a folder to LOCAL, which must be new or empty, whole or not at all. Returns what it left
   * out besides the excluded names: special files, and symlinks that could lead outside.
   */
  async download(
    path: string,
    local: string,
    options: FolderOptions & { maxBytes?: number } = {},
  ): Promise<string[]> {
    if ((await fs.readdir(local).catch(() => [])).length) {
      throw new InvalidError(`${local} is not empty`, "download into a new folder");
    }
    const parent = dirname(resolve(local));

    await fs.mkdir(parent, { recursive: true });
    const staging = await fs.mkdtemp(join(parent, ".sbx-"));
    const root = join(staging, "folder");
    let archive: fs.FileHandle | undefined;

    try {
      archive = await fs.open(join(staging, "archive"), "wx+");
      await fs.mkdir(root);
      await this.#fetchFolder(path, archive, options);
      return await unpack(archive, root, options.exclude ?? EXCLUDE)
        .then((leftOut) => fs.rename(root, local).then(() => leftOut))
        .catch((cause: Error) =>
          Promise.reject(new InputOutputError(`cannot unpack into ${local}: ${cause.message}`)),
        );
    } finally {
      await archive?.close();
      await fs.rm(staging, { recursive: true });
    }
  }

  async #fetchFolder(
    cwd: string,
    archive: fs.FileHandle,
    options: FolderOptions & { maxBytes?: number },
  ): Promise<void> {
    const { exclude = EXCLUDE, maxBytes = DOWNLOAD_MAX, signal } = options;
    const argv = ["tar", "-cf", "-", ...exclude.map((name) => `--exclude=${name}`), "."];
    const rest = new Collector({}, true);
    let size = 0;
    const sink = (event: Event) => {
      if (event.kind !== "stdout") {
        return rest.sink(event);
      }
      if ((size += event.data.length) > maxBytes) {
        throw new LimitError(`the folder has more than ${maxBytes} bytes`, "raise maxBytes");
      }
      return archive.writeFile(event.data);
    };

    check(
      await rest.result(
        await this.#handle.call("run", { argv, cwd, stream: true }, { sink, signal }),
      ),
    );
  }

  async #find<T>(method: string, params: Json): Promise<Found<T>> {
    const { entries, ...more } = await this.#handle.call<{
      entries: Json[];
      truncated: boolean;
      skipped: number;
    }>(method, params);

    return Object.assign(entries.map(inCamelCase<T>), more);
  }
}
