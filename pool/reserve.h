/* SPDX-License-Identifier: MIT */
/*
 * A network namespace that is made ahead of time: that is the slowest step of a cold start, and the
 * same for every policy. No process has been in it, and it goes to one sandbox only.
 */
#ifndef SBX_POOL_RESERVE_H
#define SBX_POOL_RESERVE_H

#include <event2/event.h>
#include <stdbool.h>

struct reserve {
	struct event *refill; /* NULL if none is kept */
	int network_fd;
};

/* It takes CAP_SYS_ADMIN. After a failure, here or later, a sandbox makes its own. */
void reserve_open(struct reserve *reserve, struct event_base *loop);
void reserve_close(struct reserve *reserve);
/* Returns the namespace, which the caller closes, or -1. */
int reserve_take(struct reserve *reserve);
/* Making the next one holds the agent up, so it is put off while clients are BUSY. */
void reserve_note_demand(struct reserve *reserve, bool busy);

#endif
