// SPDX-License-Identifier: MIT
/* sbx-wasm: runs and compiles WebAssembly modules with WasmEdge. docs/wasm.md has the design. */
#include <string.h>
#include <sys/prctl.h>

#include "pool/wasm/compile.h"
#include "pool/wasm/engine.h"
#include "pool/wasm/server.h"

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	prctl(PR_SET_NAME, WASM_PROGRAM);
	if (prctl(PR_SET_DUMPABLE, 0) || chdir("/") || engine_init()) {
		perror(WASM_PROGRAM);
		return 1;
	}
	if (!strcmp(mode, "serve"))
		return server_run();
	if (!strcmp(mode, "compile") || !strcmp(mode, "compile-metered"))
		return compile_into_cache(!strcmp(mode, "compile-metered"));
	fputs(WASM_PROGRAM ": only sbx starts this program\n", stderr);
	return 2;
}
