// SPDX-License-Identifier: MIT
/* Finding an agent, or starting a private one. */
#include "lib/client.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/install.h"
#include "base/path.h"
#include "lib/options.h"

/* Where a private agent expects its connection. */
#define PRIVATE_FD 3

const char *sbx_version(void)
{
	return SBX_VERSION;
}

const char *sbx_code_name(enum sbx_code code)
{
	return error_code_name(code);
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
	return take_fd(&fd);
}

static int dial_error(const char *path, int errnum, struct sbx_error *err)
{
	char text[128];
	int ret = error_set(err, errnum == EACCES ? SBX_ERR_FORBIDDEN : SBX_ERR_UNAVAILABLE,
			    "cannot reach an agent at %s: %s", path,
			    strerror_r(errnum, text, sizeof(text)));

	error_hint(err, "%s",
		   errnum == EACCES
			   ? "its socket is open to root and the group sbx, and to no sandbox"
			   : "start one with `sudo sbxd`");
	return ret;
}

#define AGENT_VARIABLES 5

/* The caller's other variables may hold secrets, of which no agent needs a copy. */
static void choose_variables(char *env[AGENT_VARIABLES + 1])
{
	static const char *const names[AGENT_VARIABLES] = { "HOME", "XDG_STATE_HOME", "SBX_CONFIG",
							    "SBX_DEBUG", "LD_LIBRARY_PATH" };

	for (size_t i = 0; i < AGENT_VARIABLES; i++) {
		char *value = secure_getenv(names[i]);

		if (value)
			*env++ = value - strlen(names[i]) - 1;
	}
	*env = NULL;
}

/* In a session of its own, so that the terminal's signals reach the command through the client. */
static int spawn_agent(const char *program, const char *enforcer, int fd, pid_t *pid)
{
	char *argv[] = { "sbxd", "--private", "--enforcer", (char *)enforcer, NULL };
	char *env[AGENT_VARIABLES + 1];
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int ret;

	choose_variables(env);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	ret = posix_spawn_file_actions_adddup2(&actions, fd, PRIVATE_FD);
	ret = ret ?: posix_spawn_file_actions_addclosefrom_np(&actions, PRIVATE_FD + 1);
	ret = ret ?: posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDWR, 0);
	ret = ret ?: posix_spawn_file_actions_adddup2(&actions, 0, 1);
	if (!ret && !getenv("SBX_DEBUG"))
		ret = posix_spawn_file_actions_adddup2(&actions, 0, 2);
	ret = ret ?: posix_spawn(pid, program, &actions, &attributes, argv, env);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -ret;
}

/* The agent explains what a filter refuses, but posix_spawn() itself may need clone3(). */
static int spawn_error(const char *program, int errnum, struct sbx_error *err)
{
	int ret;

	if (errnum != -EPERM || syscall(SYS_clone3, NULL, 0) == 0 || errno != EPERM)
		return error_system(err, errnum, "cannot start %s", program);
	ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			"no sandbox can start here: a seccomp filter refuses clone3");
	error_hint(err, "allow it, or give the container `--security-opt seccomp=unconfined`");
	return ret;
}

/* Returns the connection. */
static int start_private(struct sbx_client *client, const char *enforcer, struct sbx_error *err)
{
	auto_free char *program = install_find(INSTALL_AGENT);
	int ret = host_check_outside(err);
	int pair[2];

	if (ret)
		return ret;
	if (!program)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "no agent runs, and this installation lacks " INSTALL_AGENT);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start a private agent");
	ret = spawn_agent(program, enforcer, pair[1], &client->private);
	close(pair[1]);
	if (!ret)
		return pair[0];
	close(pair[0]);
	return spawn_error(program, ret, err);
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

/* Takes FD, or passes it on if it is an error. Waits for the greeting only to check an ENFORCER. */
static int greet(struct sbx_client *client, int fd, const char *enforcer, struct sbx_error *err)
{
	int ret;

	if (fd < 0)
		return fd;
	link_init(&client->agent, fd, "the agent");
	client->agent.await = await_greeting;
	pthread_mutex_init(&client->greeting, NULL);
	client->umask = current_umask();
	if (!strcmp(enforcer, "auto"))
		return 0;
	ret = client_await(client, err);
	if (!ret && strcmp(enforcer, client->host.enforcer) != 0)
		return error_set(err, SBX_ERR_UNENFORCEABLE,
				 "the agent uses the %s enforcer, not %s", client->host.enforcer,
				 enforcer);
	return ret;
}

/* Policies were planned for the first agent's enforcer, so the new agent must have the same. */
static int redial(struct link *link, struct sbx_error *err)
{
	const struct sbx_client *client = (const struct sbx_client *)link;
	auto_cleanup(hang_up) struct sbx_client next = { 0 };
	int fd = dial(client->socket);
	int ret;

	if (fd < 0)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the agent has ended, and no other serves %s", client->socket);
	ret = greet(&next, fd, client->host.enforcer, err);
	if (!ret && memcmp(&next.host, &client->host, sizeof(next.host)) != 0)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the agent was replaced by one that holds other rules");
	return ret ?: take_fd(&next.agent.first.wire.fd);
}

static int find_agent(struct sbx_client *client, const struct sbx_connect_opts *opts,
		      struct sbx_error *err)
{
	const char *variable = secure_getenv("SBX_SOCKET");
	const char *from_env = variable && *variable ? variable : NULL;
	const char *named = opts->socket ?: from_env;
	const char *enforcer = opts->enforcer ?: "auto";
	bool may_start = !named && !(opts->flags & SBX_CONNECT_SHARED);
	int ret = host_check_enforcer_name(enforcer, err);
	int fd;

	if (ret)
		return ret;
	fd = dial(named ?: SBX_DEFAULT_SOCKET);
	if (fd < 0 && !may_start)
		return dial_error(named ?: SBX_DEFAULT_SOCKET, -fd, err);
	if (fd >= 0) {
		ret = greet(client, fd, enforcer, err);
		client->socket = path_absolute(named ?: SBX_DEFAULT_SOCKET);
		client->agent.redial = client->socket ? redial : NULL;
		if (ret != -EOPNOTSUPP || !may_start)
			return ret;
		hang_up(client);
	}
	return greet(client, start_private(client, enforcer, err), "auto", err);
}

int sbx_connect(const struct sbx_connect_opts *given, struct sbx_client **out,
		struct sbx_error *err)
{
	struct sbx_connect_opts opts = { 0 };
	struct sbx_client *client;
	int ret = options_take(&opts, given, SBX_CONNECT_SHARED | SBX_CONNECT_DEFER, err);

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
	ret = greet(client, start_private(client, "landlock", err), "landlock", err);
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
