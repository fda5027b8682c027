// SPDX-License-Identifier: MIT
// The parts of node that launcher.cjs uses. Node's own types are not in every build's package.

declare const process: {
  argv: string[];
  env: Record<string, string | undefined>;
  mainModule: unknown;
};

declare module "node:module" {
  class Module {
    constructor(id: string);
    filename: string;
    paths: string[];
    require: (id: string) => unknown;
    _compile(source: string, filename: string): void;
    static _nodeModulePaths(folder: string): string[];
    static register?: (hooks: string) => void;
  }
  export = Module;
}

declare module "node:fs" {
  function readFileSync(path: string, encoding: "utf8"): string;
}

declare module "node:net" {
  interface Socket {
    on(event: "data", listener: (text: string) => void): void;
    on(event: "error" | "close", listener: () => void): void;
    setEncoding(encoding: "utf8"): void;
    write(text: string): void;
  }
  function connect(path: string): Socket;
}

declare module "node:path" {
  function dirname(path: string): string;
  function resolve(path: string): string;
}

declare module "node:url" {
  function pathToFileURL(path: string): { href: string };
}

declare module "node:vm" {
  function compileFunction(source: string, parameters: string[]): unknown;
}
