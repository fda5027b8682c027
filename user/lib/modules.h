/* SPDX-License-Identifier: MIT */
/* The client's part in running WebAssembly modules: their cache, which lies in the user's store. */
#ifndef SBX_LIB_MODULES_H
#define SBX_LIB_MODULES_H

#include "lib/sandbox.h"

/* Lets the next command on CONN use compiled code, unless PROGRAM is plainly no module. */
void modules_offer_cache(const struct sbx_sandbox *sandbox, struct connection *conn,
			 const char *program);
/* Counts the time of a module that was interpreted, and has it compiled once that adds up. */
void modules_note_exit(struct sbx_sandbox *sandbox, struct json_object *exit);

#endif
