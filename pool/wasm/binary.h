/* SPDX-License-Identifier: MIT */
/* Reading a user's module, as far as sbx looks into one itself. */
#ifndef SBX_POOL_WASM_BINARY_H
#define SBX_POOL_WASM_BINARY_H

#include "base/buffer.h"

/*
 * Reads the regular file FD into an empty OUT, without its custom sections: one of those can hold
 * native code. Refuses all but a core module.
 */
int binary_read(int fd, struct buffer *out, struct sbx_error *err);

#endif
