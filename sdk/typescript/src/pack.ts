// SPDX-License-Identifier: MIT
// A local folder as a stream in GNU tar's format. Names are bytes, which need not be UTF-8.
import type { Stats } from "node:fs";
import * as fs from "node:fs/promises";

import { PIECE } from "./call.js";
import { InputOutputError } from "./errors.js";

export const BLOCK = 512;
const NAME_SIZE = 100;
const SLASH = Buffer.from("/");
const NONE = Buffer.alloc(0);

export function padding(size: number): number {
  return (BLOCK - (size % BLOCK)) % BLOCK;
}

function header(
  type: string,
  name: Buffer,
  size: number,
  found?: Stats,
  target: Buffer = NONE,
): Buffer {
  const block = Buffer.alloc(BLOCK);
  const setNumber = (at: number, width: number, value: number) =>
    block.write(value.toString(8).padStart(width - 1, "0"), at, width);

  name.copy(block, 0, 0, NAME_SIZE);
  setNumber(100, 8, (found?.mode ?? 0) & 0o777);
  setNumber(108, 8, 0);
  setNumber(116, 8, 0);
  if (size < 8 ** 11) {
    setNumber(124, 12, size);
  } else {
    block[124] = 0x80;
    block.writeBigUInt64BE(BigInt(size), 128);
  }
  setNumber(136, 12, Math.max(0, Math.floor((found?.mtimeMs ?? 0) / 1000)));
  block.write(" ".repeat(8) + type, 148);
  target.copy(block, 157, 0, NAME_SIZE);
  block.write("ustar  ", 257);
  block.write(
    block
      .reduce((sum, byte) => sum + byte)
      .toString(8)
      .padStart(6, "0") + "\0",
    148,
  );
  return block;
}

function* longName(type: "L" | "K", name: Buffer): Generator<Buffer> {
  if (name.length >= NAME_SIZE) {
    yield header(type, Buffer.from("././@LongLink"), name.length + 1);
    yield Buffer.concat([name, Buffer.alloc(1 + padding(name.length + 1))]);
  }
}

async function* content(path: Buffer, size: number): AsyncGenerator<Buffer> {
  const file = await fs.open(path);

  try {
    for (let left = size; left > 0;) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(left, PIECE)));

      if (!bytesRead) {
        throw new InputOutputError(`${path.toString()} shrank while it was read`);
      }
      left -= bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
  yield Buffer.alloc(padding(size));
}

function typeOf(found: Stats): string | false {
  return (found.isFile() && "0") || (found.isDirectory() && "5") || (found.isSymbolicLink() && "2");
}

async function* entries(
  folder: Buffer,
  prefix: Buffer,
  takes: (name: string) => boolean,
  leftOut: string[],
): AsyncGenerator<Buffer> {
  for (const own of (await fs.readdir(folder, "buffer")).sort((a, b) => a.compare(b))) {
    const path = Buffer.concat([folder, SLASH, own]);
    const name = Buffer.concat([prefix, own]);
    const found = await fs.lstat(path);
    const type = typeOf(found);

    if (!type || !takes(name.toString())) {
      leftOut.push(name.toString());
      continue;
    }
    const target = found.isSymbolicLink() ? await fs.readlink(path, "buffer") : NONE;

    yield* longName("K", target);
    yield* longName("L", name);
    yield header(type, name, found.isFile() ? found.size : 0, found, target);
    if (found.isFile()) {
      yield* content(path, found.size);
    } else if (found.isDirectory()) {
      yield* entries(path, Buffer.concat([name, SLASH]), takes, leftOut);
    }
  }
}

/** Follows no symlink. Small files share a piece. */
export async function* pack(
  folder: string,
  takes: (name: string) => boolean,
  leftOut: string[],
): AsyncGenerator<Buffer> {
  const gathered: Buffer[] = [];
  let size = 0;

  for await (const piece of entries(Buffer.from(folder), NONE, takes, leftOut)) {
    gathered.push(piece);
    size += piece.length;
    if (size >= PIECE) {
      yield Buffer.concat(gathered.splice(0));
      size = 0;
    }
  }
  yield Buffer.concat([...gathered, Buffer.alloc(2 * BLOCK)]);
}
