// SPDX-License-Identifier: MIT
/* A request through sbx-fetch, which asks for each secret as it needs it. */
#include "protocol/http.h"

#include <string.h>

#include "base/system.h"
#include "lib/options.h"
#include "lib/secrets.h"
#include "policy/limits.h"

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

static int give_secret(const struct profile *profile, struct connection *conn, const char *source,
		       struct sbx_error *err)
{
	auto_buffer struct buffer value = { 0 };
	int ret = secret_read(profile, source ?: "", &value, err);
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
