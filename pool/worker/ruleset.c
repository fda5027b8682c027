// SPDX-License-Identifier: MIT
#include "pool/worker/ruleset.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/system.h"
#include "protocol/spec.h"

#define FS_ON_FILES \
	(FS_EXECUTE | FS_WRITE_FILE | FS_READ_FILE | FS_TRUNCATE | FS_IOCTL_DEV | FS_RESOLVE_UNIX)

int ruleset_open(struct ruleset *ruleset)
{
	/* An older kernel accepts a longer struct as long as the rest is zero. */
	ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &ruleset->handled,
				   sizeof(ruleset->handled), 0);
	return ruleset->fd < 0 ? -errno : 0;
}

int ruleset_grant(struct ruleset *ruleset, int fd, uint64_t access)
{
	struct path_rule rule = { access & ruleset->handled.fs, fd };
	struct statx st;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &st) < 0)
		return -errno;
	if (!S_ISDIR(st.stx_mode))
		rule.access &= S_ISLNK(st.stx_mode) ? 0 : FS_ON_FILES;
	if (!rule.access)
		return 0;
	ruleset->digest += hash_mix(hash_mix(st.stx_ino, st.stx_dev_minor), rule.access);
	return syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PATH, &rule, 0) < 0 ? -errno : 0;
}

int ruleset_grant_path(struct ruleset *ruleset, const char *path, uint64_t access)
{
	auto_close int fd = access & ruleset->handled.fs ? open_exact(AT_FDCWD, path) : -1;

	return fd < 0 ? 0 : ruleset_grant(ruleset, fd, access);
}

int ruleset_grant_ports(struct ruleset *ruleset, unsigned int flags, uint64_t first, uint64_t last)
{
	uint64_t access = (flags & PORT_CONNECT ? NET_CONNECT_TCP | NET_CONNECT_UDP : 0) |
			  (flags & PORT_BIND ? NET_BIND_TCP | NET_BIND_UDP : 0);
	struct port_rule rule = { access & ruleset->handled.net, first };

	for (; rule.access && rule.port <= last && rule.port <= UINT16_MAX; rule.port++)
		if (syscall(SYS_landlock_add_rule, ruleset->fd, RULE_PORT, &rule, 0) < 0)
			return -errno;
	return 0;
}
