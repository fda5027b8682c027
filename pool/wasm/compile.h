/* SPDX-License-Identifier: MIT */
/*
 * Compiling a module into the user's cache, outside any sandbox. Only a confined child parses the
 * module's code, and what it writes is stored under that module's key, whatever it is.
 */
#ifndef SBX_POOL_WASM_COMPILE_H
#define SBX_POOL_WASM_COMPILE_H

#include <stdbool.h>

/* wasm_start.h has its descriptors. Returns the exit status. */
int compile_into_cache(bool metered);

#endif
