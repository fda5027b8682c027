/* SPDX-License-Identifier: MIT */
/* The list in a reply, which stays within one frame. */
#ifndef SBX_POOL_WORKER_FILES_ENTRIES_H
#define SBX_POOL_WORKER_FILES_ENTRIES_H

#include <sys/stat.h>

#include "pool/worker/files/operation.h"

/* A zeroed one is empty. */
struct entries {
	struct json_object *list;
	size_t bytes;
	uint64_t skipped;
	bool truncated;
};

/* Takes ENTRY. Sets `truncated` instead if there is no room for it. */
void entries_add(struct entries *entries, struct json_object *entry);
void entries_add_file(struct entries *entries, const char *path, const struct stat *st);
/* Moves the entries into the reply, by path and then by line. */
void entries_finish(struct entries *entries, struct operation *op);

#endif
