// SPDX-License-Identifier: MIT
#include "pool/worker/job.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <utlist.h>

#include "base/text.h"
#include "pool/worker/exec.h"
#include "pool/worker/ring.h"

/* The oldest job that has ended makes room for a new one. */
#define JOBS_MAX 64
#define TITLE_MAX 200
#define TITLE_SOURCE_MAX (32U << 20)

struct job {
	struct worker *worker;
	uint64_t id;
	uint64_t cmd_cgroup_number;
	char *title;
	struct command *command;    /* while it runs */
	struct json_object *result; /* afterwards */
	struct ring output[2];
	struct job *prev, *next;
};

static void job_free(struct job *job)
{
	ring_done(&job->output[0]);
	ring_done(&job->output[1]);
	json_object_put(job->result);
	free(job->title);
	free(job);
}
DEFINE_CLEANUP(struct job *, job_free)

static void job_forget(struct job *job)
{
	DL_DELETE(job->worker->jobs, job);
	job_free(job);
}

void jobs_clear(struct worker *worker)
{
	while (worker->jobs)
		job_forget(worker->jobs);
	worker->last_job = 0;
}

static struct json_object *describe(const struct job *job, const char *kind)
{
	struct json_object *json = kind ? message_new(kind) : json_object_new_object();

	field_set_number(json, "job", job->id);
	field_set_text(json, "command", job->title);
	field_set_flag(json, "running", job->command);
	field_set(json, "exit_code",
		  json_object_get(field_get(job->result, "exit_code", json_type_int)));
	return json;
}

static void announce(const struct job *job, const char *kind)
{
	struct session *session;

	DL_FOREACH(job->worker->sessions, session) {
		struct json_object *frame, *records;

		if (!session->watching)
			continue;
		frame = message_reply(session->watching, "records");
		records = json_object_new_array();
		json_object_array_add(records, describe(job, kind));
		field_set(frame, "records", records);
		channel_send(session->channel, frame);
	}
}

static void send_result(const struct job *job, struct session *session)
{
	struct json_object *copy = NULL;

	json_object_deep_copy(job->result, &copy, NULL);
	session_finish(session, copy);
}

static void send_progress(const struct job *job, struct session *session)
{
	const struct ring *ring = &job->output[field_number(session->waiting, "stream") - 1];

	if (!job->command || ring->total > field_number(session->waiting, "offset"))
		session_finish(session, describe(job, "progress"));
}

/* Answers the requests that wait for the job's end or its output, as far as those have come. */
static void answer_waiting(void *owner)
{
	const struct job *job = owner;
	struct session *session;

	DL_FOREACH(job->worker->sessions, session) {
		if (session->awaited_job != job->id)
			continue;
		if (!strcmp(field_text(session->waiting, "kind"), "job_follow"))
			send_progress(job, session);
		else if (!job->command)
			send_result(job, session);
	}
}

static void on_ended(struct command *command, struct json_object *result)
{
	struct job *job = command->owner;

	job->command = NULL;
	job->result = result;
	field_set_number(result, "job", job->id);
	answer_waiting(job);
	announce(job, "exit");
}

static int make_room(struct worker *worker, struct sbx_error *err)
{
	struct job *job;
	int count;

	DL_COUNT(worker->jobs, job, count);
	if (count < JOBS_MAX)
		return 0;
	/* Forgetting a job whose children still write would break their pipe. */
	DL_FOREACH(worker->jobs, job) {
		if (!job->command && !job->output[0].event && !job->output[1].event) {
			job_forget(job);
			return 0;
		}
	}
	return error_set(err, SBX_ERR_LIMIT, "a sandbox may run %d background commands", JOBS_MAX);
}

/* Arguments that did not fit the frame came in the last descriptor. */
static struct json_object *arguments_of(const struct message *request)
{
	auto_buffer struct buffer text = { 0 };

	if (!field_flag(request->json, "bulk"))
		return json_object_get(request->json);
	if (!request->fd_count ||
	    bulk_read(request->fds[request->fd_count - 1], TITLE_SOURCE_MAX, &text, NULL))
		return NULL;
	return json_tokener_parse(text.data);
}

static char *make_title(const struct message *request)
{
	auto_json struct json_object *arguments = arguments_of(request);
	auto_free const char **argv = field_texts(arguments, "argv");
	auto_buffer struct buffer title = { 0 };

	for (size_t i = 0; argv && argv[i] && title.size < TITLE_MAX; i++) {
		buffer_add_text(&title, i ? " " : "");
		text_escape(&title, argv[i], strnlen(argv[i], TITLE_MAX));
	}
	if (title.size > TITLE_MAX)
		buffer_resize(&title, utf8_cut(title.data, TITLE_MAX));
	return buffer_take(&title);
}

static int job_start(struct job *job, struct session *session, const struct message *request,
		     struct sbx_error *err)
{
	auto_close int out = ring_init(&job->output[0], job->worker->loop);
	auto_close int errors = ring_init(&job->output[1], job->worker->loop);

	job->title = make_title(request);
	if (out < 0 || errors < 0)
		return error_system(err, out < 0 ? out : errors,
				    "cannot keep the command's output");
	return exec_start(session, request, (const int[]){ out, errors }, &job->command, err);
}

int job_serve_start(void *owner, struct message *request, struct sbx_error *err)
{
	auto_cleanup(job_free_ptr) struct job *fresh = calloc(1, sizeof(*fresh));
	struct session *session = owner;
	struct worker *worker = session->worker;
	struct json_object *reply;
	struct job *job;
	int ret;

	if (!fresh)
		return error_memory(err);
	fresh->worker = worker;
	ret = make_room(worker, err) ?: job_start(fresh, session, request, err);
	if (ret)
		return ret;
	job = take_ptr(&fresh);
	job->id = ++worker->last_job;
	job->cmd_cgroup_number = job->command->cmd_cgroup.number;
	job->command->owner = job;
	job->command->ended = on_ended;
	job->output[0].grown = job->output[1].grown = answer_waiting;
	job->output[0].owner = job->output[1].owner = job;
	DL_APPEND(worker->jobs, job);
	reply = message_reply(request->json, "done");
	field_set_number(reply, "job", job->id);
	channel_send(session->channel, reply);
	announce(job, "started");
	return 0;
}

static struct job *find_requested(const struct session *session, const struct message *request,
				  struct sbx_error *err)
{
	uint64_t id = field_number(request->json, "job");
	struct job *job;

	DL_SEARCH_SCALAR(session->worker->jobs, job, id, id);
	if (!job)
		error_set(err, SBX_ERR_NOT_FOUND, "the sandbox has no job %" PRIu64, id);
	return job;
}

static int check_stream(const struct message *request, struct sbx_error *err)
{
	uint64_t stream = field_number(request->json, "stream");

	if (stream != 1 && stream != 2)
		return error_set(err, SBX_ERR_INVALID, "the stream must be 1 or 2");
	return 0;
}

int job_serve_output(void *owner, struct message *request, struct sbx_error *err)
{
	uint64_t stream = field_number(request->json, "stream");
	struct session *session = owner;
	struct job *job = find_requested(session, request, err);
	struct json_object *reply;
	auto_close int fd = -1;

	if (!job)
		return -ENOENT;
	if (check_stream(request, err))
		return -EINVAL;
	fd = ring_read(&job->output[stream - 1], field_number(request->json, "offset"));
	if (fd < 0)
		return error_system(err, fd, "cannot send the output");
	reply = message_reply(request->json, "output");
	field_set_number(reply, "offset", job->output[stream - 1].total);
	channel_send_fd(session->channel, reply, fd);
	/* That took from the pipe what another connection may wait for. */
	answer_waiting(job);
	return 0;
}

int job_serve_wait(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	struct job *job = find_requested(session, request, err);
	int ret = job ? session_defer(session, request, err) : -ENOENT;

	if (ret)
		return ret;
	session->awaited_job = job->id;
	answer_waiting(job);
	return 0;
}

int job_serve_follow(void *session, struct message *request, struct sbx_error *err)
{
	return check_stream(request, err) ?: job_serve_wait(session, request, err);
}

int job_serve_kill(void *owner, struct message *request, struct sbx_error *err)
{
	bool named = field_get(request->json, "signal", json_type_int);
	uint64_t number = named ? field_number(request->json, "signal") : SIGKILL;
	struct session *session = owner;
	struct job *job = find_requested(session, request, err);

	if (!job)
		return -ENOENT;
	if (!number || number >= NSIG)
		return error_set(err, SBX_ERR_INVALID, "there is no signal %" PRIu64, number);
	if (job->command)
		command_signal(job->command, (int)number, true);
	else if (number == SIGKILL && worker_has_vm(session->worker))
		machine_kill(session->worker, job->cmd_cgroup_number);
	else if (number == SIGKILL)
		cmd_cgroup_kill(&session->worker->cgroups, job->cmd_cgroup_number);
	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}

int job_serve_watch(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	json_object_put(session->watching);
	session->watching = json_object_get(request->json);
	channel_send(session->channel, message_reply(request->json, "watching"));
	return 0;
}

int job_serve_list(void *owner, struct message *request, struct sbx_error *err)
{
	struct json_object *list = json_object_new_array();
	struct session *session = owner;
	const struct job *job;

	DL_FOREACH(session->worker->jobs, job)
		json_object_array_add(list, describe(job, NULL));
	return channel_send_list(session->channel, request->json, list, err);
}
