// SPDX-License-Identifier: MIT
/* A client's connection and the requests that it can make. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <utlist.h>

#include "pool/worker/drain.h"
#include "pool/worker/exec.h"
#include "pool/worker/exec_files.h"
#include "pool/worker/files/serve.h"
#include "pool/worker/freeze.h"
#include "pool/worker/job.h"
#include "pool/worker/module.h"
#include "pool/worker/usage.h"

#define SESSIONS_MAX 512

static void on_ended(struct command *command, struct json_object *result)
{
	session_finish(command->owner, result);
}

static void on_stopped(struct command *command)
{
	struct session *session = command->owner;

	/* A sandbox could stop and continue faster than its client reads. */
	if (!channel_is_busy(session->channel) && !session->worker->freezers)
		channel_send(session->channel, message_reply(session->waiting, "stopped"));
}

static int serve_exec(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	int ret = session_defer(session, request, err);

	if (ret)
		return ret;
	if (exec_start(session, request, NULL, &session->command, err)) {
		session_finish(session, message_error(NULL, err));
		return 0;
	}
	session->command->owner = session;
	session->command->ended = on_ended;
	session->command->stopped = on_stopped;
	session->command->last = field_flag(request->json, "last");
	return 0;
}

/* Has no reply, since that could race with the command's result. */
static int serve_signal(void *owner, struct message *request, struct sbx_error *err)
{
	uint64_t number = field_number(request->json, "signal");
	struct session *session = owner;

	if (session->command && number < NSIG)
		command_signal(session->command, (int)number, field_flag(request->json, "group"));
	return 0;
}

static void on_checked(struct command *command, struct json_object *result)
{
	struct session *session = command->owner;

	channel_send(session->channel, result);
}

/* If the command has ended, its `exit` is the reply. */
static int serve_checkpoint(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	if (session->command && !command_checkpoint(session->command, on_checked))
		return error_set(err, SBX_ERR_INVALID,
				 "a command with a timeout has no checkpoints");
	return 0;
}

static int serve_pty(void *owner, struct message *request, struct sbx_error *err)
{
	auto_close int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	struct session *session = owner;

	if (master < 0 || unlockpt(master) < 0)
		return error_system(err, errno, "cannot open a terminal");
	session->worker->baseline.terminals_used = true;
	channel_send_fd(session->channel, message_reply(request->json, "pty"), master);
	return 0;
}

static int serve_open(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	if (request->fd_count != 1 || !wire_accepts(request->fds[0]))
		return error_set(err, SBX_ERR_PROTOCOL, "\"open\" needs one unix stream socket");
	session_open(session->worker, &request->fds[0]);
	return 0;
}

static int serve_ping(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}

static int serve_ports(void *owner, struct message *request, struct sbx_error *err)
{
	struct json_object *reply = message_reply(request->json, "done");
	struct session *session = owner;

	proxy_describe(&session->worker->proxy, reply);
	channel_send(session->channel, reply);
	return 0;
}

static int serve_label(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = ((struct session *)owner)->worker;

	json_object_put(worker->labels);
	worker->labels = json_object_get(field_get(request->json, "labels", json_type_array));
	return serve_ping(owner, request, err);
}

static int serve_get_env(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	auto_free const char **given = field_texts(request->json, "env");
	auto_free const char **env = secrets_environment(&session->worker->secrets, given);
	const char *name = field_text(request->json, "name");
	size_t size = strlen(name);

	if (!size || strchr(name, '='))
		return error_set(err, SBX_ERR_NOT_FOUND, "\"%.200s\" is no variable's name", name);
	for (const char **entry = env; entry && *entry; entry++) {
		struct json_object *reply;

		if (strncmp(*entry, name, size) != 0 || (*entry)[size] != '=')
			continue;
		reply = message_reply(request->json, "done");
		field_set_text(reply, "value", *entry + size + 1);
		channel_send(session->channel, reply);
		return 0;
	}
	return error_set(err, SBX_ERR_NOT_FOUND, "%.200s is not set", name);
}

static int serve_shutdown(void *owner, struct message *request, struct sbx_error *err)
{
	serve_ping(owner, request, err);
	_exit(0);
}

static const struct request_kind routes[] = {
	{ "exec", EXEC_SHAPE "last:b", serve_exec },
	{ "equip", "files:a! socket:s", exec_files_serve },
	{ "secrets", "env:a! active:a! bundle:s!", secrets_serve },
	{ "pass", "number:n! first:b", passed_serve },
	{ "module_cache", "", module_serve_cache },
	{ "signal", "signal:n! group:b", serve_signal },
	{ "checkpoint", "", serve_checkpoint },
	{ "pty", "", serve_pty },
	{ "drain", "", drain_serve },
	{ "job_start", EXEC_SHAPE, job_serve_start },
	{ "job_output", "job:n! stream:n! offset:n", job_serve_output },
	{ "job_follow", "job:n! stream:n! offset:n", job_serve_follow },
	{ "job_wait", "job:n!", job_serve_wait },
	{ "job_kill", "job:n! signal:n", job_serve_kill },
	{ "job_watch", "", job_serve_watch },
	{ "jobs", "", job_serve_list },
	{ "read", FILES_SHAPE "path:s! max_bytes:n", files_serve },
	{ "write", FILES_SHAPE "path:s! recursive:b", files_serve },
	{ "edit", FILES_SHAPE "path:s! old:s! new:s!", files_serve },
	{ "glob", FILES_SHAPE "pattern:s! path:s", files_serve },
	{ "grep", FILES_SHAPE "pattern:s! path:s include:s", files_serve },
	{ "stat", FILES_SHAPE "path:s!", files_serve },
	{ "list", FILES_SHAPE "path:s!", files_serve },
	{ "exists", FILES_SHAPE "path:s!", files_serve },
	{ "mkdir", FILES_SHAPE "path:s! recursive:b", files_serve },
	{ "remove", FILES_SHAPE "path:s! recursive:b", files_serve },
	{ "rename", FILES_SHAPE "from:s! to:s!", files_serve },
	{ "freeze", "", freeze_serve },
	{ "folder", "path:s!", freeze_serve_folder },
	{ "vm_save", "", machine_serve_client },
	{ "vm_resume", "", machine_serve_client },
	{ "ports", "", serve_ports },
	{ "label", "labels:a!", serve_label },
	{ "questions", "", questions_serve },
	{ "answer", "number:n allowed:b op:s target:s answer:s", questions_serve_answer },
	{ "usage", "", usage_serve },
	{ "get_env", "name:s! env:a", serve_get_env },
	{ "ping", "", serve_ping },
	{ "open", "", serve_open },
	{ "shutdown", "", serve_shutdown },
	{ NULL },
};

static void on_message(void *owner, struct message *request)
{
	struct session *session = owner;

	channel_route(session->channel, routes, request);
}

static void on_closed(void *owner)
{
	struct session *session = owner;
	struct worker *worker = session->worker;

	session_close(session);
	if (!worker->sessions)
		worker->unattended(worker);
}

void session_open(struct worker *worker, int *fd)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct session *session;
	struct sbx_error err;
	int count;

	DL_COUNT(worker->sessions, session, count);
	session = count < SESSIONS_MAX ? calloc(1, sizeof(*session)) : NULL;
	if (session)
		session->channel = channel_new(worker->loop, *fd, &handlers, session);
	if (!session || !session->channel) {
		free(session);
		error_set(&err, SBX_ERR_LIMIT, "a sandbox may have %d connections", SESSIONS_MAX);
		wire_refuse(*fd, &err);
		return;
	}
	take_fd(fd);
	session->worker = worker;
	session->module_cache_fd = -1;
	DL_APPEND(worker->sessions, session);
}

void session_close(struct session *session)
{
	if (session->command)
		command_abandon(session->command);
	freeze_let_go(session);
	questions_let_go(session);
	exec_files_free(session->exec_files);
	passed_done(&session->passed);
	close_fd(&session->module_cache_fd);
	json_object_put(session->waiting);
	json_object_put(session->watching);
	channel_free(session->channel);
	DL_DELETE(session->worker->sessions, session);
	free(session);
}
