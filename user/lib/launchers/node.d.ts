// SPDX-License-Identifier: MIT
// The parts of node that the launchers use, and that node's own types leave out.

declare namespace NodeJS {
  interface Module {
    _compile(source: string, filename: string): void;
  }
}

declare module "module" {
  interface Module {
    _compile(source: string, filename: string): void;
  }
  namespace Module {
    function _nodeModulePaths(folder: string): string[];
  }
}
