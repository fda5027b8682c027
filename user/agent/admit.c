// SPDX-License-Identifier: MIT
#include "agent/admit.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"

#define STATUS_MAX (1U << 20)

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

static const struct {
	const char *link;
	const char *what;
} views[] = {
	{ "ns/user", "user namespace" }, { "ns/mnt", "mount namespace" },
	{ "ns/pid", "PID namespace" },	 { "ns/net", "network namespace" },
	{ "root", "root directory" },
};

struct inode_id {
	uint64_t device;
	uint64_t inode;
	uint64_t mount;
};

static bool identify(int dir_fd, const char *path, struct inode_id *id)
{
	struct statx st;

	/* DONT_SYNC: the peer's root could be on a file system that never answers. */
	if (statx(dir_fd, path, AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &st) < 0)
		return false;
	*id = (struct inode_id){ makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino,
				 st.stx_mnt_id };
	return true;
}

/* Returns what differs, or NULL. */
static const char *compare_views(pid_t pid)
{
	static struct inode_id own[ARRAY_SIZE(views)];
	auto_close int peer = -1;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	peer = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (peer < 0)
		return "PID namespace";
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		struct inode_id theirs;

		snprintf(path, sizeof(path), "/proc/self/%s", views[i].link);
		/* A kernel without some kind of namespace has no link for it. */
		if (!own[i].inode && !identify(AT_FDCWD, path, &own[i]) && errno == ENOENT)
			continue;
		if (!identify(peer, views[i].link, &theirs) || theirs.device != own[i].device ||
		    theirs.inode != own[i].inode || theirs.mount != own[i].mount)
			return views[i].what;
	}
	return NULL;
}

/* Without privileges, a process must set no_new_privs before it confines itself. */
static bool is_more_confined(pid_t pid)
{
	auto_buffer struct buffer status = { 0 };
	char path[48];

	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0)
		return false;
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return file_read(AT_FDCWD, path, STATUS_MAX, &status) ||
	       !strstr(status.data, "\nNoNewPrivs:\t0");
}

/* Since 6.5 the kernel can vouch that the ID was not given to another process meanwhile. */
static bool peer_has_ended(int fd)
{
	socklen_t size = sizeof(int);
	auto_close int pidfd = -1;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) < 0)
		return errno != ENOPROTOOPT;
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN }, 1, 0)) != 0;
}

static uint64_t network_of(int fd)
{
	socklen_t size = sizeof(uint64_t);
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
	return cookie;
}

/* An accepted socket is in the network namespace of the connecting socket, whoever holds it now. */
static bool is_on_own_network(int fd)
{
	static uint64_t own;

	if (!own) {
		auto_close int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

		own = network_of(probe);
	}
	return own && network_of(fd) == own;
}

/* Each check opens a descriptor, and would blame the caller if the agent had none left. */
static int check_room(int fd)
{
	auto_close int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? -errno : 0;
}

int admit(int fd, enum admission whom, struct identity *identity, struct sbx_error *err)
{
	const char *differs;
	pid_t pid = 0;
	int ret = check_room(fd) ?: identity_of_peer(fd, identity, &pid);

	if (ret)
		return error_system(err, ret, "cannot identify the caller");
	differs = is_on_own_network(fd) ? compare_views(pid) : "network namespace";
	if (!differs && whom == ADMIT_UNCONFINED_OWNER && is_more_confined(pid))
		differs = "setting of no_new_privs";
	if (whom != ADMIT_ALL && (identity->uid != geteuid() || identity->gid != getegid())) {
		ret = error_set(err, SBX_ERR_FORBIDDEN, "this agent serves only uid %u with gid %u",
				geteuid(), getegid());
	} else if (differs || peer_has_ended(fd)) {
		ret = error_set(err, SBX_ERR_FORBIDDEN,
				"the agent refuses a caller in a sandbox or with another %s",
				differs ?: "process");
		error_hint(err, "call it from the host, or start an agent where the caller runs");
	}
	if (ret)
		identity_done(identity);
	return ret;
}
