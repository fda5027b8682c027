/* SPDX-License-Identifier: MIT */
/* A user's uid, gid and supplementary groups. */
#ifndef SBX_POOL_IDENTITY_H
#define SBX_POOL_IDENTITY_H

#include <stdbool.h>
#include <sys/types.h>

struct identity {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
};

/* Who is at the other end of a unix socket, as the kernel noted when it connected. */
int identity_of_peer(int fd, struct identity *identity, pid_t *pid);
int identity_copy(struct identity *copy, const struct identity *identity);
bool identity_equal(const struct identity *a, const struct identity *b);
/* Root sees everything, and others what is theirs. */
bool identity_may_see(const struct identity *identity, uid_t owner);
void identity_done(struct identity *identity);

#endif
