// SPDX-License-Identifier: MIT
/* Unix sockets that have a path. */
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "pool/worker/supervisor/handlers.h"

#define OWN_SOCKETS_MAX 4096
/* For a socket whose creating command is not known. */
#define CMD_CGROUP_UNKNOWN UINT64_MAX

/* The latest sockets that were bound in the sandbox, which any of its commands may use. */
static struct own_socket {
	uint64_t device;
	uint64_t inode;
	uint64_t born_ns; /* since inode numbers are reused */
	uint64_t cmd_cgroup;
} own_sockets[OWN_SOCKETS_MAX];
static size_t own_count;
static pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;

static struct own_socket identify(const struct place *place)
{
	const struct statx *st = &place->st;

	return (struct own_socket){ (uint64_t)st->stx_dev_major << 32 | st->stx_dev_minor,
				    st->stx_ino,
				    st->stx_btime.tv_sec * 1000000000ULL + st->stx_btime.tv_nsec };
}

/* Needs the lock. */
static struct own_socket *find_own(struct own_socket wanted)
{
	for (size_t i = 0; i < own_count && i < OWN_SOCKETS_MAX; i++)
		if (own_sockets[i].device == wanted.device && own_sockets[i].inode == wanted.inode)
			return &own_sockets[i];
	return NULL;
}

static void remember(struct call *call, const struct place *place)
{
	struct own_socket socket = identify(place);

	socket.cmd_cgroup = cmd_cgroup_id_of(supervisor.setting.cgroups, call->caller.tid)
				    ?: CMD_CGROUP_UNKNOWN;
	pthread_mutex_lock(&own_lock);
	*(find_own(socket) ?: &own_sockets[own_count++ % OWN_SOCKETS_MAX]) = socket;
	pthread_mutex_unlock(&own_lock);
}

/* The cgroup of the command that made the socket, or 0 for one from outside. */
static uint64_t maker_of(const struct place *place)
{
	struct own_socket wanted = identify(place);
	const struct own_socket *found;
	uint64_t cmd_cgroup;

	pthread_mutex_lock(&own_lock);
	found = find_own(wanted);
	cmd_cgroup = found && found->born_ns == wanted.born_ns ? found->cmd_cgroup : 0;
	pthread_mutex_unlock(&own_lock);
	return cmd_cgroup;
}

void sockets_forget(void)
{
	pthread_mutex_lock(&own_lock);
	own_count = 0;
	pthread_mutex_unlock(&own_lock);
}

struct address {
	struct sockaddr_un named;
	char end; /* a path may fill all of its field */
	socklen_t size;
	int fd;
};

/* Returns whether it has a path. */
static bool read_address(struct call *call, struct address *address)
{
	*address = (struct address){ .size = (socklen_t)call_rest(call, 2), .fd = -1 };
	return address->size >= offsetof(struct sockaddr_un, sun_path) &&
	       address->size <= sizeof(address->named) &&
	       !caller_read(&call->caller, call_rest(call, 1), &address->named, address->size) &&
	       address->named.sun_family == AF_UNIX && address->named.sun_path[0];
}

static const char *path_of(const struct address *address)
{
	return (const char *)address + offsetof(struct sockaddr_un, sun_path);
}

/* Rewrites ADDRESS to go through /proc: to the file FD or, with a NAME, into that folder. */
static int pin_address(struct address *address, int fd, const char *name)
{
	char path[FD_NAME_SIZE];
	int size = snprintf(address->named.sun_path, sizeof(address->named.sun_path), "%s%s%s",
			    fd_path(path, fd), name ? "/" : "", name ?: "");

	address->size = sizeof(address->named);
	return size < (int)sizeof(address->named.sun_path) ? 0 : -ENAMETOOLONG;
}

/*
 * A socket keeps the address that it was bound to, and programs ask for it. So the path is walked a
 * second time, and names_lock makes sure that it ends at the same place.
 */
static int bind_judged(struct call *call, struct place *place, struct address *address)
{
	auto_close int cwd = caller_fd(&call->caller, AT_FDCWD);
	int ret = cwd < 0 ? cwd : (int)result_of(fchdir(cwd));

	if (ret && *path_of(address) != '/')
		return ret;
	ret = place_find_here(call, place, path_of(address));
	if (ret == -EACCES)
		judge_blocked(call, place, SBX_OP_WRITE, SBX_RIGHT_WRITE);
	if (!ret && (place_type(place) || place_is_dots(place)))
		return -EADDRINUSE;
	ret = ret ?: judge_creation(call, place, S_IFSOCK);
	ret = ret ?: caller_adopt_umask(&call->caller);
	if (!ret && place->through_proc)
		ret = pin_address(address, place->dir_fd, place->name);
	if (ret || !call_is_pending(call))
		return ret ?: -ESRCH;
	return (int)result_of(bind(address->fd, (struct sockaddr *)&address->named, address->size));
}

long serve_bind(struct call *call)
{
	PLACE(place);
	auto_close int fd = -1;
	struct address address;
	bool has_path = read_address(call, &address);
	/* A second thread that swaps the address gets only an abstract name, which is no file. */
	int ret = address.named.sun_family == AF_UNIX ? judge_unix_bind(call) : 0;

	if (ret || !has_path)
		return ret ?: serve_inet_bind(call);
	address.fd = fd = caller_fd(&call->caller, (int)call_rest(call, 0));
	if (fd < 0)
		return fd;
	pthread_rwlock_wrlock(&supervisor.names_lock);
	ret = bind_judged(call, &place, &address);
	if (!ret && !place_look(&place) && place_type(&place) == S_IFSOCK)
		remember(call, &place);
	pthread_rwlock_unlock(&supervisor.names_lock);
	return chdir("/") < 0 ? -errno : ret;
}

static long connect_pinned(void *context)
{
	const struct address *address = context;

	return result_of(
		connect(address->fd, (const struct sockaddr *)&address->named, address->size));
}

/* Programs remove a stale socket, and recognise one by ECONNREFUSED. */
static bool is_stale(struct address *address)
{
	auto_close int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	address->fd = probe;
	return connect_pinned(address) == -ECONNREFUSED;
}

/* Whether the command's own domain lets it connect, so that the server sees who it is. */
static bool may_connect_itself(struct call *call, uint64_t maker)
{
	return !(supervisor.flags & SPEC_SOCKET_RULES) || maker == CMD_CGROUP_UNKNOWN ||
	       (maker && maker == cmd_cgroup_id_of(supervisor.setting.cgroups, call->caller.tid));
}

long serve_connect(struct call *call)
{
	PLACE(place);
	auto_close int fd = -1;
	struct address address;
	uint64_t maker;
	int ret;

	if (!read_address(call, &address))
		return serve_inet_connect(call);
	ret = find_path(call, &place, AT_FDCWD, path_of(&address), FIND_FOLLOW, SBX_OP_CONNECT);
	if (ret || place_type(&place) != S_IFSOCK)
		return ret ?: place_type(&place) ? -ECONNREFUSED : -ENOENT;
	pin_address(&address, place.fd, NULL);
	/* A server that is being bound is remembered before this lock is free. */
	pthread_rwlock_rdlock(&supervisor.names_lock);
	maker = maker_of(&place);
	pthread_rwlock_unlock(&supervisor.names_lock);
	if (!maker && is_stale(&address))
		return -ECONNREFUSED;
	ret = maker ? 0 : judge(call, &place, SBX_OP_CONNECT, SBX_RIGHT_UNIX, USE_CONTENT);
	if (ret || may_connect_itself(call, maker))
		return ret ?: CALL_CONTINUE;
	address.fd = fd = caller_fd(&call->caller, (int)call_rest(call, 0));
	return fd < 0 ? fd : call_wait(call, connect_pinned, &address);
}
