// SPDX-License-Identifier: MIT
#include "pool/worker/runtime.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/system.h"
#include "base/wasm.h"
#include "pool/worker/supervision.h"
#include "protocol/wasm_start.h"
#include "protocol/worker_start.h"

struct start {
	const struct worker *worker;
	int fd;
};

static __attribute__((noreturn)) void become_runtime(const struct start *start)
{
	const int folder_fd = WASM_FD_CONTROL + 1;
	char first;

	/* The first request comes only after the supervisor has been told to let this pass. */
	if (recv(start->fd, &first, 1, MSG_PEEK) > 0 && dup2(start->fd, STDERR_FILENO) >= 0 &&
	    dup2(STDERR_FILENO, WASM_FD_CONTROL) >= 0 &&
	    dup3(WORKER_FD_PROGRAMS, folder_fd, O_CLOEXEC) >= 0 &&
	    !close_range(folder_fd + 1, ~0U, 0)) {
		const char *reason = strerrordesc_np(wasm_exec(folder_fd, "serve"));

		send(WASM_FD_CONTROL, reason, strlen(reason), MSG_NOSIGNAL);
	}
	_exit(1);
}

static pid_t fork_runtime(void *context)
{
	const struct start *start = context;
	pid_t pid = fork_into(0, -1, NULL, start->worker->key);

	if (!pid)
		become_runtime(start);
	return pid;
}

/* Returns whether there is more to wait for. */
static bool read_greeting(struct worker *worker)
{
	struct runtime *runtime = &worker->runtime;
	char text[200];
	ssize_t size = recv(runtime->fd, text, sizeof(text) - 1, MSG_DONTWAIT);

	/* A peer that ends with requests unread gives this first, and then what it wrote. */
	if (size < 0 && errno == ECONNRESET)
		size = recv(runtime->fd, text, sizeof(text) - 1, MSG_DONTWAIT);
	if (size <= 0)
		return size < 0 && errno == EAGAIN;
	text[size] = '\0';
	text[strcspn(text, "\n")] = '\0';
	if (!strcmp(text, WASM_READY))
		return false;
	snprintf(runtime->complaint, sizeof(runtime->complaint), WASM_PROGRAM " cannot start (%s)",
		 text);
	kill(runtime->pid, SIGKILL);
	return false;
}

static void on_greeting(int fd, short what, void *context)
{
	struct worker *worker = context;

	if (read_greeting(worker))
		return;
	event_del(worker->runtime.event);
	supervision_exempt(worker, 0);
}

static int refuse_absent(struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_UNIMPLEMENTED,
			    "WebAssembly modules need the package " WASM_PROGRAM
			    ", which this installation lacks");

	error_hint(err, WASM_REMEDY);
	return ret;
}

static int runtime_start(struct worker *worker, struct sbx_error *err)
{
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	struct runtime *runtime = &worker->runtime;
	pid_t pid;

	/* The runtime is outside the policy, and would load libraries that a command can write. */
	if (worker->spec.header->flags & SPEC_IMAGE)
		return error_set(err, SBX_ERR_INVALID,
				 "a WebAssembly module cannot run in an image");
	if (faccessat(WORKER_FD_PROGRAMS, WASM_PROGRAM, F_OK, 0) < 0)
		return refuse_absent(err);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start " WASM_PROGRAM);
	runtime->event =
		event_new(worker->loop, pair[0], EV_READ | EV_PERSIST, on_greeting, worker);
	if (!runtime->event)
		return error_memory(err);
	pid = supervision_fork_helper(worker, fork_runtime, &(struct start){ worker, pair[1] });
	if (pid < 0) {
		event_free(runtime->event);
		return error_system(err, pid, "cannot start " WASM_PROGRAM);
	}
	supervision_exempt(worker, pid);
	event_add(runtime->event, NULL);
	runtime->pid = pid;
	runtime->fd = take_fd(&pair[0]);
	runtime->complaint[0] = '\0';
	return 0;
}

int runtime_fork(struct worker *worker, int cgroup_fd, struct sbx_error *err)
{
	const struct wasm_fork request = { { worker->key[0], worker->key[1] } };
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	int ret = worker->runtime.pid ? 0 : runtime_start(worker, err);
	ssize_t sent;

	if (ret)
		return ret;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start the module's process");
	sent = wire_write(worker->runtime.fd, &request, sizeof(request),
			  (const int[]){ pair[1], cgroup_fd }, 1 + (cgroup_fd >= 0), MSG_DONTWAIT);
	/* If the runtime has ended, the socket's end leads to its complaint. */
	if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET)
		return error_system(err, (int)sent, "cannot reach " WASM_PROGRAM);
	return take_fd(&pair[0]);
}

const char *runtime_complaint(struct worker *worker)
{
	struct runtime *runtime = &worker->runtime;

	if (runtime->pid && !*runtime->complaint)
		read_greeting(worker);
	return *runtime->complaint ? runtime->complaint : NULL;
}

void runtime_stop(struct worker *worker)
{
	struct runtime *runtime = &worker->runtime;

	if (!runtime->pid)
		return;
	runtime_complaint(worker);
	supervision_exempt(worker, 0);
	kill(runtime->pid, SIGKILL);
	event_free(runtime->event);
	close(runtime->fd);
	runtime->pid = 0;
}
