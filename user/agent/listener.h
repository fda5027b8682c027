/* SPDX-License-Identifier: MIT */
/* The control socket. */
#ifndef SBX_AGENT_LISTENER_H
#define SBX_AGENT_LISTENER_H

#include <event2/event.h>

#include "base/error.h"

struct listener {
	int fd;
	int spare_fd;
	int lock_fd;
	bool per_user; /* set before listener_bind(): open to no group, and maybe made by systemd */
	bool inherited;
	char *path; /* canonical */
	dev_t device;
	ino_t inode;
	struct event *event;
	struct event *pause;
	/* Takes FD only on success. A failure is sent to the peer. */
	int (*accept)(void *context, int fd, struct sbx_error *err);
	void *context;
};

/* Opens the socket to this process's user and to GROUP, or for NULL to "sbx" if that exists. */
int listener_bind(struct listener *listener, const char *path, const char *group,
		  struct sbx_error *err);
int listener_serve(struct listener *listener, struct event_base *loop,
		   int (*accept)(void *context, int fd, struct sbx_error *err), void *context,
		   struct sbx_error *err);
/* Whether its path still leads to the socket. */
bool listener_is_in_place(const struct listener *listener);
/* Removes the socket. May be called twice. */
void listener_close(struct listener *listener);

#endif
