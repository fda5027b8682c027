// SPDX-License-Identifier: MIT
// The TypeScript SDK's tests. test_sdks.py runs them on the installed tarball, in each TEST_WAY.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { after, mock, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import * as sbx from "sbx-sandbox";

const { TEST_WAY: way, TEST_PORT: port, TEST_FOLDERS: folders = "" } = process.env;
const connect = way === "far" ? ["ssh", "build-host", "sbxctl", "serve"] : undefined;
/** More than a window. */
const BYTES = Buffer.alloc(10_000_000, '\0\xff\r\n#5\n{"id": 1}\n', "latin1");
const HOLD = "sleep 1000 & until pgrep -x sleep >/dev/null; do :; done; echo up; wait";
const client = await sbx.Client.create({ connect });

after(() => client.close());

function newFolder(): string {
  const folder = fs.mkdtempSync(`${folders}/`);
  const { uid, gid } = fs.statSync(folders);

  fs.chownSync(folder, uid, gid);
  return folder;
}

function open(options: sbx.SandboxOptions = {}): Promise<sbx.Sandbox> {
  return sbx.Sandbox.create({ folder: newFolder(), client, ...options });
}

/** For the few changes that nothing announces. */
async function waitUntil(condition: () => unknown): Promise<void> {
  for (const deadline = Date.now() + 30_000; !(await condition()); await pause(10)) {
    assert(Date.now() < deadline);
  }
}

async function readAll(process: sbx.Process): Promise<Buffer> {
  const parts = [];

  for await (const { data } of process) {
    parts.push(data);
  }
  return Buffer.concat(parts);
}

test("a result", async () => {
  await using box = await open();
  await box.files.mkdir("sub");
  const r = await box.commands.run("echo $A; pwd >&2; exit 3", { env: { A: "é" }, cwd: "sub" });
  assert.deepEqual([r.exitCode, r.stdout, r.stderr], [3, "é\n", `${box.folder}/sub\n`]);
  assert.deepEqual([r.sandbox, r.auditGap, r.truncated], [box.id, false, false]);
  assert.equal((await box.commands.run(["echo", "$A"])).stdout, "$A\n");
  assert((await box.commands.run("sleep 1000", { timeoutMs: 50 })).timedOut);
  assert((await box.commands.run("head -c 2000000 /dev/zero")).truncated);
});

test("policies as names, files and objects", async () => {
  const file = `${newFolder()}/policy.json`;
  fs.writeFileSync(file, '{"extends": "read-only"}');
  for (const policy of ["read-only", file, { extends: ["read-only"] }]) {
    await using box = await open({ policy });
    const [{ op, target }] = (await box.commands.run(": >file")).denials;
    assert.deepEqual([op, target], ["write", `${box.folder}/file`]);
  }
  await assert.rejects(open({ policy: { fss: {} } }), sbx.InvalidError);
  await assert.rejects(open({ polcy: "strict" } as object), /no option "polcy"/);
});

test("streams keep bytes and whole characters", async () => {
  await using box = await open();
  const texts: string[] = [];
  const stdin = "€".repeat(2_000_000);
  await box.commands.run("cat", { stdin, onStdout: (text) => texts.push(text) });
  assert(texts.join("") === stdin);
  const cat = await box.commands.start("cat", { stdin: true });
  const [read] = await Promise.all([
    readAll(cat),
    cat.write(BYTES),
    cat.write("end"),
    cat.closeStdin(),
  ]);
  assert(read.equals(Buffer.concat([BYTES, Buffer.from("end")])));
  assert.equal((await cat.wait()).exitCode, 0);
});

test("output that is not read holds up only its command", async () => {
  await using box = await open();
  const flood = await box.commands.start("head -c 30000000 /dev/zero; : >done");
  assert.equal((await box.commands.run("sleep 0.3; test -e done")).exitCode, 1);
  assert.equal((await readAll(flood)).length, 30_000_000);
  assert(await box.files.exists("done"));
});

test("a terminal and signals", async () => {
  await using box = await open();
  const shell = await box.commands.start("stty size; read a; stty size; exec cat", {
    pty: true,
    rows: 5,
  });
  let seen = "";
  for (const wanted of ["5 80", "7 9"]) {
    while (!seen.includes(wanted)) {
      seen += (await shell.read())!.data.toString();
    }
    await shell.resize(7, 9);
    await shell.write("\n");
  }
  await shell.kill("SIGTERM");
  assert.equal((await shell.wait()).signal, 15);
});

test("an abort kills the command, and interrupts a cell", async () => {
  await using box = await open();
  const [first, second] = [new AbortController(), new AbortController()];
  const aborting = (aborter: AbortController) => ({
    signal: aborter.signal,
    onStdout: () => aborter.abort(),
  });
  await assert.rejects(box.commands.run(HOLD, aborting(first)), { name: "AbortError" });
  assert.equal((await box.commands.run("pgrep -x sleep")).exitCode, 1);
  await assert.rejects(box.runCode("x = 7; print()\nwhile True: pass", aborting(second)), {
    name: "AbortError",
  });
  assert.equal((await box.runCode("x")).value, "7");
});

test("jobs", async () => {
  await using box = await open();
  await using feed = await box.commands.watchJobs();
  const job = await box.commands.background("cat; exec sleep 1000", { stdin: "up" });
  assert.equal((await feed.read())?.kind, "started");
  assert.equal((await job.output({ wait: true })).data.toString(), "up");
  await assert.rejects(job.wait({ timeoutMs: 10 }), sbx.TimedOutError);
  assert((await box.commands.jobs())[0].running);
  await job.kill();
  assert.equal((await job.wait()).exitCode, 137);
});

test("files", async () => {
  await using box = await open();
  const { files } = box;
  await files.write("a/b.c", ["one\n", Buffer.from("two\n")]);
  await files.edit("a/b.c", "two", "three");
  await files.rename("a", "d");
  assert.equal(await files.read("d/b.c"), "one\nthree\n");
  assert.equal((await files.grep("t.r", { include: "*.c" }))[0].line, 2);
  assert.match((await files.glob("**/*.c"))[0].path, /d\/b.c$/);
  assert((await files.stat("d/b.c")).mtimeMs > 0);
  await files.remove("d", { recursive: true });
  await files.write("odd\udcff😀", BYTES);
  assert.deepEqual(
    (await files.list()).map(({ path }) => path),
    ["odd\udcff😀"],
  );
  assert.equal(fs.readdirSync(box.folder, "buffer")[0][3], 0xff);
  const failing = function* () {
    yield BYTES.subarray(1);
    throw new RangeError();
  };
  await assert.rejects(files.write("odd\udcff😀", failing()), RangeError);
  assert((await files.readBytes("odd\udcff😀")).equals(BYTES));
  await assert.rejects(files.write(".envrc", BYTES), {
    name: "PolicyDeniedError",
    code: "policy_denied",
  });
  await assert.rejects(box.snapshot(), { code: "not_found", hint: /overlay/ });
});

test("folders", async () => {
  await using box = await open();
  const [local, deep] = [newFolder(), "d".repeat(120)];
  for (const name of [deep, ".git", ".vscode"]) {
    fs.mkdirSync(`${local}/${name}`);
    fs.writeFileSync(`${local}/${name}/é`, name === deep ? BYTES : "");
  }
  fs.writeFileSync(`${local}/run`, "true", { mode: 0o755 });
  fs.symlinkSync(`${deep}/é`, `${local}/inside`);
  assert.deepEqual(await box.files.upload(local), [".git", ".vscode"]);
  const script = "./run && ln run twin && ln -s /etc/passwd out && ln -s ../x up && mkfifo fifo";
  assert.equal((await box.commands.run(script)).exitCode, 0);
  assert.deepEqual(await box.files.download(".", `${local}/back`), ["fifo", "out", "up"]);
  assert.deepEqual(fs.readdirSync(`${local}/back`), [deep, "inside", "run", "twin"]);
  assert(fs.readFileSync(`${local}/back/inside`).equals(BYTES));
  fs.accessSync(`${local}/back/twin`, fs.constants.X_OK);
  await assert.rejects(box.files.download(".", `${local}/back`), /not empty/);
  await assert.rejects(box.files.download(".", `${local}/cut`, { maxBytes: 9 }), sbx.LimitError);
  await assert.rejects(box.files.upload(`${local}/absent`), { code: "ENOENT" });
});

test("a download writes nothing outside its folder", async () => {
  const bin = newFolder();
  const tar = '#!/bin/sh\nexec /usr/bin/tar -Pcf - --transform "$(cat rule)" link file\n';
  fs.writeFileSync(`${bin}/tar`, tar, { mode: 0o755 });
  const policy = {
    extends: "workspace",
    fs: { read: [bin] },
    env: { set: { PATH: `${bin}:/usr/bin` } },
  };
  await using box = await open({ policy });
  for (const name of ["../out", "link/sub", "absent/sub"]) {
    const parent = newFolder();
    await box.commands.run(`ln -sfn . link; : >file; echo 's,^file,${name},' >rule`);
    await assert.rejects(box.files.download(".", `${parent}/in`), /cannot unpack/);
    assert.deepEqual(fs.readdirSync(parent), []);
  }
});

test("a download leaves out the names that Windows would misread", async () => {
  await using box = await open();
  const [local, { platform }] = [newFolder(), process];
  const names = ["..\\out", ".git.", "GIT~1", "a:b"];
  await box.commands.run(["touch", "plain", ...names]);
  assert.deepEqual(await box.files.download(".", `${local}/here`), []);
  Object.defineProperty(process, "platform", { value: "win32" });
  try {
    assert.deepEqual(await box.files.download(".", `${local}/there`), names);
  } finally {
    Object.defineProperty(process, "platform", { value: platform });
  }
  assert.deepEqual(fs.readdirSync(`${local}/there`), ["plain"]);
});

test("overlays", async () => {
  await using box = await open({ workspace: "overlay" });
  await box.files.write("file", "first\n");
  const [snapshot, twin] = [await box.snapshot(), await box.fork()];
  await twin.files.write("file", "twin\n");
  const later = await sbx.Sandbox.create({ snapshot, client });
  assert.equal(await later.files.read("file"), "first\n");
  await later.discard();
  await client.removeSnapshot(snapshot);
  assert.match((await twin.patch()).toString(), /^\+twin$/m);
  assert.equal((await box.diff())[0].change, "added");
  await box.apply();
  assert.equal(fs.readFileSync(`${box.folder}/file`, "utf8"), "first\n");
  await assert.rejects(twin.apply(), sbx.ConflictError);
  await twin.discard();
});

test("code keeps its state, and calls host tools", async () => {
  const logged = mock.method(console, "error", () => {});
  const add = async ({ a, b }: { a: number; b: number }) => a + b;
  const leak = () => Promise.reject(new RangeError("a secret"));
  await using box = await open({ tools: { add, leak } });
  const run = (code: string) => box.runCode(code, { language: "node" });
  await run("const sum = await sbx.call('host', 'add', { a: 1, b: 2 })");
  assert.equal((await run("sum")).value, "3");
  assert.equal(
    (await run("await sbx.call('host', 'leak')")).exception?.message,
    "host: the tool raised RangeError",
  );
  assert.match(
    (await run("await sbx.call('host', 'toString')")).exception!.message,
    /no such tool/,
  );
  assert.equal((await run("Buffer.from('ffd8ff00', 'hex')")).images[0].data.length, 4);
  assert.equal(logged.mock.callCount(), 1);
  logged.mock.restore();
});

test("HTTP", async () => {
  await using box = await open({
    policy: { extends: "workspace", net: { http: [`POST localhost:${port}/`] } },
  });
  const { status, headers, body } = await box.http(`http://localhost:${port}/`, {
    method: "POST",
    body: BYTES,
  });
  assert.deepEqual([status, headers["x-method"]], [201, "POST"]);
  assert(body.reverse().equals(BYTES));
  await assert.rejects(box.http(`http://localhost:${port}/`), sbx.PolicyDeniedError);
});

test("questions and the audit feed", async () => {
  await using box = await open({
    ask: ({ target }) => (target.endsWith(".envrc") ? "once" : "no"),
  });
  const feed = await box.audit({ follow: true });
  assert.equal((await box.commands.run(": >.envrc")).exitCode, 0);
  assert.notEqual((await box.commands.run(": >.bashrc")).exitCode, 0);
  for await (const record of feed) {
    assert.equal(record.target, `${box.folder}/.bashrc`);
    break;
  }
});

test("a missing sbxctl", async () => {
  process.env.SBXCTL = "/nowhere/sbxctl";
  await assert.rejects(sbx.Sandbox.create(), { code: "not_installed", hint: /make install/ });
  delete process.env.SBXCTL;
});

test("a kept sandbox outlasts its client", async () => {
  const first = await sbx.Sandbox.create({
    folder: newFolder(),
    workspace: "overlay",
    keep: true,
    name: "mine",
    connect,
  });
  const snapshot = await first.snapshot();
  await first.files.write("file", "later");
  await first.close();
  const box = await sbx.Sandbox.attach("mine", { connect });
  assert(await box.files.exists("file"));
  await box.restore(snapshot);
  assert(!(await box.files.exists("file")));
  await client.removeSnapshot(snapshot);
  await box.destroy();
  await assert.rejects(sbx.Sandbox.attach(first.id, { connect }), sbx.NotFoundError);
});

if (connect) {
  test("a lost connection", async () => {
    for (const [signal, message] of [
      ["SIGKILL", /SIGKILL/],
      ["SIGSTOP", /silent/],
    ] as const) {
      const pid = `${newFolder()}/pid`;
      const noting = ["sh", "-c", `echo $$ >${pid}; echo welcome; exec "$@"`, "sh", ...connect];
      await using box = await sbx.Sandbox.create({ connect: noting, lostAfterMs: 1500 });
      await box.files.write("file", "text");
      const sleeper = await box.commands.start("sleep 1000");
      process.kill(Number(fs.readFileSync(pid, "utf8")), signal);
      await assert.rejects(sleeper.wait(), { name: "ConnectionLostError", message });
      await waitUntil(() => !fs.existsSync(box.folder));
      assert.deepEqual(await client.workspaces(), []);
    }
  });
}
