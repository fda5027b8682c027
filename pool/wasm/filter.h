/* SPDX-License-Identifier: MIT */
/*
 * Seccomp filters that list what sbx-wasm needs. Code that breaks out of WasmEdge still cannot
 * start a program or a process, or touch another process. Both return -errno or 0.
 */
#ifndef SBX_POOL_WASM_FILTER_H
#define SBX_POOL_WASM_FILTER_H

/* On top of the worker's filter, which lets clone3() pass only with its key. */
int filter_for_modules(void);
int filter_for_compiler(void);

#endif
