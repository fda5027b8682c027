/* SPDX-License-Identifier: MIT */
/* A file operation, in the confined child that carries it out. */
#ifndef SBX_POOL_WORKER_FILES_OPERATION_H
#define SBX_POOL_WORKER_FILES_OPERATION_H

#include <stdatomic.h>

#include "pool/worker/files/limits.h"

struct operation {
	struct json_object *request;
	struct json_object *reply;
	struct sbx_error *err;
	bool masked;	     /* mounts cover denied paths */
	bool sealed;	     /* mounts keep the other paths read-only and unmovable */
	bool may_look_ahead; /* no limit counts threads, and reading a file causes no report */
	_Atomic uint64_t *moved_us; /* when data last moved; the worker reads it */
};

/* The socket that carries the content of a read or a write. */
#define OPERATION_DATA_FD STDIN_FILENO

/* content.c */
int operation_read(struct operation *op);
int operation_write(struct operation *op);
int operation_edit(struct operation *op);
/* entries.c */
int operation_stat(struct operation *op);
int operation_exists(struct operation *op);
/* search.c */
int operation_list(struct operation *op);
int operation_glob(struct operation *op);
/* grep.c */
int operation_grep(struct operation *op);
/* names.c */
int operation_mkdir(struct operation *op);
int operation_remove(struct operation *op);
int operation_rename(struct operation *op);

#endif
