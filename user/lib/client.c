// SPDX-License-Identifier: MIT
/* Finding an agent: a named one, the system's, the user's own, or else a private one. */
#include "lib/client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "base/user_agent.h"
#include "lib/launch.h"
#include "lib/options.h"

#define RETRY_US 10000
/* For an agent that holds the user's socket to end, or to begin listening. */
#define HANDOVER_US 5000000
/* After `sbxd &`, the next command may run before that agent has made its socket. */
#define SYSTEM_GRACE_US 1000000
/* For a user's agent that may be suspended, where a private one would do. */
#define GREETING_MS 10000
#define GROUP_FILE_MAX (16U << 20)

const char *sbx_version(void)
{
	return SBX_VERSION;
}

const char *sbx_code_name(enum sbx_code code)
{
	return error_code_name(code);
}

/*
 * Whoever listens is sent commands and their stdio. A socket's folder may have changed hands since
 * it was checked or noted, unless it is the system's.
 */
static bool is_trusted(int fd, const char *path)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred listener;

	return !strcmp(path, SBX_DEFAULT_SOCKET) ||
	       (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &size) &&
		(!listener.uid || listener.uid == geteuid()));
}

static int dial(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
	    (int)sizeof(address.sun_path))
		return -ENAMETOOLONG;
	if (fd < 0 ||
	    TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return -errno;
	return is_trusted(fd, path) ? take_fd(&fd) : -EKEYREJECTED;
}

static int refuse_listener(const char *path, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_FORBIDDEN,
			    "another user listens at %s, or this caller has another user namespace",
			    path);

	error_hint(err, "only root's agent and your own can serve you");
	return ret;
}

static int dial_error(const char *path, int errnum, struct sbx_error *err)
{
	char text[128];
	int ret;

	if (errnum == EKEYREJECTED)
		return refuse_listener(path, err);
	ret = error_set(err, errnum == EACCES ? SBX_ERR_FORBIDDEN : SBX_ERR_UNAVAILABLE,
			"cannot reach an agent at %s: %s", path,
			strerror_r(errnum, text, sizeof(text)));
	error_hint(err, "%s",
		   errnum == EACCES
			   ? "its socket is open to root and the group sbx, and to no sandbox"
			   : "start one with `sudo sbxd`");
	return ret;
}

static void hang_up(struct sbx_client *client)
{
	/* A forked child of the caller may hold the socket too. */
	if (client->private)
		shutdown(client->agent.first.wire.fd, SHUT_RDWR);
	link_done(&client->agent);
	message_done(&client->hello);
	free(client->socket);
	if (client->private)
		TEMP_FAILURE_RETRY(waitpid(client->private, NULL, 0));
	*client = (struct sbx_client){ 0 };
}

/* umask() cannot ask without changing it, which other threads would notice. /proc is slower. */
static mode_t current_umask(void)
{
	auto_close int fd = -1;
	const char *line;
	char text[256] = "";

	if (__libc_single_threaded) {
		mode_t mask = umask(0777);

		umask(mask);
		return mask;
	}
	fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	line = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "\nUmask:") : NULL;
	return line ? strtoul(line + strlen("\nUmask:"), NULL, 8) : 022;
}

static int read_greeting(struct sbx_client *client, struct sbx_error *err)
{
	struct host *host = &client->host;
	struct json_object *hello;
	int ret;

	message_done(&client->hello);
	ret = connection_receive(&client->agent.first, -1, &client->hello, err)
		      ?: message_expect(&client->hello, "hello", err);
	if (ret)
		return ret;
	hello = client->hello.json;
	if (field_number(hello, "protocol") != PROTOCOL_VERSION)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "the agent, version %s, speaks another protocol",
				 field_text(hello, "version") ?: "unknown");
	snprintf(host->enforcer, sizeof(host->enforcer), "%s", field_text(hello, "enforcer") ?: "");
	host->landlock_abi = field_number(hello, "landlock_abi");
	host->limits = field_number(hello, "limits");
	host->supervises = field_flag(hello, "supervisor");
	return host->enforcer[0] ? 0
				 : error_set(err, SBX_ERR_PROTOCOL, "the agent names no enforcer");
}

int client_await(struct sbx_client *client, struct sbx_error *err)
{
	int ret = 0;

	pthread_mutex_lock(&client->greeting);
	if (!client->host.enforcer[0])
		ret = read_greeting(client, err);
	pthread_mutex_unlock(&client->greeting);
	return ret;
}

static int await_greeting(struct link *link, struct sbx_error *err)
{
	return client_await((struct sbx_client *)link, err);
}

const char *sbx_client_enforcer(const struct sbx_client *client)
{
	client_await((struct sbx_client *)client, NULL);
	return client->host.enforcer;
}

bool sbx_client_reports(const struct sbx_client *client, uint64_t policy_flags)
{
	if (client_await((struct sbx_client *)client, NULL))
		return false;
	return host_judges_in_kernel(&client->host) ||
	       (client->host.supervises && !(policy_flags & SBX_POLICY_NO_SUPERVISOR));
}

/* Waits for the greeting only if there is an ENFORCER to check. */
static int check_enforcer(struct sbx_client *client, const char *enforcer, struct sbx_error *err)
{
	int ret;

	if (!strcmp(enforcer, "auto"))
		return 0;
	ret = client_await(client, err);
	if (!ret && strcmp(enforcer, client->host.enforcer) != 0)
		return error_set(err, SBX_ERR_UNENFORCEABLE,
				 "the agent uses the %s enforcer, not %s", client->host.enforcer,
				 enforcer);
	return ret;
}

/* Takes FD, or passes it on if it is an error. */
static int take_connection(struct sbx_client *client, int fd)
{
	if (fd < 0)
		return fd;
	link_init(&client->agent, fd, "the agent");
	client->agent.await = await_greeting;
	pthread_mutex_init(&client->greeting, NULL);
	client->umask = current_umask();
	return 0;
}

static int join_running(struct sbx_client *client, const char *path, struct sbx_error *err)
{
	int fd = dial(path);

	if (take_connection(client, fd))
		return dial_error(path, -fd, err);
	if (!TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, GREETING_MS)))
		return error_set(err, SBX_ERR_TIMEOUT, "the agent at %s does not answer", path);
	return client_await(client, err);
}

/* Tries again if the agent ends before its greeting, or another starter's wins the socket. */
static int join_or_start(struct sbx_client *client, const char *path, const char *enforcer,
			 struct sbx_error *err)
{
	for (uint64_t until_us = clock_now_us() + HANDOVER_US;; usleep(RETRY_US)) {
		int fd = dial(path);
		int ret = take_connection(client, fd < 0 ? launch_user_agent(enforcer, err) : fd);

		if (ret)
			return ret;
		ret = client_await(client, err);
		if (ret == -EPERM)
			error_hint(err, "with another XDG_RUNTIME_DIR, this caller gets an agent "
					"of its own");
		if (!ret || (client->hello.json && ret != -EBUSY) || clock_now_us() > until_us)
			return ret;
		hang_up(client);
	}
}

/* Policies were planned for the first agent's enforcer, so the new agent must have the same. */
static int redial(struct link *link, struct sbx_error *err)
{
	const struct sbx_client *client = (const struct sbx_client *)link;
	auto_cleanup(hang_up) struct sbx_client next = { 0 };
	int ret = 0;

	if (client->per_user && user_agent_is_at(client->socket))
		ret = join_or_start(&next, client->socket, client->host.enforcer, err);
	else if (take_connection(&next, dial(client->socket)))
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the agent has ended, and no other serves %s", client->socket);
	ret = ret ?: check_enforcer(&next, client->host.enforcer, err);
	if (!ret && memcmp(&next.host, &client->host, sizeof(next.host)) != 0)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the agent was replaced by one that holds other rules");
	return ret ?: take_fd(&next.agent.first.wire.fd);
}

static void note_socket(struct sbx_client *client, const char *path)
{
	client->socket = path_absolute(path);
	client->agent.redial = client->socket ? redial : NULL;
}

/* How the user's agent differs from one that this process would start, or NULL. */
static const char *find_misfit(const struct sbx_client *client)
{
	struct json_object *theirs = field_get(client->hello.json, "traits", json_type_object);
	auto_json struct json_object *ours = user_agent_traits(secure_getenv("SBX_CONFIG"));

	if (field_flag(client->hello.json, "outdated"))
		return "a program or settings that have changed since";
	return user_agent_compare(ours, theirs);
}

int client_check_fit(const struct sbx_client *client, struct sbx_error *err)
{
	int ret;

	if (!client->misfit)
		return 0;
	ret = error_set(
		err, SBX_ERR_CONFLICT,
		"your agent at %s was started with %s, so it starts no sandbox for this caller",
		client->socket, client->misfit);
	if (field_flag(client->hello.json, "activated"))
		error_hint(err, "systemd starts it, with what `systemctl --user show-environment` "
				"shows and the groups of your first login");
	else
		error_hint(err,
			   "destroy its sandboxes, or `kill %" PRIu64 "`; with another "
			   "XDG_RUNTIME_DIR, this caller gets an agent of its own",
			   field_number(client->hello.json, "pid"));
	return ret;
}

/* With START, an agent that does not fit is asked to make way for one that does. */
static int connect_own(struct sbx_client *client, bool start, const char *enforcer,
		       struct sbx_error *err)
{
	auto_free char *path = NULL;
	int ret = user_agent_locate(start, &path, err);

	if (ret)
		return ret;
	ret = start ? join_or_start(client, path, enforcer, err) : join_running(client, path, err);
	if (!ret && start && find_misfit(client)) {
		int refusal =
			link_call(&client->agent, message_new("retire"), -1, "done", NULL, NULL);

		if (!refusal || refusal == -ECONNRESET) {
			hang_up(client);
			ret = join_or_start(client, path, enforcer, err);
		}
	}
	if (ret)
		return ret;
	/* An agent that was merely given this path with --socket has no traits. */
	client->per_user = field_get(client->hello.json, "traits", json_type_object);
	client->misfit = client->per_user ? find_misfit(client) : NULL;
	note_socket(client, path);
	return check_enforcer(client, enforcer, err);
}

/* Takes FD, which dial() returned for PATH. */
static int connect_to(struct sbx_client *client, int fd, const char *path, const char *enforcer,
		      struct sbx_error *err)
{
	if (take_connection(client, fd))
		return dial_error(path, -fd, err);
	note_socket(client, path);
	return check_enforcer(client, enforcer, err);
}

/* A static program has no getgrnam(). */
static bool may_use_system_agent(void)
{
	auto_buffer struct buffer groups = { 0 };
	const char *field = NULL;

	if (!geteuid())
		return true;
	buffer_add_text(&groups, "\n");
	if (!file_read(AT_FDCWD, "/etc/group", GROUP_FILE_MAX, &groups))
		field = strstr(groups.data, "\nsbx:");
	field = field ? strchr(field + strlen("\nsbx:"), ':') : NULL;
	return field && group_member(strtoul(field + 1, NULL, 10));
}

/*
 * Whether the system's agent is the caller's, although it does not listen just now. Sandboxes made
 * elsewhere would seem to vanish when it does. It leaves its lock file until the next boot.
 */
static bool expects_system_agent(void)
{
	uint64_t until_us = clock_now_us() + SYSTEM_GRACE_US;
	auto_free char *own = NULL;

	if (!may_use_system_agent())
		return false;
	if (!user_agent_locate(false, &own, NULL) && !access(own, F_OK))
		until_us = 0;
	while (access(SBX_DEFAULT_SOCKET ".lock", F_OK)) {
		if (clock_now_us() >= until_us)
			return false;
		usleep(RETRY_US);
	}
	return true;
}

static int find_agent(struct sbx_client *client, const struct sbx_connect_opts *opts,
		      struct sbx_error *err)
{
	const char *variable = secure_getenv("SBX_SOCKET");
	const char *from_env = variable && *variable ? variable : NULL;
	const char *named = opts->socket ?: from_env;
	const char *enforcer = opts->enforcer ?: "auto";
	bool start = opts->flags & SBX_CONNECT_START;
	bool shared = start || opts->flags & SBX_CONNECT_SHARED;
	int ret = host_check_enforcer_name(enforcer, err);
	int fd;

	if (ret)
		return ret;
	if (named && user_agent_is_at(named))
		return connect_own(client, start, enforcer, err);
	if (named)
		return connect_to(client, dial(named), named, enforcer, err);
	fd = dial(SBX_DEFAULT_SOCKET);
	if (fd < 0 && start && !expects_system_agent())
		return connect_own(client, true, enforcer, err);
	if (fd < 0 && start)
		fd = dial(SBX_DEFAULT_SOCKET);
	if (fd >= 0 || start) {
		ret = connect_to(client, fd, SBX_DEFAULT_SOCKET, enforcer, err);
		if (ret != -EOPNOTSUPP || shared)
			return ret;
	} else if (!connect_own(client, false, enforcer, NULL) && (shared || !client->misfit)) {
		return 0;
	}
	if (shared)
		return dial_error(SBX_DEFAULT_SOCKET, -fd, err);
	hang_up(client);
	return take_connection(client, launch_private_agent(enforcer, &client->private, err));
}

int sbx_connect(const struct sbx_connect_opts *given, struct sbx_client **out,
		struct sbx_error *err)
{
	struct sbx_connect_opts opts = { 0 };
	struct sbx_client *client;
	int ret = options_take(&opts, given,
			       SBX_CONNECT_SHARED | SBX_CONNECT_DEFER | SBX_CONNECT_START, err);

	if (ret)
		return ret;
	client = calloc(1, sizeof(*client));
	if (!client)
		return error_memory(err);
	ret = find_agent(client, &opts, err);
	if (!ret && !(opts.flags & SBX_CONNECT_DEFER))
		ret = client_await(client, err);
	if (ret) {
		sbx_disconnect(client);
		return host_check_outside(err) ?: ret;
	}
	*out = client;
	return 0;
}

int client_connect_private(struct sbx_client **out, struct sbx_error *err)
{
	struct sbx_client *client = calloc(1, sizeof(*client));
	int ret;

	if (!client)
		return error_memory(err);
	ret = take_connection(client, launch_private_agent("landlock", &client->private, err));
	ret = ret ?: client_await(client, err);
	if (ret)
		sbx_disconnect(client);
	else
		*out = client;
	return ret;
}

void sbx_disconnect(struct sbx_client *client)
{
	if (client)
		hang_up(client);
	free(client);
}
