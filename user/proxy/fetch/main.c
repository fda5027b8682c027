// SPDX-License-Identifier: MIT
/* sbx-fetch: makes one HTTP request for a client, under a sandbox's rules. See docs/http.md. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/system.h"
#include "protocol/proxy_start.h"
#include "protocol/spec.h"
#include "proxy/confine.h"
#include "proxy/fetch/fetch.h"

#define FIRST_MESSAGE_TIMEOUT_MS 30000

static int prepare(struct fetch *fetch)
{
	struct sbx_error *err = fetch->err;
	auto_message struct message rules = { 0 };
	int ret = settings_read(&fetch->settings, err) ?: transfer_init(&fetch->settings, err);

	ret = ret ?: confine((const char *[]){ fetch->settings.ca_file, NULL }, err);
	ret = ret ?: wire_receive(&fetch->agent, FIRST_MESSAGE_TIMEOUT_MS, &rules, err);
	ret = ret ?: message_expect(&rules, "rules", err);
	ret = ret ?: rules_read(fetch, rules.fd_count ? rules.fds[0] : -1);
	if (ret)
		return ret;
	fetch->events = event_base_new();
	fetch->lookups = fetch->events ? lookups_new(fetch->events, &fetch->settings) : NULL;
	return fetch->lookups ? 0 : error_memory(err);
}

static int answer(struct fetch *fetch, const struct request *request, struct response *response,
		  int body_fd)
{
	auto_json struct json_object *reply = message_new("response");
	auto_json struct json_object *headers = json_object_new_array();
	auto_free char *url = url_text(&request->url);
	struct buffer *body = &response->body;
	int ret;

	if (!url || !headers)
		return error_memory(fetch->err);
	/* Before the cut, which could leave a secret's start. */
	masks_apply(&fetch->masks, body->data, body->size);
	masks_apply(&fetch->masks, response->head.data, response->head.size);
	if (request->max_bytes && body->size > request->max_bytes) {
		buffer_resize(body, request->max_bytes);
		response->cut = true;
	}
	ret = file_write_fd(body_fd, body->data, body->size);
	if (ret)
		return error_system(fetch->err, ret, "cannot pass the response's body");
	for (const char *line = NULL; (line = lines_next(&response->head, line));)
		json_object_array_add(headers, json_object_new_string(line));
	field_set_number(reply, "status", response->status);
	field_set_text(reply, "url", url);
	field_set(reply, "headers", take_ptr(&headers));
	field_set_flag(reply, "cut", response->cut);
	return wire_send(fetch->client.fd, take_ptr(&reply), &body_fd, 1, fetch->err);
}

static int serve(struct fetch *fetch, int body_fd)
{
	auto_cleanup(response_done) struct response response = { 0 };
	auto_cleanup(request_done) struct request request = { 0 };
	auto_message struct message message = { 0 };
	auto_buffer struct buffer body = { 0 };
	struct sbx_error *err = fetch->err;
	int ret = wire_receive(&fetch->client, FIRST_MESSAGE_TIMEOUT_MS, &message, err);
	uint64_t timeout_ms = field_number(message.json, "timeout_ms") ?: HTTP_TIMEOUT_DEFAULT_MS;

	ret = ret ?: message_expect(&message, "request", err);
	ret = ret
		      ?: message_check(&message,
				       "method:s! url:s! headers:a! timeout_ms:n max_bytes:n", err);
	ret = ret ?: request_read(&request, message.json, err);
	if (!ret && message.fd_count) {
		request.body = &body;
		ret = bulk_read(message.fds[0], SBX_HTTP_BODY_MAX, &body, err);
		close_fd(&message.fds[0]);
	}
	if (timeout_ms > HTTP_TIMEOUT_MAX_MS)
		timeout_ms = HTTP_TIMEOUT_MAX_MS;
	fetch->deadline_us = clock_now_us() + timeout_ms * 1000;
	ret = ret ?: fetch_run(fetch, &request, &response);
	return ret ?: answer(fetch, &request, &response, body_fd);
}

int main(void)
{
	struct sbx_error err = { 0 };
	struct fetch fetch = { .agent.fd = PROXY_FD_CONTROL,
			       .client.fd = PROXY_FD_CLIENT,
			       .err = &err };
	auto_close int body_fd = -1;
	int ret;

	if (!wire_accepts(PROXY_FD_CONTROL) || !wire_accepts(PROXY_FD_CLIENT)) {
		fputs("sbx-fetch is started by sbxd: use `sbxctl http`\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	body_fd = memfd_create("sbx-response", MFD_CLOEXEC);
	ret = body_fd < 0 ? error_system(&err, errno, "cannot make room for the response")
			  : prepare(&fetch) ?: serve(&fetch, body_fd);
	if (ret) {
		masks_apply(&fetch.masks, err.message, strlen(err.message));
		wire_refuse(fetch.client.fd, &err);
	}
	rules_done(&fetch);
	wire_done(&fetch.client);
	wire_done(&fetch.agent);
	return ret != 0;
}
