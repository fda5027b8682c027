/* SPDX-License-Identifier: MIT */
/*
 * Where one command's calls are checked and answered. A thread takes callers from the worker until
 * the command ends, and each call has a thread of its own, so the program need not attend to any.
 */
#ifndef SBX_LIB_TOOLS_BROKER_H
#define SBX_LIB_TOOLS_BROKER_H

#include "lib/sandbox.h"
#include "lib/tools/tools.h"

/*
 * Returns the worker's end of the broker's socket. Closing that ends the broker. TOOLS may be NULL.
 */
int tool_broker_open(struct sbx_tools *tools, struct sbx_sandbox *sandbox, struct sbx_error *err);
/* Cancels all calls, and waits for them. */
void tool_brokers_close(struct sbx_tools *tools);

#endif
