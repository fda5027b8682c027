// SPDX-License-Identifier: MIT
export { Client, type AuditOptions, type ConnectOptions, type Feed } from "./client.js";
export type * from "./commands.js";
export * from "./errors.js";
export type * from "./files.js";
export * from "./sandbox.js";
export type * from "./types.js";
