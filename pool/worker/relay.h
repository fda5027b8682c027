/* SPDX-License-Identifier: MIT */
/*
 * Carries bytes between an inner unix socket, whose peer is a command, and an outer one. Nothing
 * else crosses: descriptors that the command sends are dropped.
 */
#ifndef SBX_POOL_WORKER_RELAY_H
#define SBX_POOL_WORKER_RELAY_H

#include <event2/event.h>

struct relay;

/* Takes both sockets unless it fails. Calls ENDED, from the loop, once either side is done. */
struct relay *relay_new(struct event_base *loop, int *inner_fd, int *outer_fd,
			void (*ended)(void *owner, struct relay *relay), void *owner);
/* Takes NULL. */
void relay_free(struct relay *relay);
/* Closes a socket in which a command may have left descriptors. */
void relay_close_inner(int fd);

#endif
