// SPDX-License-Identifier: MIT
#include "policy/watch.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "base/cleanup.h"

/* The user's other programs share the kernel's limit. */
#define FOLDERS_MAX 256
#define CHANGES                                                                        \
	(IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_ONLYDIR | IN_DONT_FOLLOW)
#define EVENT_SIZE_MAX (sizeof(struct inotify_event) + NAME_MAX + 1)
#define RESTART_READS_MAX 512

enum {
	NAMES,
	MOUNTS
};

struct watch {
	struct pollfd fds[2];
	pid_t owner; /* a forked child would take the owner's events away */
	int last;    /* the highest number that a folder has got */
	char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
};

struct watch *watch_new(void)
{
	struct watch *watch = malloc(sizeof(*watch));

	if (!watch)
		return NULL;
	watch->fds[NAMES] = (struct pollfd){ inotify_init1(IN_CLOEXEC | IN_NONBLOCK), POLLIN };
	watch->fds[MOUNTS] =
		(struct pollfd){ open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), POLLPRI };
	watch->owner = getpid();
	watch->last = 0;
	if (watch->fds[NAMES].fd >= 0 && watch->fds[MOUNTS].fd >= 0)
		return watch;
	watch_free(watch);
	return NULL;
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	close_fd(&watch->fds[NAMES].fd);
	close_fd(&watch->fds[MOUNTS].fd);
	free(watch);
}

bool watch_restart(struct watch *watch)
{
	if (watch->owner != getpid() || poll(watch->fds, ARRAY_SIZE(watch->fds), 0) < 0)
		return false;
	for (int i = 0; i < RESTART_READS_MAX; i++)
		if (read(watch->fds[NAMES].fd, watch->events, sizeof(watch->events)) < 0)
			return errno == EAGAIN;
	return false;
}

/* Other file systems can change without this kernel's doing. */
static bool is_local(const char *folder)
{
	struct statfs fs;

	return !statfs(folder, &fs) &&
	       (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == XFS_SUPER_MAGIC ||
		fs.f_type == BTRFS_SUPER_MAGIC || fs.f_type == TMPFS_MAGIC ||
		fs.f_type == OVERLAYFS_SUPER_MAGIC);
}

bool watch_add(struct watch *watch, const char *folder)
{
	int number = watch->last < FOLDERS_MAX && is_local(folder)
			     ? inotify_add_watch(watch->fds[NAMES].fd, folder, CHANGES)
			     : -1;

	watch->last = number > watch->last ? number : watch->last;
	return number >= 0;
}

bool watch_is_quiet(struct watch *watch, bool (*matters)(const void *context, const char *name),
		    const void *context)
{
	ssize_t size;

	if (watch->owner != getpid() || poll(watch->fds, ARRAY_SIZE(watch->fds), 0) < 0 ||
	    watch->fds[MOUNTS].revents)
		return false;
	if (!watch->fds[NAMES].revents)
		return true;
	/* If one read may not have got all events, a full recheck is quicker than reading on. */
	size = read(watch->fds[NAMES].fd, watch->events, sizeof(watch->events));
	if (size <= 0 || size + EVENT_SIZE_MAX > sizeof(watch->events))
		return false;
	for (const char *at = watch->events; at < watch->events + size;) {
		const struct inotify_event *event = (const struct inotify_event *)at;

		if (!event->len || matters(context, event->name))
			return false;
		at += sizeof(*event) + event->len;
	}
	return true;
}
