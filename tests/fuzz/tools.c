// SPDX-License-Identifier: MIT
/*
 * Each line is what one caller in a sandbox sends to the tool broker. From a "!" at the start of a
 * line on, the input is instead the body of a last frame from the worker.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "lib/tools/broker.h"
#include "support/target.h"

#define CALLS_MAX 4
#define REQUEST_MAX 1024
#define REPLY_MAX 256
#define SECTION                                                         \
	"{\"grants\": [{\"allow\": [\"a/get_*\", \"absent\"], "         \
	"\"resources\": [\"a/doc://*\"]}], \"deny\": [\"a/get_key\"], " \
	"\"max_calls\": %d, \"max_request\": %d, \"max_reply\": %d}"
#define LISTING \
	"{\"tools\": [{\"name\": \"get_id\"}, {\"name\": \"get_key\"}, {\"name\": \"rm\"}, 1]}"

/* Each reply is awaited before the next call, so the broker's threads take turns with ours. */
struct session {
	struct wire worker;
	struct json_object *request; /* the present one, or NULL if it is no JSON */
	unsigned int served;
};

static bool same(const char *one, const char *other)
{
	return one && other ? !strcmp(one, other) : one == other;
}

/* Gets only what SECTION allows, as it was sent. A tool's result is its arguments. */
static int serve(void *context, const struct sbx_tool_call *call, char **json,
		 struct sbx_error *err)
{
	struct session *session = context;
	const char *result = call->resource ? "\"text\"" : LISTING;

	require(++session->served <= CALLS_MAX);
	require(same(call->server, "a") && same(field_text(session->request, "server"), "a"));
	require(same(call->tool, field_text(session->request, "tool")));
	require(same(call->resource, field_text(session->request, "resource")));
	require(!call->resource || !strncmp(call->resource, "doc://", strlen("doc://")));
	if (call->tool) {
		auto_json struct json_object *arguments = NULL;

		require(!strncmp(call->tool, "get_", strlen("get_")) &&
			!same(call->tool, "get_key"));
		result = call->arguments;
		require(!tools_parse(result, strlen(result), &arguments, NULL));
		require(json_object_is_type(arguments, json_type_object));
	}
	if (same(call->tool, "get_nothing"))
		return error_set(err, SBX_ERR_NOT_FOUND, "there is no such tool");
	*json = strdup(result);
	return 0;
}

static unsigned int count_refusals(struct wire *worker)
{
	while (!wire_fill(worker))
		;
	for (unsigned int count = 0;; count++) {
		auto_message struct message message = { 0 };
		int taken = wire_take(worker, &message, NULL);

		require(taken >= 0);
		if (!taken)
			return count;
		require(message_is(&message, "refused") && field_text(message.json, "rule"));
	}
}

static void check_reply(struct session *session, const struct buffer *line, bool was_served)
{
	unsigned int refusals = count_refusals(&session->worker);
	auto_message struct message reply = { 0 };
	struct sbx_error err = { 0 };

	require(line->size && strchr(line->data, '\n') == line->data + line->size - 1);
	require(!tools_parse(line->data, line->size, &reply.json, NULL));
	reply.kind = field_text(reply.json, "kind") ?: "";
	if (message_expect(&reply, "result", &err)) {
		require(message_is(&reply, "error") && err.code != SBX_ERR_INTERNAL &&
			*err.message);
		require(refusals ||
			(err.code != SBX_ERR_POLICY_DENIED && err.code != SBX_ERR_NOT_FOUND));
		return;
	}
	require(was_served && !refusals);
	require(line->size <= REPLY_MAX + strlen("{\"kind\":\"result\",\"result\":}\n"));
	if (!field_text(session->request, "tool") && !field_text(session->request, "resource"))
		require(same(json_text(field_get(reply.json, "result", json_type_object)),
			     "{\"tools\":[{\"name\":\"get_id\"}]}"));
}

/* A caller whose LINE has no end leaves before the reply. */
static void call(struct session *session, const char *line, size_t size)
{
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	auto_buffer struct buffer reply = { 0 };
	auto_free char *text = input_text((const uint8_t *)line, size);
	auto_json struct json_object *request = NULL;
	unsigned int served = session->served;

	tools_parse(text, strlen(text), &request, NULL);
	session->request = request;
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
	require(!file_write_fd(pair[0], line, size));
	if (line[size - 1] != '\n')
		shutdown(pair[0], SHUT_WR);
	require(!wire_send(session->worker.fd, message_new("caller"), &pair[1], 1, NULL));
	close_fd(&pair[1]);
	/* It ends in ECONNRESET if the broker left some of the request unread. */
	file_read_fd(pair[0], SBX_TOOL_MESSAGE_MAX, &reply);
	check_reply(session, &reply, session->served > served);
	require(size <= REQUEST_MAX + 1 || session->served == served);
}

static void send_last_frame(const struct session *session, const char *body, size_t size)
{
	const uint32_t header = htonl(size);

	send(session->worker.fd, &header, sizeof(header), MSG_NOSIGNAL);
	send(session->worker.fd, body, size, MSG_NOSIGNAL);
}

static struct profile *make_profile(void)
{
	struct profile *profile = calloc(1, sizeof(*profile));
	char text[256];

	require(profile);
	snprintf(text, sizeof(text), SECTION, CALLS_MAX, REQUEST_MAX, REPLY_MAX);
	profile->users = 1;
	profile->tools = profile->json = json_tokener_parse(text);
	require(profile->tools);
	return profile;
}

static size_t count_descriptors(void)
{
	size_t count = 0;

	/* The broker's are among the lowest, since it closes each before the next call. */
	for (int fd = 0; fd < 64; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *at = (const char *)data, *end = at + size;
	struct sbx_sandbox sandbox = { .profile = make_profile() };
	size_t descriptors = count_descriptors();
	struct session session = { 0 };
	struct sbx_tools *tools = NULL;

	require(!sbx_tools_new(&tools, NULL) && !sbx_tools_add(tools, "a", serve, &session, NULL) &&
		!sbx_tools_add(tools, "hidden", serve, &session, NULL));
	session.worker.fd = tool_broker_open(tools, &sandbox, NULL);
	require(session.worker.fd >= 0);
	while (at < end && *at != '!') {
		const char *newline = memchr(at, '\n', end - at),
			   *next = newline ? newline + 1 : end;

		call(&session, at, next - at);
		at = next;
	}
	if (at < end)
		send_last_frame(&session, at + 1, end - at - 1);
	wire_done(&session.worker);
	sbx_tools_free(tools);
	profile_put(sandbox.profile);
	require(count_descriptors() == descriptors);
	return 0;
}
