// SPDX-License-Identifier: MIT
// Runs cells in one scope. stdin is a socket: a line of JSON comes for each, and one goes.
// The inspector evaluates them as a browser's console does, so `const` may be declared again.
"use strict";

const inspector = require("node:inspector");
const net = require("node:net");
const readline = require("node:readline");
const stream = require("node:stream");
const util = require("node:util");
const vm = require("node:vm");

const TEXT_MAX = 1 << 20;
const IMAGES_MAX = 64;
const IMAGE_BYTES_MAX = 16 << 20;
const SIGNATURES = [
  ["89504e470d0a1a0a", "image/png"],
  ["ffd8ff", "image/jpeg"],
];
const IMPORT =
  /(?<![\w$.])import(?:(?=\s*\()|\b\s*(?:([\w$*{][\w$\s,*{}]*?)\s*from\s*)?(".+?"|'.+?');?)/g;

const socket = new net.Socket({ fd: 0 });
const session = new inspector.Session();
/** What the inspector and the cells reach through a global. */
const own = {
  /** @type {unknown} */
  value: undefined,
  start: () => {},
  /** @type {(name: string) => Promise<unknown>} */
  load: async (name) =>
    name === "sbx" ? { ...require(name), default: require(name) } : import(name),
};
/** @type {{type: string, data: string}[]} */
let images = [];
let count = 0;
/** @type {(error: Error) => void} */
let interrupt = () => {};

/** @param {unknown} value */
function showImage(value) {
  if (!(value instanceof Uint8Array)) {
    return false;
  }
  const start = Buffer.from(value.subarray(0, 8)).toString("hex");
  const kind = SIGNATURES.find(([signature]) => start.startsWith(signature));
  const taken = images.reduce((sum, image) => sum + (image.data.length * 3) / 4, 0);

  if (kind && images.length < IMAGES_MAX && taken + value.length <= IMAGE_BYTES_MAX) {
    images.push({ type: kind[1], data: Buffer.from(value).toString("base64") });
  } else if (kind) {
    console.error("sbx: an image is left out: a cell may show 64, of 16 MiB in all");
  }
  return Boolean(kind);
}

/** @param {unknown[]} values */
function display(...values) {
  values.filter((value) => !showImage(value)).forEach((value) => console.log(value));
}

/** @param {string} text */
function shorten(text) {
  const rest = text.length > TEXT_MAX ? "\n[the rest is left out]" : "";

  return text.slice(0, TEXT_MAX).split("\0").join("\\0") + rest;
}

/** @param {unknown} thrown */
function describe(thrown) {
  const text = util.inspect(thrown);
  const error = thrown instanceof Error ? thrown : { name: "Error", message: text };
  const lines = text.split("\n");
  const ours = /^ +at .*(node:(inspector|vm|internal|events)|evalmachine|\[snippet]|\(<anonymous>)/;

  return {
    name: shorten(String(error.name)),
    message: shorten(String(error.message)),
    traceback: shorten(lines.filter((line) => !ours.test(line)).join("\n") + "\n"),
  };
}

/**
 * The value that the inspector describes as REMOTE.
 * @param {{objectId?: string, value?: unknown, unserializableValue?: string}} remote
 */
function fetchValue({ objectId, value, unserializableValue }) {
  session.post("Runtime.evaluate", { expression: "$sbx", objectGroup: "cell" }, (error, found) =>
    session.post("Runtime.callFunctionOn", {
      objectId: found.result.objectId,
      functionDeclaration: "function (value) { this.value = value; }",
      arguments: [{ objectId, value, unserializableValue }],
    })
  );
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  return own.value;
}

/**
 * @param {string} source
 * @returns {Promise<{value: unknown}>}
 */
function evaluate(source) {
  const expression = `${source}\n//# sourceURL=cell-${count}`;
  const options = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };

  return new Promise((resolve, reject) => {
    interrupt = reject;
    own.start = () => {
      socket.write(" ");
      session.post("Runtime.evaluate", options, (error, /** @type {any} */ outcome) => {
        if (error) {
          reject(error);
        } else if (outcome.exceptionDetails) {
          reject(fetchValue(outcome.exceptionDetails.exception));
        } else {
          resolve({ value: fetchValue(outcome.result) });
        }
      });
    };
    // Only vm can stop a loop that never yields.
    vm.runInThisContext("$sbx.start()", { breakOnSigint: true });
  });
}

/** @param {string[]} match of IMPORT */
function importAsCall([, names = "", from]) {
  const loaded = `await $sbx.load(${from})`;
  const parts = names.match(/\{[^}]*\}|\*\s*as\s+[\w$]+|[\w$]+/g) || [];
  const patterns = parts.map((part) =>
    /^[{*]/.test(part)
      ? part.replace(/^\*\s*as/, "").replace(/\sas\s/g, ": ")
      : `{ default: ${part} }`
  );

  if (!from) {
    return "$sbx.load";
  }
  return patterns.map((pattern) => `var ${pattern} = ${loaded};`).join(" ") || `void (${loaded});`;
}

/** @param {string} source */
function compiles(source) {
  try {
    return Boolean(vm.compileFunction(`async () => {${source}\n}`, []));
  } catch (error) {
    return false;
  }
}

/**
 * A cell is no module, so its imports become calls. One where an "@" would do no harm is in a
 * string or a comment, and stays.
 * @param {string} source
 */
function rewriteImports(source) {
  /** @type {(choose: (match: string[], index: number) => string) => string} */
  const replace = (choose) => {
    let index = 0;

    return source.replace(IMPORT, (...match) => choose(match, index++));
  };
  /** @type {(probed: number) => boolean} */
  const isText = (probed) =>
    compiles(replace((match, index) => (index === probed ? "@" : "") + importAsCall(match)));

  return replace((match, index) => (isText(index) ? match[0] : importAsCall(match)));
}

/** @param {{code: string, cwd?: string, env: string[]}} request */
async function run({ code, cwd, env }) {
  count++;
  images = [];
  try {
    for (const [name, ...value] of env.map((pair) => pair.split("="))) {
      process.env[name] = value.join("=");
    }
    if (cwd) {
      process.chdir(cwd);
    }
    const { value } = await evaluate(rewriteImports(code));
    const isShown = value === undefined || showImage(value);

    return { value: isShown ? null : shorten(util.inspect(value)), images };
  } catch (error) {
    return { exception: describe(error), images };
  }
}

/** @param {{write(text: string, done: () => void): void}} output */
function flush(output) {
  return new Promise((resolve) => output.write("", () => resolve(undefined)));
}

async function serve() {
  session.connect();
  Object.defineProperty(process, "stdin", { value: stream.Readable.from([]) });
  Object.defineProperty(globalThis, "$sbx", { value: own });
  Object.assign(globalThis, { require, display });
  process.on("SIGINT", () => interrupt(new Error("Script execution was interrupted by `SIGINT`")));
  process.on("uncaughtException", (error) => console.error("Uncaught", error));
  for await (const line of readline.createInterface({ input: socket })) {
    const report = await run(JSON.parse(line));

    await Promise.all([flush(process.stdout), flush(process.stderr)]);
    socket.write(JSON.stringify(report) + "\n");
  }
  process.exit();
}

serve();
