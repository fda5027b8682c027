// SPDX-License-Identifier: MIT
/* The reading thread: it tells requests, notifications and replies apart. */
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/system.h"
#include "rpc/state.h"

int rpc_server_new(const struct rpc_opts *opts, struct rpc_server **out, struct sbx_error *err)
{
	auto_close int done_fd = eventfd(0, EFD_CLOEXEC);
	auto_close int gone_fd = eventfd(0, EFD_CLOEXEC);
	struct rpc_server *server = done_fd < 0 || gone_fd < 0 ? NULL : malloc(sizeof(*server));

	if (!server)
		return error_system(err, errno, "cannot start the server");
	*server = (struct rpc_server){ *opts,
				       -1,
				       take_fd(&done_fd),
				       take_fd(&gone_fd),
				       .writing = PTHREAD_MUTEX_INITIALIZER,
				       .asking = PTHREAD_MUTEX_INITIALIZER };
	server->opts.calls_max = opts->calls_max ?: RPC_CALLS_DEFAULT;
	/* So that `stop_fd` can end a write. A terminal's flags are the shell's too. */
	if (!isatty(opts->output_fd))
		server->output_flags = fcntl(opts->output_fd, F_GETFL);
	if (server->output_flags >= 0)
		fcntl(opts->output_fd, F_SETFL, server->output_flags | O_NONBLOCK);
	*out = server;
	return 0;
}

void rpc_server_free(struct rpc_server *server)
{
	if (server->output_flags >= 0)
		fcntl(server->opts.output_fd, F_SETFL, server->output_flags);
	close_fd(&server->done_fd);
	close_fd(&server->gone_fd);
	buffer_done(&server->line);
	buffer_done(&server->bytes);
	free(server);
}

static bool has(struct json_object *message, const char *key)
{
	return json_object_object_get_ex(message, key, NULL);
}

/* Takes MESSAGE. */
static void take_message(struct rpc_server *server, struct json_object *message,
			 struct rpc_batch *batch)
{
	struct json_object *id = json_object_object_get(message, "id");
	struct rpc_request request = { .server = server,
				       .method = field_text(message, "method"),
				       .params = field_get(message, "params", json_type_object),
				       .cancel_fd = -1,
				       .message = message,
				       .id = rpc_is_id(id) ? id : NULL,
				       .batch = batch };

	if (request.method && request.id)
		server->opts.request(server->opts.context, &request);
	else if (request.method && !has(message, "id"))
		server->opts.notification(server->opts.context, request.method, request.params);
	else if (request.method)
		rpc_refuse(&request, RPC_INVALID_REQUEST, "an id is a string or a whole number",
			   NULL);
	else if (has(message, "result") || has(message, "error"))
		rpc_take_reply(server, &request.message);
	else
		rpc_refuse(&request, RPC_INVALID_REQUEST, "a request is an object with a method",
			   NULL);
	json_object_put(request.message);
}

static void refuse_line(struct rpc_server *server, enum rpc_code code, const char *message)
{
	rpc_refuse(&(struct rpc_request){ server }, code, message, NULL);
}

static void take_batch(struct rpc_server *server, struct json_object *list)
{
	size_t count = json_object_array_length(list);
	struct rpc_batch *batch;

	if (!count || count > RPC_BATCH_MAX)
		return refuse_line(server, RPC_INVALID_REQUEST, "a batch has 1 to 64 messages");
	batch = rpc_batch_new();
	if (!batch)
		return refuse_line(server, RPC_INTERNAL, "out of memory");
	for (size_t i = 0; i < count; i++) {
		struct json_object *message = json_object_get(json_object_array_get_idx(list, i));

		/* It may go to another thread, so the list lets go of it. */
		json_object_array_put_idx(list, i, NULL);
		take_message(server, message, batch);
	}
	rpc_batch_put(server, batch);
}

static void take_line(struct rpc_server *server, const char *line, size_t size)
{
	auto_json struct json_object *json = NULL;
	struct sbx_error err;

	if (!line)
		refuse_line(server, RPC_INVALID_REQUEST, "a message may take 64 MiB");
	else if (json_parse(line, size, JSON_TOKENER_DEFAULT_DEPTH, &json, &err))
		refuse_line(server, err.code == SBX_ERR_LIMIT ? RPC_INVALID_REQUEST : RPC_PARSE,
			    err.message);
	else if (json_object_is_type(json, json_type_array))
		take_batch(server, json);
	else
		take_message(server, take_ptr(&json), NULL);
}

void rpc_limit_silence(struct rpc_server *server, int ms)
{
	server->silence_ms = ms;
}

/* How long the client may yet be silent, as a timeout for poll(). */
static int patience_ms(const struct rpc_server *server)
{
	uint64_t silent_ms;

	if (!server->silence_ms)
		return -1;
	silent_ms = (clock_now_us() - server->heard_us) / 1000;
	return silent_ms < (uint64_t)server->silence_ms ? server->silence_ms - (int)silent_ms : 0;
}

void rpc_server_run(struct rpc_server *server)
{
	enum {
		INPUT,
		OUTPUT,
		STOP,
		GONE,
		DONE
	};
	struct pollfd fds[] = { [INPUT] = { server->opts.input_fd, POLLIN },
				[OUTPUT] = { server->opts.output_fd },
				[STOP] = { server->opts.stop_fd, POLLIN },
				[GONE] = { server->gone_fd, POLLIN },
				[DONE] = { server->done_fd, POLLIN } };
	eventfd_t count;

	while (fds[INPUT].fd >= 0 || server->calls) {
		int ready =
			poll(fds, ARRAY_SIZE(fds), fds[INPUT].fd < 0 ? -1 : patience_ms(server));
		bool gone = !ready || fds[OUTPUT].revents || fds[STOP].revents || fds[GONE].revents;

		if (ready < 0)
			continue;
		if (!gone && fds[INPUT].revents && !rpc_read_lines(server, take_line)) {
			fds[INPUT].fd = -1;
			gone = server->opts.ends_with_input;
		}
		if (gone) {
			fds[INPUT].fd = fds[OUTPUT].fd = fds[STOP].fd = fds[GONE].fd = -1;
			rpc_cancel_all(server);
			eventfd_write(server->gone_fd, 1);
		}
		if (fds[INPUT].fd < 0)
			rpc_end_waits(server);
		if (fds[DONE].revents && !eventfd_read(server->done_fd, &count))
			rpc_reap(server);
	}
}
