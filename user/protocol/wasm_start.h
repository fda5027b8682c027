/* SPDX-License-Identifier: MIT */
/*
 * How a worker uses `sbx-wasm serve`, the runtime. That has a packet socket as WASM_FD_CONTROL and
 * as its stderr. Once loaded, it sends WASM_READY: any other text says why it could not start. For
 * each struct wasm_fork it then makes a child of the worker, which runs one module.
 *
 * On its own socket, that child exchanges these messages with the worker:
 *
 *   hello  ->  pid
 *   run    <-  argv, env, cwd, umask, the limits, [terminal], [cache], [modules_only], and without
 *              a supervisor `landlock_alone` and [runnable]; its stdio, and any Landlock ruleset
 *   opened ->  key, path. Nothing after this message is trusted
 *   code   <-  the compiled module, if there is one. Sent only if `run` had `cache`
 *   ended  ->  status, cpu_us, resident_kib, [fuel_used], compiled, [limit], [error]
 */
#ifndef SBX_PROTOCOL_WASM_START_H
#define SBX_PROTOCOL_WASM_START_H

#include <stdint.h>

#define WASM_FD_CONTROL 3
/* It changes with the protocol: an upgrade may replace sbx-wasm under a running worker. */
#define WASM_READY "sbx-wasm 1"

/* Comes with the child's socket, and then any cgroup to start it in. */
struct wasm_fork {
	uint64_t key[2]; /* of the worker's seccomp filter, for clone3() */
};

/* `sbx-wasm compile` and `compile-metered` read the module from stdin, and get this too. */
#define WASM_FD_CACHE 3

#endif
