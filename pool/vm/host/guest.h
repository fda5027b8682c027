/* SPDX-License-Identifier: MIT */
/* The monitor's dealings with the guest, which is hostile: all that it sends is served here. */
#ifndef SBX_POOL_VM_HOST_GUEST_H
#define SBX_POOL_VM_HOST_GUEST_H

#include "pool/vm/host/errand.h"
#include "pool/vm/port.h"

#define GUEST_FILES_MAX 65536
#define GUEST_ERRANDS_MAX 4096

enum guest_state {
	GUEST_CLONED, /* and not yet started */
	GUEST_STARTING,
	GUEST_RUNNING,
	GUEST_PAUSING,
	GUEST_PAUSED,
};

struct query {
	struct guest *guest;
	uint64_t id;
	int fd;
};

struct guest {
	struct port port; /* first, for its handler */
	enum guest_state state;
	int root_fd;
	struct vm_command *commands;
	size_t errand_count;
	struct query queries[VM_QUERIES_MAX];
	char failure[VM_ERROR_SIZE];  /* in the guest's words */
	bool opened[GUEST_FILES_MAX]; /* a handle is a descriptor that is marked here */
};

/* Takes PORT_FD, but not ROOT_FD, the folder that the guest gets as its root. */
void guest_init(struct guest *guest, int port_fd, int root_fd);
/* Ends each command with the error WHY. */
void guest_done(struct guest *guest, const char *why);
void guest_watch(struct guest *guest, struct watches *watches);
/* Answers an errand. Takes FD, which may be -1. */
void guest_finish_errand(struct guest *guest, const struct vm_frame *frame, struct vm_reply reply,
			 int fd);
/* Runs it in this process. */
void guest_run_errand(struct guest *guest, const struct vm_frame *frame, const void *payload);

#endif
