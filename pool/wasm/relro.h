/* SPDX-License-Identifier: MIT */
/* Making the runtime cheap to fork. */
#ifndef SBX_POOL_WASM_RELRO_H
#define SBX_POOL_WASM_RELRO_H

/*
 * Most of the runtime's own pages are LLVM's relocated tables, which no module uses. A fork copies
 * an entry for each, and an exit frees it. This moves them into sealed files, whose pages a fork
 * skips. Where that fails, forks are only slower.
 */
void relro_move_to_files(void);

#endif
