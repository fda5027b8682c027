// SPDX-License-Identifier: MIT
// Runs a snippet as if it lay in the current folder, with a global `sbx` for calling tools.
"use strict";

const Module = require("node:module");
const fs = require("node:fs");
const path = require("node:path");
const url = require("node:url");
const vm = require("node:vm");

/**
 * @param {string} message
 * @param {string} code such as "policy_denied" or "not_found"
 */
function failure(message, code) {
  return Object.assign(new Error(message), { code });
}

/**
 * @param {string} socket
 * @param {string} line
 * @returns {Promise<string>} all that the host sent
 */
function exchange(socket, line) {
  return new Promise((resolve) => {
    const host = require("node:net").connect(socket);
    let reply = "";

    host.setEncoding("utf8");
    host.on("data", (text) => (reply += text));
    host.on("error", () => resolve(reply));
    host.on("close", () => resolve(reply));
    host.write(line);
  });
}

/**
 * @param {object} request
 * @returns {Promise<any>}
 */
async function ask(request) {
  const socket = process.env.SBX_TOOLS;

  if (!socket) {
    throw failure("this command has no tools: its policy has no tools section", "policy_denied");
  }
  const line = await exchange(socket, JSON.stringify(request) + "\n");
  if (!line.endsWith("\n")) {
    throw failure("the host did not answer", "unavailable");
  }
  const reply = JSON.parse(line);
  if (reply.kind === "error") {
    throw failure(reply.message, reply.code);
  }
  return reply.result;
}

const sbx = {
  /** @type {(server: string, tool: string, args?: object) => Promise<any>} */
  call: (server, tool, args = {}) => ask({ server, tool, arguments: args }),
  /** @type {(server: string, uri: string) => Promise<any>} */
  read: (server, uri) => ask({ server, resource: uri }),
  /** @type {(server: string) => Promise<object[]>} */
  tools: async (server) => (await ask({ server })).tools,
};

/** @param {string} source */
function compiles(source) {
  try {
    vm.compileFunction(source, ["exports", "require", "module", "__filename", "__dirname"]);
    return true;
  } catch (error) {
    return false;
  }
}

/**
 * @param {string} source
 * @param {string} name
 */
function runScript(source, name) {
  const main = new Module(".");

  main.filename = name;
  main.paths = Module._nodeModulePaths(path.dirname(name));
  main.require = (id) => (id === "sbx" ? sbx : Module.prototype.require.call(main, id));
  process.mainModule = main;
  main._compile(source, name);
}

/** @param {string} source */
function dataUrl(source) {
  return "data:text/javascript," + encodeURIComponent(source);
}

/**
 * @param {string} file
 * @param {string} name
 */
function runModule(file, name) {
  const main = url.pathToFileURL(name).href;
  const helper = dataUrl("export default sbx; export const { call, read, tools } = sbx;");
  const hooks = `
    import { readFileSync } from "node:fs";
    const [main, file, helper] = ${JSON.stringify([main, file, helper])};
    export const resolve = (id, context, next) => id === main || id === "sbx"
      ? { url: id === main ? main : helper, shortCircuit: true } : next(id, context);
    export const load = (id, context, next) => id === main
      ? { format: "module", source: readFileSync(file), shortCircuit: true } : next(id, context);`;

  // Before 18.19 there are no hooks, and a module can import only node's own.
  const hasHooks = typeof Module.register === "function";

  if (hasHooks) {
    Module.register(dataUrl(hooks));
  }
  return import(hasHooks ? main : dataUrl(fs.readFileSync(file, "utf8")));
}

function launch() {
  const [file] = process.argv.splice(2, 1);
  const name = (process.argv[1] = path.resolve("[snippet]"));
  const source = fs.readFileSync(file, "utf8").replace(/^\uFEFF?#!/, "//");
  const awaiting = /\bawait\b/.test(source) ? [`(async () => {${source}\n})();`] : [];
  const script = [...awaiting, source].find(compiles);

  Object.assign(globalThis, { sbx });
  // A syntax error in what is plainly no module is best reported by the script's parser.
  if (script === undefined && /\b(import|export)\b/.test(source)) {
    runModule(file, name);
  } else {
    runScript(script || awaiting[0] || source, name);
  }
}

launch();
