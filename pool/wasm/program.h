/* SPDX-License-Identifier: MIT */
/* Finding a command's module as execvp() finds a program, and under the same rules. */
#ifndef SBX_POOL_WASM_PROGRAM_H
#define SBX_POOL_WASM_PROGRAM_H

#include <limits.h>

#include "base/field.h"

/* Opens the file that NAME stands for in the message ORDER, or ends the process. Sets PATH. */
int program_open(const char *name, const char *const *env, struct json_object *order,
		 char path[PATH_MAX]);

#endif
