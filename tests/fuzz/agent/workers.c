// SPDX-License-Identifier: MIT
/* Workers without processes. An eventfd stands for each one's pidfd. */
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../dialogue/outside.h"
#include "machine.h"
#include "pool/process/prefork.h"
#include "pool/sidecar.h"

#define WORKERS_MAX 16

static struct worker {
	struct wire control;
	uint64_t clients;
	bool exists;
	bool started;
} workers[WORKERS_MAX];

/* The code that mounts takes these for granted. */
static void check_spec(const struct spec *spec)
{
	const char *end = spec->bytes.data + spec->bytes.size;

	for (const struct step *step = NULL; (step = spec_next_step(spec, step));)
		require(step->kind < STEP_KINDS && step->path[0] == '/' &&
			!strstr(step->path, "/../") &&
			step->path + strlen(step->path) < (const char *)spec->table);
	require(spec->profile + strlen(spec->profile) < end);
}

int prefork_take(struct pool_env *env, const struct spec *spec, struct sandbox_process *out,
		 struct sbx_error *err)
{
	struct worker *worker = workers;
	int ends[2];

	check_spec(spec);
	while (worker < workers + WORKERS_MAX && worker->exists)
		worker++;
	if (machine.refuses || worker == workers + WORKERS_MAX)
		return error_system(err, EAGAIN, "cannot start a worker");
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	*worker = (struct worker){ .control.fd = ends[0], .exists = true };
	*out = (struct sandbox_process){
		.pid = INT_MAX,
		.pidfd = eventfd(0, 0),
		.control_fd = ends[1],
		.box = { .worker_fd = -1, .jobs_fd = -1, .jobs_id = ++machine.boxes }
	};
	snprintf(out->name, sizeof(out->name), "%" PRIu64, machine.boxes);
	return 0;
}

int spawn_worker(const struct sandbox_process *prefork, const struct identity *identity,
		 const struct spec *spec, int adopt_fd, struct sbx_error *err)
{
	return 0;
}

void spawn_discard(const struct pool_env *env, struct sandbox_process *prefork)
{
	if (!prefork->pid)
		return;
	close_fd(&prefork->pidfd);
	close_fd(&prefork->control_fd);
}

static void say_mounted(const struct worker *worker)
{
	auto_close int mounts = eventfd(0, 0);

	wire_send(worker->control.fd, message_new("mounted"), &mounts, 1, NULL);
}

static void say_ready(const struct worker *worker)
{
	struct json_object *ready = message_new("ready");

	field_set_number(ready, "clients", worker->clients);
	wire_send(worker->control.fd, ready, NULL, 0, NULL);
}

static void worker_end(struct worker *worker)
{
	if (worker->exists)
		wire_done(&worker->control);
	worker->exists = false;
}

static bool worker_pump(struct worker *worker)
{
	auto_message struct message request = { 0 };
	struct sbx_error err;

	if (!worker->started) {
		worker->started = true;
		say_mounted(worker);
		say_ready(worker);
	} else if (wire_receive(&worker->control, 0, &request, &err)) {
		require(err.code != SBX_ERR_PROTOCOL);
		if (err.code == SBX_ERR_TIMEOUT)
			return false;
		worker_end(worker);
	} else if (message_is(&request, "connect")) {
		worker->clients++;
	} else if (message_is(&request, "ping") || message_is(&request, "reset")) {
		say_ready(worker);
	}
	return true;
}

bool workers_pump(void)
{
	bool moved = false;

	for (size_t i = 0; !machine.mute && i < WORKERS_MAX; i++)
		moved |= workers[i].exists && worker_pump(&workers[i]);
	return moved;
}

void workers_say(size_t number, const char *json)
{
	const struct worker *worker = &workers[number % WORKERS_MAX];

	if (worker->exists && worker->started)
		wire_send(worker->control.fd, json_tokener_parse(json), NULL, 0, NULL);
}

void workers_crash(size_t number)
{
	worker_end(&workers[number % WORKERS_MAX]);
}

void workers_done(void)
{
	for (size_t i = 0; i < WORKERS_MAX; i++)
		worker_end(&workers[i]);
}

int sidecar_start_proxy(struct instance *instance, struct sbx_error *err)
{
	return 0;
}

int sidecar_start_fetch(struct instance *instance, struct sbx_error *err)
{
	return machine.refuses ? error_system(err, EAGAIN, "cannot start a request")
			       : eventfd(0, 0);
}

int sidecar_start_tls(struct instance *instance, struct sbx_error *err)
{
	return sidecar_start_fetch(instance, err);
}

int sidecar_start_vm(struct instance *instance, struct sbx_error *err)
{
	return sidecar_start_fetch(instance, err);
}

void sidecars_kill(struct instance *instance)
{
}

void sidecars_free(struct instance *instance)
{
}

STAND_IN(int, pidfd_send_signal, int pidfd, int number, siginfo_t *info, unsigned int flags)
{
	if (!number) {
		errno = EBADF;
		return -1;
	}
	require(!eventfd_write(pidfd, 1));
	return 0;
}

STAND_IN(int, state_file_listen, int state_fd, const char *name)
{
	return eventfd(0, 0);
}

STAND_IN(int, waitid, idtype_t type, id_t id, siginfo_t *info, int options)
{
	info->si_pid = INT_MAX;
	return 0;
}

STAND_IN(pid_t, waitpid, pid_t pid, int *status, int options)
{
	return pid;
}
