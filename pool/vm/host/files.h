/* SPDX-License-Identifier: MIT */
/*
 * The guest's file calls, made in the sandbox, where the host's enforcer judges them like those of
 * any command. The guest keeps all state but the open files, so any process can make a call.
 */
#ifndef SBX_POOL_VM_HOST_FILES_H
#define SBX_POOL_VM_HOST_FILES_H

#include "base/buffer.h"
#include "pool/vm/protocol.h"

struct file_call {
	const struct vm_call *head;
	const char *path;
	const char *other;
	const char *data;
	size_t data_size;
};

/* Returns -EPROTO or 0. */
int file_call_parse(const void *payload, size_t size, struct file_call *call);
/*
 * FD is the file that the call's handle stands for, or -1. Data for the guest is added to OUT.
 * The result of VM_OPEN is a descriptor, which the caller owns.
 */
struct vm_reply file_call_make(const struct file_call *call, int root_fd, int fd,
			       struct buffer *out);

#endif
