/* SPDX-License-Identifier: MIT */
/* Making, removing and moving names. */
#ifndef SBX_POOL_WORKER_FILES_NAMES_H
#define SBX_POOL_WORKER_FILES_NAMES_H

#include "pool/worker/files/operation.h"

/* Makes the folders above PATH that are missing. */
int names_make_parents(struct operation *op, const char *path);

#endif
