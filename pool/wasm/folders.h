/* SPDX-License-Identifier: MIT */
/*
 * The folders that WASI opens for a module in advance. They only lead to paths: the sandbox's
 * enforcer judges and reports each access, as for any command.
 */
#ifndef SBX_POOL_WASM_FOLDERS_H
#define SBX_POOL_WASM_FOLDERS_H

#include <stddef.h>
#include <wasmedge/wasmedge.h>

/* Notes the folders in the root, which the policy may not let a module list. -errno or 0. */
int folders_survey(void);
/* Gives WASI its arguments, environment and folders. CWD is the current one. Returns how many. */
size_t folders_start_wasi(WasmEdge_ModuleInstanceContext *wasi, const char *const *argv,
			  const char *const *env, const char *cwd);

#endif
