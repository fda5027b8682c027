/* SPDX-License-Identifier: MIT */
/*
 * Carries bytes between an inner unix socket, whose peer is a command, and an outer one. Nothing
 * else crosses: descriptors that the command sends end here.
 */
#ifndef SBX_WORKER_CONDUIT_H
#define SBX_WORKER_CONDUIT_H

#include <event2/event.h>

struct conduit;

/* Takes both sockets unless it fails. Calls ENDED, from the loop, once either side is done. */
struct conduit *conduit_new(struct event_base *loop, int *inner_fd, int *outer_fd,
			    void (*ended)(void *owner, struct conduit *conduit), void *owner);
/* Takes NULL. */
void conduit_free(struct conduit *conduit);
/* Closes a socket in which a command may have left descriptors. */
void conduit_close_inner(int fd);

#endif
