/* SPDX-License-Identifier: MIT */
/*
 * The guest's root. Each FUSE request becomes a call on a path of the host. Attributes are never
 * cached and each open is the host's, so a change from outside shows at once, and each open is
 * judged. Names are cached: a call that finds another file there has the kernel look again.
 */
#ifndef SBX_POOL_VM_GUEST_FUSE_H
#define SBX_POOL_VM_GUEST_FUSE_H

#include <linux/fuse.h>

#include "pool/vm/guest/nodes.h"

/* Takes FD. */
void fuse_init(int fd);
/* Serves the requests that wait. */
void fuse_serve(void);
void fuse_watch(struct watches *watches);
/* Serves VM_REPLY. */
void fuse_receive(const struct vm_frame *frame, const void *payload);
/* Whether no call waits for the host. */
bool fuse_is_idle(void);
/* Before a snapshot: notes what each open file is like. */
void fuse_survey_all(void);
/* In a clone: opens again what was open on the earlier host. */
void fuse_reopen_all(void);

/* Between fuse.c, which asks the host, and fuse_replies.c, which answers the kernel. */
struct request {
	uint64_t unique; /* 0 if the kernel did not ask */
	void (*finish)(struct request *request, const struct vm_reply *reply, size_t data_size);
	struct node *node; /* the kernel holds it for as long as the request */
	struct node *other_node;
	struct open_file *file;
	struct vm_call call;
	const char *name; /* both follow it in its allocation */
	const char *other_name;
};

void fuse_reply(uint64_t unique, int error, const void *head, size_t head_size, const void *data,
		size_t size);
/* Without a reply to the kernel. */
void fuse_close_handle(uint32_t handle);
/* For a folder that is mounted on, which has to exist whatever the host has. */
void fuse_reply_mount_point(uint64_t unique, struct node *parent, const char *name);

/* The host's data follows REPLY. */
typedef void finish_fn(struct request *request, const struct vm_reply *reply, size_t data_size);
finish_fn finish_plain, finish_entry, finish_attributes, finish_data, finish_link_text,
	finish_access, finish_write, finish_statfs, finish_list, finish_open, finish_create,
	finish_survey, finish_reopen, finish_remove, finish_rename;

#endif
