// SPDX-License-Identifier: MIT
// Unpacks GNU tar's format. It comes from a sandbox, and is not trusted.
// Names are held as Latin-1, so that each character is one byte.
import * as fs from "node:fs/promises";

import { PIECE } from "./call.js";
import { BLOCK, padding } from "./pack.js";

const LONG_NAME_MAX = 65536;
const DEPTH_MAX = 256;
/** Windows reads these as a path, a stream, or another spelling of a name that may be excluded. */
const WINDOWS_SPECIAL = /[\\:]|~\d|[. ]$/;

interface Member {
  type: string;
  name: string;
  target: string;
  mode: number;
  start: number;
  size: number;
}

async function readAt(archive: fs.FileHandle, at: number, size: number): Promise<Buffer> {
  const { buffer, bytesRead } = await archive.read(Buffer.allocUnsafe(size), 0, size, at);

  if (bytesRead < size) {
    throw new Error("the archive is cut short");
  }
  return buffer;
}

function text(data: Buffer, at = 0, size = data.length): string {
  return data.toString("latin1", at, at + size).split("\0")[0];
}

async function* members(archive: fs.FileHandle): AsyncGenerator<Member> {
  let long: Record<string, string> = {};

  for (let at = 0, block; (block = await readAt(archive, at, BLOCK))[0];) {
    const type = text(block, 156, 1) || "0";
    const size =
      block[124] === 0x80 ? Number(block.readBigUInt64BE(128)) : parseInt(text(block, 124, 12), 8);
    const isLongName = type === "L" || type === "K";
    const start = at + BLOCK;

    // POSIX's format keeps names in places that this does not read.
    if (!(size >= 0) || (isLongName && size > LONG_NAME_MAX) || text(block, 257, 8) !== "ustar  ") {
      throw new Error("the archive is not in GNU tar's format");
    }
    at = start + size + padding(size);
    if (isLongName) {
      long[type] = text(await readAt(archive, start, size));
      continue;
    }
    const mode = parseInt(text(block, 100, 8), 8);

    yield {
      type,
      name: long.L ?? text(block, 0, 100),
      target: long.K ?? text(block, 157, 100),
      mode,
      start,
      size,
    };
    long = {};
  }
}

function partsOf(name: string): string[] {
  return name.split("/").filter((part) => part && part !== ".");
}

function isMisread(part: string): boolean {
  return process.platform === "win32" && part !== ".." && WINDOWS_SPECIAL.test(part);
}

/** A ".." after a name could follow another symlink, so only leading ones are accepted. */
function staysInside(link: string[], target: string): boolean {
  const parts = partsOf(target);
  const ups = parts.filter((part) => part === "..").length;

  return /^[^/]/.test(target) && ups < link.length && !parts.slice(ups).includes("..");
}

async function writeFile(
  archive: fs.FileHandle,
  { start, size, mode }: Member,
  path: Buffer,
): Promise<void> {
  const file = await fs.open(path, "wx", mode & 0o100 ? 0o777 : 0o666);

  try {
    for (let done = 0; done < size; done += PIECE) {
      await file.writeFile(await readAt(archive, start + done, Math.min(PIECE, size - done)));
    }
  } finally {
    await file.close();
  }
}

/** Fills ROOT, which is empty. Returns the names that it left out, but for those in EXCLUDE. */
export async function unpack(
  archive: fs.FileHandle,
  root: string,
  exclude: readonly string[],
): Promise<string[]> {
  const bytes = (name: string) => Buffer.from(name, "latin1");
  const inRoot = (parts: string[]) =>
    Buffer.concat([Buffer.from(root + "/"), bytes(parts.join("/"))]);
  const look = (parts: string[]) => fs.stat(inRoot(parts)).catch(() => null);
  const excluded = new Set(exclude.map((name) => name.toLowerCase()));
  const links: [Buffer, Buffer][] = [];
  const leftOut: string[] = [];

  for await (const member of members(archive)) {
    const { type } = member;
    const [parts, target] = [partsOf(member.name), partsOf(member.target)];

    if (!parts.length || parts.some((part) => excluded.has(bytes(part).toString().toLowerCase()))) {
      continue;
    }
    if ([...parts, ...target].some(isMisread)) {
      leftOut.push(bytes(parts.join("/")).toString());
      continue;
    }
    const climbs = parts.includes("..") || (type === "1" && target.includes(".."));

    // tar sends each folder before what it holds. So one name cannot make thousands.
    if (climbs || parts.length > DEPTH_MAX || !(await look(parts.slice(0, -1)))?.isDirectory()) {
      throw new Error(`the sandbox sent the name ${JSON.stringify(member.name)}`);
    }
    if (type === "5") {
      await fs.mkdir(inRoot(parts), { recursive: true });
    } else if (type === "0") {
      await writeFile(archive, member, inRoot(parts));
    } else if (type === "1" && (await look(target))?.isFile()) {
      await fs.link(inRoot(target), inRoot(parts));
    } else if (type === "2" && staysInside(parts, member.target)) {
      links.push([bytes(member.target), inRoot(parts)]);
    } else {
      leftOut.push(bytes(parts.join("/")).toString());
    }
  }
  // Last, so that nothing is written through one.
  for (const link of links) {
    await fs.symlink(...link);
  }
  return leftOut.sort();
}
