/* SPDX-License-Identifier: MIT */
/* What running and compiling share: WasmEdge's settings and log, and the key of compiled code. */
#ifndef SBX_POOL_WASM_ENGINE_H
#define SBX_POOL_WASM_ENGINE_H

#include <wasmedge/wasmedge.h>

#include "base/buffer.h"
#include "base/wasm.h"

/* Comes before any call of WasmEdge. Returns -1 with errno set, or 0. */
int engine_init(void);
/* WATCH gets each line that WasmEdge logs from now on. Without one, they are dropped. */
void engine_watch_log(void (*watch)(const char *line));

/* Settings under which native code in a module is ignored. The process's end frees them. */
WasmEdge_ConfigureContext *engine_settings(bool metered);
/* Stands for the module, WasmEdge's build, this CPU's features and whether fuel is counted. */
void engine_key(const struct buffer *module, bool metered, char key[WASM_KEY_LENGTH + 1]);

#endif
