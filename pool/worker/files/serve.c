// SPDX-License-Identifier: MIT
#include "pool/worker/files/serve.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/system.h"
#include "pool/worker/command.h"
#include "pool/worker/files/operation.h"
#include "pool/worker/supervision.h"

/* Shared with the child. It is no memfd, since Landlock's exec allow list has to refuse those. */
struct mailbox {
	_Atomic uint64_t moved_us;
	_Atomic uint32_t size; /* set last, so that half a reply counts as none */
	char reply[FILES_REPLY_MAX + 1];
};

static const struct verb {
	const char *kind;
	int (*run)(struct operation *op);
	bool has_data;
} verbs[] = {
	{ "read", operation_read, true }, { "write", operation_write, true },
	{ "edit", operation_edit },	  { "glob", operation_glob },
	{ "grep", operation_grep },	  { "stat", operation_stat },
	{ "list", operation_list },	  { "exists", operation_exists },
	{ "mkdir", operation_mkdir },	  { "remove", operation_remove },
	{ "rename", operation_rename },
};

struct call {
	struct session *session;
	const struct verb *verb;
	struct mailbox *mailbox;
	struct event *timer;
	uint64_t timeout_ms; /* for the whole call; 0 means the default, which moving data renews */
	bool timed_out;
	bool stopped;
};

static bool may_look_ahead(const struct worker *worker)
{
	return worker->landlock.abi && !(worker->spec.header->flags & SPEC_SUPERVISE_READS) &&
	       !worker->spec.header->limits.pids;
}

static int run_in_child(void *context)
{
	const struct call *call = context;
	struct sbx_error err;
	struct operation op = {
		.request = call->session->waiting,
		.reply = message_new("done"),
		.err = &err,
		.masked = call->session->worker->landlock.abi,
		.sealed = call->session->worker->landlock.abi &&
			  !worker_is_supervised(call->session->worker),
		.may_look_ahead = may_look_ahead(call->session->worker),
		.moved_us = &call->mailbox->moved_us,
	};
	const char *text;
	size_t size;

	/* With these ignored, the system call fails instead, which allows a proper error. */
	if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR)
		return 1;
	text = json_text(call->verb->run(&op) ? message_error(NULL, &err) : op.reply);
	size = text ? strlen(text) : 0;
	if (!size || size > FILES_REPLY_MAX)
		return 1;
	memcpy(call->mailbox->reply, text, size);
	call->mailbox->size = size;
	return 0;
}

static void explain_silence(const struct call *call, struct json_object *result,
			    struct sbx_error *err)
{
	const char *kind = call->verb->kind;
	uint64_t number = field_number(result, "signal");

	if (call->timed_out)
		error_set(err, SBX_ERR_TIMEOUT, "%s timed out after %" PRIu64 " ms", kind,
			  call->timeout_ms ?: FILES_TIMEOUT_MS);
	else if (call->stopped)
		error_set(err, SBX_ERR_IO, "%s was stopped by a signal", kind);
	else if (field_text(result, "error"))
		error_set(err, SBX_ERR_IO, "%s", field_text(result, "error"));
	else if (json_object_array_length(field_get(result, "limits_hit", json_type_array)) &&
		 number)
		error_set(err, SBX_ERR_LIMIT, "%s was killed at one of the sandbox's limits", kind);
	else if (number)
		error_set(err, SBX_ERR_IO, "%s was killed by signal %" PRIu64, kind, number);
	else
		error_set(err, SBX_ERR_INTERNAL, "%s ended without a reply", kind);
}

static void on_ended(struct command *command, struct json_object *result)
{
	struct call *call = command->owner;
	struct json_object *reply = NULL;
	struct sbx_error err;

	if (call->mailbox->size)
		reply = json_tokener_parse(call->mailbox->reply);
	if (!reply) {
		explain_silence(call, result, &err);
		reply = message_error(NULL, &err);
	}
	json_object_put(result);
	session_finish(call->session, reply);
}

static void on_stopped(struct command *command)
{
	struct call *call = command->owner;

	call->stopped = true;
	command_signal(command, SIGKILL, true);
}

static void arm(struct call *call, uint64_t ms)
{
	struct timeval interval = clock_interval(ms);

	evtimer_add(call->timer, &interval);
}

static void on_timer(int fd, short what, void *context)
{
	struct call *call = context;
	uint64_t moved_us = call->mailbox->moved_us;
	uint64_t still_ms = (clock_now_us() - moved_us) / 1000;

	if (!call->timeout_ms && moved_us && still_ms < FILES_TIMEOUT_MS) {
		arm(call, FILES_TIMEOUT_MS - still_ms);
		return;
	}
	call->timed_out = call->session->worker->tainted = true;
	command_signal(call->session->command, SIGKILL, true);
}

static void call_free(struct json_object *request, void *context)
{
	struct call *call = context;

	if (call->timer)
		event_free(call->timer);
	if (call->mailbox != MAP_FAILED)
		munmap(call->mailbox, sizeof(*call->mailbox));
	free(call);
}

/* The waiting request owns the call, so the reply or a closed connection frees it. */
static struct call *call_new(struct session *session, const struct verb *verb)
{
	struct call *call = malloc(sizeof(*call));

	if (!call)
		return NULL;
	*call = (struct call){
		.session = session,
		.verb = verb,
		.mailbox = mmap(NULL, sizeof(*call->mailbox), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		.timer = evtimer_new(session->worker->loop, on_timer, call),
		.timeout_ms = field_number(session->waiting, "timeout_ms"),
	};
	json_object_set_userdata(session->waiting, call, call_free);
	return call->timer && call->mailbox != MAP_FAILED ? call : NULL;
}

static int start(struct session *session, const struct verb *verb, const struct message *request,
		 struct sbx_error *err)
{
	int null_fd = session->worker->null_fd;
	struct launch launch = {
		.stdio = { null_fd, null_fd, null_fd },
		.terminal = -1,
		.cwd = field_text(request->json, "cwd"),
		.umask = 022,
		.body = run_in_child,
	};
	struct call *call;
	int ret;

	if (verb->has_data && (request->fd_count != 1 || !wire_accepts(request->fds[0])))
		return error_set(err, SBX_ERR_PROTOCOL, "\"%s\" needs one unix stream socket",
				 verb->kind);
	if (verb->has_data)
		launch.stdio[OPERATION_DATA_FD] = request->fds[0];
	if (field_get(request->json, "umask", json_type_int))
		launch.umask = field_number(request->json, "umask") & 0777;
	launch.context = call = call_new(session, verb);
	if (!call)
		return error_memory(err);
	ret = command_start(session->worker, &launch, 0, &session->command, err);
	if (ret)
		return ret;
	session->command->owner = call;
	session->command->ended = on_ended;
	session->command->stopped = on_stopped;
	arm(call, call->timeout_ms ?: FILES_TIMEOUT_MS);
	return 0;
}

int files_serve(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	for (const struct verb *verb = verbs; verb < verbs + ARRAY_SIZE(verbs); verb++) {
		int ret;

		if (!message_is(request, verb->kind))
			continue;
		ret = session_defer(session, request, err);
		if (!ret && start(session, verb, request, err))
			session_finish(session, message_error(NULL, err));
		return ret;
	}
	return error_set(err, SBX_ERR_UNIMPLEMENTED, "there is no such file operation");
}
