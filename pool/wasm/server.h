/* SPDX-License-Identifier: MIT */
/* The loaded runtime. It only forks, and never sees a module, so no job leaves a trace in it. */
#ifndef SBX_POOL_WASM_SERVER_H
#define SBX_POOL_WASM_SERVER_H

/* Serves the worker until that closes its socket. Returns the exit status. */
int server_run(void);

#endif
