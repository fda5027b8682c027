/* SPDX-License-Identifier: MIT */
/*
 * Empty folders for clients that have none on this machine. A sandbox works in an overlay of one,
 * so discarding that removes all that it wrote.
 */
#ifndef SBX_SERVE_SCRATCH_H
#define SBX_SERVE_SCRATCH_H

#include <stdbool.h>

#include "base/error.h"

/* The caller frees PATH. Returns a descriptor, until whose closing no sweep takes the folder. */
int scratch_make(char **path, struct sbx_error *err);
bool scratch_holds(const char *path);
/* Removes what ended sandboxes have left, also those of a server that was killed. */
void scratch_sweep(void);

#endif
