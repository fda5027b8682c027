// SPDX-License-Identifier: MIT
#include "agent/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <sbx_bpf.h>

#include "agent/conn_quota.h"
#include "base/file.h"
#include "base/system.h"
#include "protocol/wire.h"

/* A connection that cannot even be refused would wake the loop without end. */
#define PAUSE_MS 50
/* Where systemd passes a socket. */
#define ACTIVATED_FD 3

static int refuse_taken(const char *path, struct sbx_error *err)
{
	return error_set(err, SBX_ERR_CONFLICT, "another agent serves %s", path);
}

/* systemd holds a user's socket without the lock. */
static bool is_listened_on(const struct sockaddr_un *address)
{
	auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	return !connect(fd, (const struct sockaddr *)address, sizeof(*address));
}

static int note_place(struct listener *listener, const char *path, struct sbx_error *err)
{
	struct stat st;

	listener->path = lstat(path, &st) ? NULL : realpath(path, NULL);
	if (!listener->path)
		return error_system(err, errno, "cannot listen on %s", path);
	listener->device = st.st_dev;
	listener->inode = st.st_ino;
	return 0;
}

bool listener_is_in_place(const struct listener *listener)
{
	struct stat st;

	return listener->path && !lstat(listener->path, &st) && st.st_dev == listener->device &&
	       st.st_ino == listener->inode;
}

static bool was_activated(void)
{
	return strtol(getenv("LISTEN_PID") ?: "", NULL, 10) == getpid() &&
	       !strcmp(getenv("LISTEN_FDS") ?: "", "1");
}

static int inherit(struct listener *listener, const char *path, struct sbx_error *err)
{
	listener->fd = ACTIVATED_FD;
	listener->inherited = true;
	if (fcntl(listener->fd, F_SETFD, FD_CLOEXEC) < 0 || fd_set_nonblocking(listener->fd))
		return error_system(err, errno, "cannot take the socket from systemd");
	return note_place(listener, path, err);
}

/*
 * The lock, not the socket, says whether an agent lives: a killed one leaves its socket behind.
 * Unlike flock(), lockf() does not pass to a child, which could outlive the agent with it.
 */
static int take_place(struct listener *listener, const char *path, struct sbx_error *err)
{
	auto_free char *folder = strdup(path);
	char lock[PATH_MAX];
	struct stat st;
	int ret = folder ? file_make_dirs(dirname(folder), 0755) : -ENOMEM;

	snprintf(lock, sizeof(lock), "%s.lock", path);
	if (!ret)
		listener->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (listener->lock_fd < 0) {
		ret = error_system(err, ret ?: errno, "cannot make %s", lock);
		if (geteuid())
			error_hint(err, "start sbxd as root, or give it a --socket of your own");
		return ret;
	}
	if (lockf(listener->lock_fd, F_TLOCK, 0) < 0)
		return refuse_taken(path, err);
	if (!lstat(path, &st) && S_ISSOCK(st.st_mode))
		unlink(path);
	return 0;
}

int listener_bind(struct listener *listener, const char *path, const char *group_name,
		  struct sbx_error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const bool has_group = !geteuid() && !listener->per_user;
	const struct group *group = has_group ? getgrnam(group_name ?: "sbx") : NULL;
	const unsigned int mark = SBX_AGENT_MARK;
	mode_t mask;
	int ret;

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
	    (int)sizeof(address.sun_path))
		return error_system(err, ENAMETOOLONG, "cannot listen on %s", path);
	if (group_name && !group && has_group)
		return error_set(err, SBX_ERR_INVALID, "there is no group \"%s\"", group_name);
	if (listener->per_user && was_activated())
		return inherit(listener, path, err);
	if (listener->per_user && is_listened_on(&address))
		return refuse_taken(path, err);
	ret = take_place(listener, path, err);
	if (ret)
		return ret;
	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	/* This needs a capability, but so does the bpf enforcer, which is what reads the mark. */
	setsockopt(listener->fd, SOL_SOCKET, SO_MARK, &mark, sizeof(mark));
	mask = umask(group ? 0117 : 0177);
	ret = bind(listener->fd, (struct sockaddr *)&address, sizeof(address));
	umask(mask);
	if (ret || (group && lchown(path, -1, group->gr_gid) < 0) ||
	    listen(listener->fd, SOMAXCONN) < 0)
		return error_system(err, errno, "cannot listen on %s", path);
	return note_place(listener, path, err);
}

static void on_pause_over(int fd, short what, void *context)
{
	struct listener *listener = context;

	event_add(listener->event, NULL);
}

static void refuse(int fd, const struct sbx_error *err)
{
	wire_refuse(fd, err);
	conn_quota_watch();
	close(fd);
}

/* The spare descriptor makes room to tell a caller that there is none. */
static bool refuse_for_lack_of_room(struct listener *listener, int errnum)
{
	struct sbx_error err;
	int fd;

	close_fd(&listener->spare_fd);
	fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	error_system(&err, errnum, "the agent cannot take a connection");
	if (fd >= 0)
		refuse(fd, &err);
	listener->spare_fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
	return fd >= 0;
}

static void on_connection(int listening_fd, short what, void *context)
{
	struct listener *listener = context;
	int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct sbx_error err;

	if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM) &&
	    !refuse_for_lack_of_room(listener, errno)) {
		struct timeval pause = clock_interval(PAUSE_MS);

		event_del(listener->event);
		evtimer_add(listener->pause, &pause);
	} else if (fd >= 0 && listener->accept(listener->context, fd, &err)) {
		refuse(fd, &err);
	}
}

int listener_serve(struct listener *listener, struct event_base *loop,
		   int (*accept)(void *context, int fd, struct sbx_error *err), void *context,
		   struct sbx_error *err)
{
	listener->spare_fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
	listener->accept = accept;
	listener->context = context;
	listener->event =
		event_new(loop, listener->fd, EV_READ | EV_PERSIST, on_connection, listener);
	listener->pause = evtimer_new(loop, on_pause_over, listener);
	if (!listener->event || !listener->pause || event_add(listener->event, NULL))
		return error_memory(err);
	return 0;
}

void listener_close(struct listener *listener)
{
	if (listener->event)
		event_free(take_ptr(&listener->event));
	if (listener->pause)
		event_free(take_ptr(&listener->pause));
	if (!listener->inherited && listener_is_in_place(listener))
		unlink(listener->path);
	free(take_ptr(&listener->path));
	close_fd(&listener->spare_fd);
	close_fd(&listener->fd);
	close_fd(&listener->lock_fd);
}
