/* SPDX-License-Identifier: MIT */
/* What the client, the worker and sbx-wasm all know of WebAssembly modules. */
#ifndef SBX_BASE_WASM_H
#define SBX_BASE_WASM_H

#include <stdbool.h>
#include <string.h>

#define WASM_MAGIC "\0asm"
#define WASM_MAGIC_SIZE 4
#define WASM_SUFFIX ".wasm"
#define WASM_SIZE_MAX (256U << 20)
/* A SHA-256 in hexadecimal, which names a module's compiled code in the cache. */
#define WASM_KEY_LENGTH 64

#define WASM_PROGRAM "sbx-wasm"
#define WASM_REMEDY \
	"install sbx-wasm, or build sbx with libwasmedge-dev, which `scripts/deps wasm` gets"

static inline bool wasm_has_suffix(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot && !strcmp(dot, WASM_SUFFIX);
}

static inline bool wasm_is_key(const char *text)
{
	return strlen(text) == WASM_KEY_LENGTH &&
	       strspn(text, "0123456789abcdef") == WASM_KEY_LENGTH;
}

/*
 * Executes `sbx-wasm MODE` from the installation's libexec/sbx, which is FOLDER_FD, through the
 * loader of its private WasmEdge if it has one. Returns the errno. Safe in a forked child.
 */
int wasm_exec(int folder_fd, const char *mode);

#endif
