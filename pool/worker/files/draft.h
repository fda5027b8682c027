/* SPDX-License-Identifier: MIT */
/* A file's new content. It has no name until it is complete, so a failure leaves nothing. */
#ifndef SBX_POOL_WORKER_FILES_DRAFT_H
#define SBX_POOL_WORKER_FILES_DRAFT_H

#include <sys/stat.h>

#include "pool/worker/files/operation.h"

struct draft {
	int fd; /* the content goes here */
	char *path;
	char *folder;
	mode_t mode;
	gid_t group;
	bool has_model; /* `mode` and `group` are set */
	bool beside;	/* it lies in `folder`, and not in the private /tmp */
	bool in_place;	/* a new file would lose the old one's owner or ACL */
};

#define DRAFT_INIT       \
	{                \
		.fd = -1 \
	}
void draft_done(struct draft *draft);
#define auto_draft auto_cleanup(draft_done)

/* For the file that PATH leads to, which must be writable or possible to create. */
int draft_open(struct operation *op, struct draft *draft, const char *path);
/* For the name PATH itself, which is to get a file like MODEL. */
int draft_open_like(struct operation *op, struct draft *draft, const char *path,
		    const struct stat *model);
int draft_commit(struct operation *op, struct draft *draft);

#endif
