// SPDX-License-Identifier: MIT
/* A foreground command: its events, and its result. */
#include "lib/process.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>

#include "base/system.h"
#include "lib/exec.h"
#include "lib/options.h"
#include "lib/result.h"
#include "lib/streams.h"

#define KNOWN_FLAGS (SBX_EXEC_STREAM | SBX_EXEC_PTY | SBX_EXEC_STDIN | SBX_EXEC_LAST)
#define CHUNK 65536
/*
 * The most that a pipe can hold. What comes after that is a surviving child's, not the command's.
 */
#define LEFTOVER_MAX (1U << 20)
#define WATCHED 4 /* the three streams and the connection */

struct sbx_process {
	struct sbx_sandbox *sandbox;
	struct connection *conn;
	struct streams streams;
	struct capture captures[2];
	bool streaming;
	bool running;
	bool finished; /* its last event has been given */
	bool collected;
	struct message exit;
	struct message checkpoint;
	size_t leftover[3];
	struct pollfd ready[WATCHED];
	int epoll_fd;
	int watched[WATCHED];
	char *chunk;
};

static void list_interests(const struct sbx_process *process, struct pollfd fds[WATCHED])
{
	const struct streams *streams = &process->streams;

	fds[0] = (struct pollfd){ streams_want_to_write(streams) ? streams->ends[0] : -1, POLLOUT };
	for (int i = 1; i <= 2; i++)
		fds[i] = (struct pollfd){ streams_is_open(streams, i) ? streams->ends[i] : -1,
					  POLLIN };
	fds[3] = (struct pollfd){ process->conn->wire.fd, POLLIN };
}

static int update_epoll(struct sbx_process *process)
{
	struct pollfd fds[WATCHED];

	list_interests(process, fds);
	for (int i = 0; process->epoll_fd >= 0 && i < WATCHED; i++) {
		struct epoll_event interest = { .events = fds[i].events == POLLIN ? EPOLLIN
										  : EPOLLOUT };

		if (fds[i].fd == process->watched[i])
			continue;
		if (process->watched[i] >= 0)
			epoll_ctl(process->epoll_fd, EPOLL_CTL_DEL, process->watched[i], NULL);
		process->watched[i] = fds[i].fd;
		if (fds[i].fd >= 0 &&
		    epoll_ctl(process->epoll_fd, EPOLL_CTL_ADD, fds[i].fd, &interest) < 0)
			return -errno;
	}
	return 0;
}

int sbx_process_fd(struct sbx_process *process, int *fd, struct sbx_error *err)
{
	int ret;

	if (process->epoll_fd < 0)
		process->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	ret = process->epoll_fd < 0 ? -errno : update_epoll(process);
	if (ret)
		return error_system(err, ret, "cannot watch the command");
	*fd = process->epoll_fd;
	return 0;
}

/* Returns how much was read, and sets EVENT if that is to be given to the caller. */
static size_t read_output(struct sbx_process *process, int stream, struct sbx_event *event)
{
	size_t size = streams_read(&process->streams, stream, process->chunk, CHUNK);

	if (size && process->streaming)
		*event = (struct sbx_event){ stream == 1 ? SBX_EVENT_STDOUT : SBX_EVENT_STDERR,
					     process->chunk, size };
	else if (size)
		capture_add(&process->captures[stream - 1], process->chunk, size);
	return size;
}

/* A server that the command left behind must be able to go on writing. */
static void hand_over_output(struct sbx_process *process)
{
	int fds[2];
	size_t count = 0;

	for (int stream = 1; stream <= 2; stream++)
		if (streams_is_open(&process->streams, stream))
			fds[count++] = process->streams.ends[stream];
	if (count)
		connection_send(process->conn, message_new("drain"), fds, count, NULL);
}

static void finish(struct sbx_process *process, struct sbx_event *event)
{
	for (int stream = 1; !process->finished && stream <= 2; stream++) {
		while (process->leftover[stream] < LEFTOVER_MAX) {
			size_t size = read_output(process, stream, event);

			process->leftover[stream] += size ?: LEFTOVER_MAX;
			if (event->kind)
				return;
		}
	}
	if (!process->finished)
		hand_over_output(process);
	process->finished = true;
	event->kind = exit_timed_out(process->exit.json) ? SBX_EVENT_TIMED_OUT : SBX_EVENT_EXIT;
}

static int read_message(struct sbx_process *process, int timeout_ms, struct sbx_event *event,
			struct sbx_error *err)
{
	auto_message struct message message = { 0 };
	int ret = connection_receive(process->conn, timeout_ms, &message, err);

	if (ret == -ETIMEDOUT)
		return 0;
	if (!ret && message_is(&message, "stopped")) {
		event->kind = SBX_EVENT_STOPPED;
		return 0;
	}
	if (!ret && message_is(&message, "checkpoint")) {
		message_done(&process->checkpoint);
		process->checkpoint = message;
		message = (struct message){ 0 };
		return 0;
	}
	process->running = false;
	if (ret == -ECONNRESET)
		error_set(
			err, SBX_ERR_UNAVAILABLE,
			"the sandbox has ended, and the command with it: it was destroyed, or its "
			"worker%s was killed",
			process->sandbox->client->host.supervises ? " and supervisor" : "");
	ret = ret ?: message_expect(&message, "exit", err);
	if (!ret) {
		process->exit = message;
		message = (struct message){ 0 };
	}
	return ret;
}

/* Serves each descriptor that the last poll found once, so that no stream starves another. */
static int serve_ready(struct sbx_process *process, struct sbx_event *event, struct sbx_error *err)
{
	int ret = 0;

	for (int i = 0; !ret && !event->kind && i < WATCHED; i++) {
		if (!process->ready[i].revents && !(i == 3 && process->conn->wire.input.size))
			continue;
		process->ready[i].revents = 0;
		if (!i)
			streams_flush(&process->streams);
		else if (i < 3)
			read_output(process, i, event);
		else
			ret = read_message(process, 0, event, err);
	}
	return ret;
}

/* The timeout for poll(), rounded up. */
static int ms_until(uint64_t deadline_us)
{
	uint64_t now_us = clock_now_us();

	return now_us < deadline_us ? (int)((deadline_us - now_us + 999) / 1000) : 0;
}

static int next_event(struct sbx_process *process, int timeout_ms, struct sbx_event *event,
		      struct sbx_error *err)
{
	uint64_t deadline_us = timeout_ms < 0 ? 0 : clock_now_us() + timeout_ms * 1000ULL;

	for (bool polled = false; process->running; polled = true) {
		int ret = serve_ready(process, event, err);
		int wait_ms = timeout_ms < 0 ? -1 : ms_until(deadline_us);

		if (ret || event->kind || (process->running && polled && !wait_ms))
			return ret;
		list_interests(process, process->ready);
		if (process->running && poll(process->ready, WATCHED, wait_ms) < 0 &&
		    errno != EINTR)
			return error_system(err, errno, "cannot wait for the command");
	}
	if (!process->exit.json)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the command has failed without a result");
	finish(process, event);
	return 0;
}

int sbx_process_next(struct sbx_process *process, int timeout_ms, struct sbx_event *event,
		     struct sbx_error *err)
{
	struct sbx_event next = { SBX_EVENT_NONE };
	int ret = next_event(process, timeout_ms, &next, err);

	update_epoll(process);
	if (!ret)
		*event = next;
	return ret;
}

int sbx_process_wait(struct sbx_process *process, struct sbx_result **result, struct sbx_error *err)
{
	struct sbx_event event;
	int ret = 0;

	if (process->collected)
		return error_set(err, SBX_ERR_INVALID,
				 "the command's result has been given already");
	while (!ret && !process->finished)
		ret = sbx_process_next(process, -1, &event, err);
	if (!ret)
		ret = result_make(process->sandbox, process->exit.json, process->captures, result,
				  err);
	process->collected = !ret;
	return ret;
}

int sbx_process_write(struct sbx_process *process, const void *data, size_t size,
		      struct sbx_error *err)
{
	int ret = streams_queue(&process->streams, data, size, err);

	update_epoll(process);
	return ret;
}

size_t sbx_process_queued(const struct sbx_process *process)
{
	return process->streams.input.size - process->streams.input_sent;
}

int sbx_process_resize(struct sbx_process *process, unsigned int rows, unsigned int columns,
		       struct sbx_error *err)
{
	return streams_resize(&process->streams, rows, columns, err);
}

int sbx_process_signal(struct sbx_process *process, int signal, bool group, struct sbx_error *err)
{
	struct json_object *request;

	if (signal <= 0 || signal >= NSIG)
		return error_set(err, SBX_ERR_INVALID, "there is no signal %d", signal);
	request = message_new("signal");
	field_set_number(request, "signal", signal);
	field_set_flag(request, "group", group);
	return connection_send(process->conn, request, NULL, 0, err);
}

int process_checkpoint(struct sbx_process *process, struct json_object **state,
		       struct sbx_error *err)
{
	struct sbx_event stopped;
	int ret = 0;

	message_done(&process->checkpoint);
	if (process->running)
		ret = connection_send(process->conn, message_new("checkpoint"), NULL, 0, err);
	while (!ret && process->running && !process->checkpoint.json)
		ret = read_message(process, -1, &stopped, err);
	/* After a refusal the command still runs, until its connection closes. */
	process->conn->spoiled |= ret != 0;
	if (!ret)
		*state = process->running ? process->checkpoint.json : process->exit.json;
	return ret;
}

static int start(struct sbx_process *process, const struct sbx_exec_opts *opts,
		 struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = process->sandbox;
	int stdio[3];
	int ret = streams_open(&process->streams, sandbox, opts, stdio, err);

	ret = ret ?: link_take(&sandbox->worker, &process->conn, err);
	ret = ret ?: exec_send(sandbox, process->conn, "exec", opts, stdio, err);
	if (ret)
		return ret;
	process->running = true;
	streams_started(&process->streams);
	return 0;
}

int process_spawn(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
		  struct sbx_process **process, struct sbx_error *err)
{
	auto_process struct sbx_process *fresh = malloc(sizeof(*fresh) + CHUNK);
	int ret;

	if (!fresh)
		return error_memory(err);
	*fresh = (struct sbx_process){
		.sandbox = sandbox,
		.captures = { { sandbox->profile->output_limit },
			      { sandbox->profile->output_limit } },
		.streaming = opts->flags & SBX_EXEC_STREAM,
		.epoll_fd = -1,
		.watched = { -1, -1, -1, -1 },
		.chunk = (char *)(fresh + 1),
	};
	ret = start(fresh, opts, err);
	if (!ret)
		*process = take_ptr(&fresh);
	return ret;
}

uint64_t process_timeout_ms(const struct sbx_sandbox *sandbox, uint64_t wanted_ms)
{
	uint64_t limit_ms = sandbox->profile->timeout_ms;

	return limit_ms && (!wanted_ms || limit_ms < wanted_ms) ? limit_ms : wanted_ms;
}

int sbx_spawn(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
	      struct sbx_process **process, struct sbx_error *err)
{
	struct sbx_exec_opts known = { 0 };
	int ret = options_take(&known, opts, KNOWN_FLAGS, err);

	known.timeout_ms = process_timeout_ms(sandbox, known.timeout_ms);
	return ret ?: process_spawn(sandbox, &known, process, err);
}

void sbx_process_free(struct sbx_process *process)
{
	struct sbx_event event;

	if (!process)
		return;
	/*
	 * Waiting for the exit keeps the connection in sync, and ensures that the command is gone.
	 */
	if (process->running && !sbx_process_signal(process, SIGKILL, true, NULL))
		while (process->running && !sbx_process_next(process, -1, &event, NULL))
			;
	if (process->conn) {
		process->conn->spoiled |= process->running;
		connection_put(process->conn);
	}
	streams_done(&process->streams);
	capture_done(&process->captures[0]);
	capture_done(&process->captures[1]);
	message_done(&process->exit);
	message_done(&process->checkpoint);
	close_fd(&process->epoll_fd);
	free(process);
}

int sbx_run(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
	    struct sbx_result **result, struct sbx_error *err)
{
	auto_process struct sbx_process *process = NULL;
	int ret = sbx_spawn(sandbox, opts, &process, err);

	return process ? sbx_process_wait(process, result, err) : ret;
}
