// SPDX-License-Identifier: MIT
/* A request through sbx-fetch, which asks for each secret as it needs it. */
#include "protocol/http.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system.h"
#include "lib/options.h"
#include "lib/sandbox.h"
#include "policy/limits.h"
#include "rules/route.h"

/* sbx-fetch enforces the timeout itself, and its error says what it was waiting for. */
#define GRACE_MS 5000

struct response {
	struct sbx_http_response public;
	struct json_object *json; /* owns the strings but for the body */
};

DEFINE_CLEANUP(struct sbx_http_response *, sbx_http_response_free)

void sbx_http_response_free(struct sbx_http_response *response)
{
	if (!response)
		return;
	json_object_put(((struct response *)response)->json);
	free((void *)response->headers);
	free((void *)response->body);
	free(response);
}

static int read_secret_file(const char *path, struct buffer *value, struct sbx_error *err)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat st;
	int ret;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_system(err, errno, "cannot read the secret in %s", path);
	if (!S_ISREG(st.st_mode))
		return error_set(err, SBX_ERR_INVALID, "the secret in %s is no regular file", path);
	ret = file_read_fd(fd, SECRET_SIZE_MAX, value);
	/* The caller names the limit. */
	return ret && ret != -EFBIG ? error_system(err, ret, "cannot read the secret in %s", path)
				    : 0;
}

static bool names_secret(const struct profile *profile, const char *source)
{
	for (const char **named = profile->secrets; named && *named; named++)
		if (!strcmp(*named, source))
			return true;
	return false;
}

static int read_secret(const struct profile *profile, const char *source, struct buffer *value,
		       struct sbx_error *err)
{
	int ret = 0;

	if (!profile->own)
		return error_set(err, SBX_ERR_FORBIDDEN,
				 "this route adds a secret, and the sandbox is another user's");
	if (!names_secret(profile, source))
		return error_set(
			err, SBX_ERR_FORBIDDEN,
			"the secret (%s) was not in the policy when this handle was opened",
			source);
	if (!strncmp(source, SECRET_FILE, strlen(SECRET_FILE)))
		ret = read_secret_file(source + strlen(SECRET_FILE), value, err);
	else if (!strncmp(source, SECRET_ENV, strlen(SECRET_ENV)))
		buffer_add_text(value, secure_getenv(source + strlen(SECRET_ENV)) ?: "");
	if (ret || value->failed)
		return ret ?: error_memory(err);
	if (value->size > SECRET_SIZE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the secret (%s) is over %d bytes", source,
				 SECRET_SIZE_MAX);
	/* A server trims the whitespace around a value, and its echo must still be recognised. */
	while (value->size && strchr(" \t\r\n", value->data[value->size - 1]))
		buffer_resize(value, value->size - 1);
	if (!value->size)
		return error_set(err, SBX_ERR_NOT_FOUND, "the secret (%s) is unset or empty",
				 source);
	buffer_consume(value, strspn(value->data, " \t"));
	if (!header_value_is_valid(value->data, value->size))
		return error_set(err, SBX_ERR_INVALID,
				 "the secret (%s) must be one line without control characters",
				 source);
	return 0;
}

static int give_secret(const struct profile *profile, struct connection *conn, const char *source,
		       struct sbx_error *err)
{
	auto_buffer struct buffer value = { 0 };
	int ret = read_secret(profile, source ?: "", &value, err);
	struct json_object *reply;

	if (ret)
		return ret;
	reply = message_new("secret");
	field_set_text(reply, "value", value.data);
	return connection_send(conn, reply, NULL, 0, err);
}

static struct json_object *describe(const struct sbx_http_opts *opts)
{
	struct json_object *request = message_new("request");

	field_set_text(request, "method", opts->method ?: "GET");
	field_set_text(request, "url", opts->url);
	field_set_texts(request, "headers", opts->headers ?: (const char *[]){ NULL });
	field_set_number(request, "timeout_ms", opts->timeout_ms);
	field_set_number(request, "max_bytes", opts->max_bytes);
	return request;
}

static int converse(const struct profile *profile, struct connection *conn,
		    const struct sbx_http_opts *opts, int body, struct message *reply,
		    struct sbx_error *err)
{
	int ret = connection_send(conn, describe(opts), &body, body >= 0, err);

	/* If sbx-fetch could not start, it sent the reason before it closed. */
	if (ret && ret != -ECONNRESET)
		return ret;
	for (int asked = 0; asked <= POLICY_SECRETS_MAX; asked++) {
		message_done(reply);
		ret = connection_receive(conn, (int)opts->timeout_ms + GRACE_MS, reply, err);
		if (ret || !message_is(reply, "secret"))
			break;
		ret = give_secret(profile, conn, field_text(reply->json, "source"), err);
		if (ret)
			break;
	}
	return ret ?: message_expect(reply, "response", err);
}

static int read_response(const struct message *reply, struct sbx_http_response **out,
			 struct sbx_error *err)
{
	auto_cleanup(sbx_http_response_free_ptr) struct sbx_http_response *response = NULL;
	auto_buffer struct buffer body = { 0 };
	int ret = message_bulk(reply, &body, err);
	struct response *whole = ret ? NULL : malloc(sizeof(*whole));

	if (!whole)
		return ret ?: error_memory(err);
	whole->json = json_object_get(reply->json);
	response = &whole->public;
	*response = (struct sbx_http_response){
		.status = (int)field_number(reply->json, "status"),
		.cut = field_flag(reply->json, "cut"),
		.url = field_text(reply->json, "url"),
		.headers = field_texts(reply->json, "headers"),
		.body_size = body.size,
	};
	response->body = buffer_take(&body);
	if (!response->url || !response->headers || !response->body)
		return error_set(err, SBX_ERR_PROTOCOL, "sbx-fetch's response is malformed");
	*out = take_ptr(&response);
	return 0;
}

static int check_options(struct sbx_http_opts *opts, struct sbx_error *err)
{
	if (!opts->url || (opts->body_size && !opts->body))
		return error_set(err, SBX_ERR_INVALID, "the request lacks its %s",
				 opts->url ? "body" : "URL");
	if (opts->body_size > SBX_HTTP_BODY_MAX || opts->max_bytes > SBX_HTTP_BODY_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a body may take %u MiB",
				 SBX_HTTP_BODY_MAX >> 20);
	if (opts->timeout_ms > HTTP_TIMEOUT_MAX_MS)
		return error_set(err, SBX_ERR_LIMIT, "a request may take %d minutes",
				 HTTP_TIMEOUT_MAX_MS / 60000);
	opts->timeout_ms = opts->timeout_ms ?: HTTP_TIMEOUT_DEFAULT_MS;
	return 0;
}

int sbx_http(struct sbx_sandbox *sandbox, const struct sbx_http_opts *given,
	     struct sbx_http_response **response, struct sbx_error *err)
{
	auto_cleanup(link_done) struct link fetch = { 0 };
	auto_message struct message reply = { 0 };
	struct sbx_http_opts opts = { 0 };
	auto_close int body = -1;
	int ret = options_take(&opts, given, 0, err) ?: check_options(&opts, err);

	if (ret)
		return ret;
	body = opts.body ? memfd_from(opts.body, opts.body_size) : -1;
	if (opts.body && body < 0)
		return error_system(err, body, "cannot pass the request's body");
	ret = link_call(&sandbox->client->agent, sandbox_request("http", sandbox->id), -1, "http",
			&reply, err);
	if (ret)
		return ret;
	if (reply.fd_count != 1)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "the agent passed no socket for the request");
	link_init(&fetch, take_fd(&reply.fds[0]), "sbx-fetch");
	ret = converse(sandbox->profile, &fetch.first, &opts, body, &reply, err);
	return ret ?: read_response(&reply, response, err);
}
