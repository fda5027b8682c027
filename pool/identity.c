// SPDX-License-Identifier: MIT
#include "pool/identity.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

int identity_of_peer(int fd, struct identity *identity, pid_t *pid)
{
	auto_free gid_t *groups = NULL;
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return -errno;
	size = 0;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno != ERANGE)
		return -errno;
	groups = malloc(size + 1);
	if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return -errno;
	*identity =
		(struct identity){ peer.uid, peer.gid, take_ptr(&groups), size / sizeof(gid_t) };
	*pid = peer.pid;
	return 0;
}

int identity_copy(struct identity *copy, const struct identity *identity)
{
	size_t size = identity->group_count * sizeof(gid_t);

	*copy = *identity;
	copy->groups = malloc(size + 1);
	if (!copy->groups)
		return -ENOMEM;
	memcpy(copy->groups, identity->groups, size);
	return 0;
}

bool identity_equal(const struct identity *a, const struct identity *b)
{
	return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
	       !memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t));
}

bool identity_may_see(const struct identity *identity, uid_t owner)
{
	return !identity->uid || identity->uid == owner;
}

void identity_done(struct identity *identity)
{
	free(take_ptr(&identity->groups));
}
