// SPDX-License-Identifier: MIT
// Node's side of sdk.py: node sdk.mjs SDK SETTINGS
// For each line "WORK COUNT" on stdin, prints the ms that each of that many took.
import assert from "node:assert";
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { performance } from "node:perf_hooks";
import { createInterface } from "node:readline";

async function serve({ Sandbox }, { echo, bubblewrap, connect, size }) {
  const here = await Sandbox.create();
  const far = await Sandbox.create({ connect, folder: process.cwd() });
  const data = randomBytes(size);
  const works = {
    run: async () => assert.equal((await here.commands.run(echo)).stdout, "hello\n"),
    bubblewrap: () => assert.equal(spawnSync("bwrap", [...bubblewrap, ...echo]).status, 0),
    write: () => here.files.write("large", data),
    read: () => here.files.readBytes("large"),
    "ssh.write": () => far.files.write("large", data),
    "ssh.read": () => far.files.readBytes("large"),
  };

  for await (const line of createInterface({ input: process.stdin })) {
    const [name, count] = line.split(" ");
    const times = [];

    while (times.length < Number(count)) {
      const start = performance.now();
      const read = await works[name]();

      times.push(performance.now() - start);
      assert(!name.endsWith("read") || read.equals(data));
    }
    console.log(times.join(" "));
  }
  await Promise.all([here.close(), far.close()]);
}

import(process.argv[2]).then((sdk) => serve(sdk, JSON.parse(process.argv[3])));
