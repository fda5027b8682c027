/* SPDX-License-Identifier: MIT */
/* Telling the policy's refusals from the file system's own, which share their errnos. */
#ifndef SBX_POOL_WORKER_FILES_REFUSAL_H
#define SBX_POOL_WORKER_FILES_REFUSAL_H

#include "pool/worker/files/operation.h"

/* What was tried with a path. */
enum use {
	USE_LOOK, /* stat */
	USE_READ,
	USE_WRITE, /* or create, if it is absent */
	USE_NAME,  /* make, move or remove its name */
};

bool refusal_is_policy(const struct operation *op, int errnum, enum use use, const char *path);
/* Sets the error "cannot ACTION PATH", as the policy's or as ERRNUM's, which has either sign. */
int refusal_report(struct operation *op, int errnum, enum use use, const char *action,
		   const char *path);
int refusal_by_policy(struct operation *op, const char *action, const char *path);

#endif
