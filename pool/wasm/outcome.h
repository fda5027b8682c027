/* SPDX-License-Identifier: MIT */
/* How a module's process ends: it tells the worker, and exits. */
#ifndef SBX_POOL_WASM_OUTCOME_H
#define SBX_POOL_WASM_OUTCOME_H

#include <wasmedge/wasmedge.h>

#include "base/error.h"

#define EXIT_OWN_FAILURE 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
/* As if by SIGABRT and SIGXCPU. */
#define EXIT_TRAP 134
#define EXIT_NO_FUEL 152

/* Global, since a process runs one module, and ends it from within WasmEdge's calls too. */
extern struct outcome {
	int fd;
	const char *name;			/* the command's */
	const WasmEdge_StatisticsContext *fuel; /* NULL unless it is counted */
	uint64_t fuel_limit;
	bool compiled;
	const char *limit; /* that was hit, or NULL */
} outcome;

__attribute__((noreturn)) void outcome_exit(int status);
__attribute__((noreturn)) void outcome_fail(int status, const char *format, ...) printf_like(2, 3);

#endif
