// SPDX-License-Identifier: MIT
#include "pool/sidecar.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/system.h"
#include "pool/privdrop.h"
#include "protocol/proxy_start.h"

#define SIDECARS_MAX 64
#define FD_PROGRAM PROXY_FD_END

struct sidecar {
	struct instance *instance;
	enum program program;
	int pidfd;
	struct event *exited;
	struct channel *control; /* of sbx-fetch */
	struct sidecar *prev, *next;
};

static void sidecar_free(struct sidecar *sidecar)
{
	DL_DELETE(sidecar->instance->sidecars, sidecar);
	if (sidecar->exited)
		event_free(sidecar->exited);
	channel_free(sidecar->control);
	close_fd(&sidecar->pidfd);
	free(sidecar);
}

static void on_exited(int fd, short what, void *sidecar)
{
	siginfo_t info;

	waitid(P_PIDFD, fd, &info, WEXITED | WNOHANG);
	sidecar_free(sidecar);
}

/* With no_new_privs and no capability, not even uid 0 gains one from exec. */
static __attribute__((noreturn)) void run(const struct instance *instance, enum program program,
					  int fds[FD_PROGRAM + 1])
{
	const struct pool_env *env = instance->context->env;
	char *argv[] = { (char *)pool_env_program_name(program), NULL };
	int ret = privdrop_descriptors(fds, FD_PROGRAM + 1);
	struct sbx_error err;

	if (!ret && !env->user_namespace)
		ret = privdrop_keyring() ?: privdrop_identity(&instance->config->identity);
	ret = ret ?: privdrop_capabilities(NULL, 0);
	if (!ret && !prctl(PR_SET_DUMPABLE, 0) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		execveat(FD_PROGRAM, "", argv, env->proxy_env, AT_EMPTY_PATH);
	error_system(&err, ret ?: errno, "cannot run %s", argv[0]);
	wire_refuse(fds[program == PROGRAM_FETCH ? PROXY_FD_CLIENT : PROXY_FD_CONTROL], &err);
	_exit(1);
}

static int launch(struct sidecar *sidecar, int control_fd, int client_fd)
{
	const struct instance *instance = sidecar->instance;
	const struct pool_env *env = instance->context->env;
	int fds[] = { -1, -1, -1, control_fd, client_fd, env->programs[sidecar->program] };
	auto_close int cgroup_fd = cgroup_box_open_worker(&env->cgroups, &instance->box);
	pid_t pid;

	if (cgroup_fd < 0 && instance->box.worker_id)
		return cgroup_fd;
	pid = fork_into(0, cgroup_fd < 0 ? -1 : cgroup_fd, &sidecar->pidfd, NULL);
	if (!pid)
		run(instance, sidecar->program, fds);
	if (pid < 0)
		return pid;
	sidecar->exited =
		event_new(instance->context->loop, sidecar->pidfd, EV_READ, on_exited, sidecar);
	if (sidecar->exited && !event_add(sidecar->exited, NULL))
		return 0;
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return -ENOMEM;
}

/* Returns the other end of its control socket. The new sidecar is first in the instance's list. */
static int start(struct instance *instance, enum program program, int client_fd,
		 struct sbx_error *err)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	const char *name = pool_env_program_name(program);
	struct sidecar *sidecar;
	int count, ret;

	if (instance->context->env->programs[program] < 0)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks %s", name);
	DL_COUNT(instance->sidecars, sidecar, count);
	if (count >= SIDECARS_MAX + 4 * (program != PROGRAM_FETCH))
		return error_set(err, SBX_ERR_LIMIT, "a sandbox may have %d HTTP requests at once",
				 SIDECARS_MAX);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot start %s", name);
	sidecar = malloc(sizeof(*sidecar));
	if (!sidecar)
		return error_memory(err);
	*sidecar = (struct sidecar){ instance, program, .pidfd = -1 };
	DL_PREPEND(instance->sidecars, sidecar);
	ret = launch(sidecar, ends[1], client_fd);
	if (!ret)
		return take_fd(&ends[0]);
	sidecar_free(sidecar);
	return error_system(err, ret, "cannot start %s", name);
}

int sidecar_start_proxy(struct instance *instance, struct sbx_error *err)
{
	auto_close int fd = -1;
	struct sidecar *sidecar;

	if (!(instance->spec->header->flags & SPEC_PROXY))
		return error_set(err, SBX_ERR_PROTOCOL, "this sandbox has no proxy");
	DL_FOREACH(instance->sidecars, sidecar)
		if (sidecar->program == PROGRAM_PROXY)
			pidfd_send_signal(sidecar->pidfd, SIGKILL, NULL, 0);
	fd = start(instance, PROGRAM_PROXY, -1, err);
	if (fd < 0)
		return fd;
	channel_send_fd(instance->control, message_new("proxy"), fd);
	return 0;
}

int sidecar_start_tls(struct instance *instance, struct sbx_error *err)
{
	struct sidecar *sidecar;

	DL_SEARCH_SCALAR(instance->sidecars, sidecar, program, PROGRAM_TLS);
	if (sidecar || !(instance->spec->header->flags & SPEC_PROXY))
		return error_set(err, SBX_ERR_PROTOCOL,
				 "this sandbox has sbx-tls, or has no proxy");
	instance->stale = true;
	return start(instance, PROGRAM_TLS, -1, err);
}

int sidecar_start_vm(struct instance *instance, struct sbx_error *err)
{
	if (!(instance->spec->header->flags & SPEC_VM))
		return error_set(err, SBX_ERR_PROTOCOL, "this sandbox has no virtual machine");
	return start(instance, PROGRAM_VM, -1, err);
}

static void on_fetch_message(void *owner, struct message *message)
{
	struct sidecar *sidecar = owner;
	struct instance *instance = sidecar->instance;

	if (message_is(message, "refused")) {
		field_set_text(message->json, "comm", pool_env_program_name(PROGRAM_FETCH));
		instance->context->handlers->event(instance, message);
	}
	channel_send(sidecar->control, message_reply(message->json, "done"));
}

static void on_fetch_closed(void *owner)
{
	struct sidecar *sidecar = owner;

	channel_free(take_ptr(&sidecar->control));
}

int sidecar_start_fetch(struct instance *instance, struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_fetch_message, on_fetch_closed };
	auto_close int rules_fd = spec_pack_network(instance->spec);
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	auto_close int control_fd = -1;
	struct sidecar *sidecar;

	if (rules_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, rules_fd < 0 ? rules_fd : errno, "cannot start a request");
	control_fd = start(instance, PROGRAM_FETCH, ends[1], err);
	if (control_fd < 0)
		return control_fd;
	sidecar = instance->sidecars;
	sidecar->control = channel_new(instance->context->loop, control_fd, &handlers, sidecar);
	if (!sidecar->control)
		return error_memory(err);
	take_fd(&control_fd);
	channel_guard(sidecar->control, instance->guard);
	channel_send_fd(sidecar->control, message_new("rules"), rules_fd);
	return take_fd(&ends[0]);
}

void sidecars_kill(struct instance *instance)
{
	struct sidecar *sidecar;

	DL_FOREACH(instance->sidecars, sidecar)
		pidfd_send_signal(sidecar->pidfd, SIGKILL, NULL, 0);
}

void sidecars_free(struct instance *instance)
{
	while (instance->sidecars)
		sidecar_free(instance->sidecars);
}
