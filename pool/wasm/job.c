// SPDX-License-Identifier: MIT
#include "pool/wasm/job.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/path.h"
#include "pool/wasm/binary.h"
#include "pool/wasm/engine.h"
#include "pool/wasm/execute.h"
#include "pool/wasm/outcome.h"
#include "pool/wasm/program.h"
#include "pool/worker/inherit.h"
#include "protocol/wire.h"

#define STDIO_COUNT 3

/* Nothing here is freed: the process exits. */
struct job {
	struct wire wire;
	struct message order;
	struct execution execution;
};

static void require(bool done, const char *what)
{
	if (!done)
		outcome_fail(EXIT_OWN_FAILURE, "%s: %s", what, strerrordesc_np(errno));
}

static void await_order(struct job *job)
{
	struct json_object *hello = message_new("hello"), *order;

	field_set_number(hello, "pid", getpid());
	if (wire_send(job->wire.fd, hello, NULL, 0, NULL))
		_exit(EXIT_OWN_FAILURE);
	if (wire_receive(&job->wire, -1, &job->order, NULL) || job->order.fd_count < STDIO_COUNT)
		_exit(EXIT_OWN_FAILURE);
	order = job->order.json;
	job->execution = (struct execution){
		.argv = field_texts(order, "argv"),
		.env = field_texts(order, "env"),
		.cwd = field_text(order, "cwd"),
		.fuel = field_number(order, "fuel"),
		.memory = field_number(order, "memory"),
		.open_files = field_number(order, "open_files"),
	};
	if (!job->execution.argv || !job->execution.env || !job->execution.cwd)
		_exit(EXIT_OWN_FAILURE);
	outcome.name = job->execution.argv[0];
}

static void place_stdio(struct job *job)
{
	for (int i = 0; i < STDIO_COUNT; i++) {
		int given = job->order.fds[i];
		int fd = field_flag(job->order.json, "landlock_alone") ? inherit_safely(given)
								       : given;

		errno = -fd;
		require(fd >= 0 && dup2(fd, i) >= 0, "cannot pass the descriptors");
		if (fd != given)
			close(fd);
		close(given);
	}
}

/* The kernel drops the suspend key's default action for a session's leader, but not a handler. */
static void stop_self(int number)
{
	kill(0, SIGSTOP);
}

static void start_session(struct json_object *order)
{
	const struct sigaction stop = { .sa_handler = stop_self, .sa_flags = SA_RESTART };

	umask(field_number(order, "umask"));
	require(setsid() >= 0, "cannot start a session");
	if (field_get(order, "terminal", json_type_int))
		require(!ioctl((int)field_number(order, "terminal"), TIOCSCTTY, 0) &&
				!sigaction(SIGTSTP, &stop, NULL),
			"cannot take the terminal");
}

static void confine(struct job *job)
{
	struct json_object *order = job->order.json;
	uint64_t seconds = (field_number(order, "cpu_time_ms") + 999) / 1000;

	place_stdio(job);
	if (job->order.fd_count > STDIO_COUNT) {
		require(!syscall(SYS_landlock_restrict_self, job->order.fds[STDIO_COUNT], 0),
			"cannot confine the module");
		close(job->order.fds[STDIO_COUNT]);
	}
	start_session(order);
	require(!execute_lower_limit(RLIMIT_CPU, seconds, seconds + 1), "cannot set the limits");
	/* Under bpf, the supervisor has no capability with which to read it otherwise. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_NAME, basename(outcome.name));
	if (chdir(job->execution.cwd) < 0)
		outcome_fail(EXIT_OWN_FAILURE, "cannot enter %s: %s", job->execution.cwd,
			     strerrordesc_np(errno));
}

static void read_module(struct job *job, char path[PATH_MAX])
{
	auto_close int fd = program_open(outcome.name, job->execution.env, job->order.json, path);
	struct sbx_error err;

	if (!binary_read(fd, &job->execution.module, &err))
		return;
	if (err.code == SBX_ERR_UNIMPLEMENTED && field_flag(job->order.json, "modules_only"))
		outcome_fail(EXIT_NOT_EXECUTABLE, "%s, and isolation \"wasm\" runs nothing else",
			     err.message);
	outcome_fail(EXIT_NOT_EXECUTABLE, "%s", err.message);
}

/* Only the worker can reach the cache. */
static void fetch_code(struct job *job, const char *path)
{
	auto_free char *absolute = path_join(job->execution.cwd, path);
	struct json_object *opened = message_new("opened");
	auto_message struct message reply = { 0 };
	char key[WASM_KEY_LENGTH + 1];

	engine_key(&job->execution.module, job->execution.fuel, key);
	field_set_text(opened, "key", key);
	field_set_text(opened, "path", absolute);
	if (wire_send(job->wire.fd, opened, NULL, 0, NULL) ||
	    (field_flag(job->order.json, "cache") && wire_receive(&job->wire, -1, &reply, NULL)))
		_exit(EXIT_OWN_FAILURE);
	if (reply.fd_count && file_read_fd(reply.fds[0], UINT32_MAX, &job->execution.code))
		buffer_done(&job->execution.code);
}

void job_run(int fd)
{
	struct job job = { .wire = { fd } };
	char path[PATH_MAX];

	outcome.fd = fd;
	execute_warm_up();
	await_order(&job);
	confine(&job);
	read_module(&job, path);
	fetch_code(&job, path);
	execute(&job.execution);
}
