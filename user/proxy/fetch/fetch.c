// SPDX-License-Identifier: MIT
/* Following redirects, with each hop judged like a first request. */
#include "proxy/fetch/fetch.h"

#include <string.h>

#include "base/system.h"

int fetch_time_left_ms(const struct fetch *fetch)
{
	uint64_t now = clock_now_us();

	return 1 + (now < fetch->deadline_us ? (int)((fetch->deadline_us - now) / 1000) : 0);
}

static int hop(struct fetch *fetch, const struct request *request, struct response *response)
{
	auto_buffer struct buffer secrets = { 0 };
	auto_buffer struct buffer lines = { 0 };
	struct passage passage = { 0 };
	int ret = judge_request(fetch, request, &passage) ?: secrets_add(fetch, request, &secrets);

	if (ret)
		return ret;
	/* A rule's header replaces the caller's. */
	buffer_add(&lines, secrets.data, secrets.size);
	for (const char **header = request->headers; *header; header++)
		if (!lines_have(&secrets, *header))
			buffer_add_string(&lines, *header);
	if (secrets.failed || lines.failed)
		return error_memory(fetch->err);
	response_done(response);
	return transfer_run(fetch, request, &lines, &passage, response);
}

static int follow(struct fetch *fetch, struct request *request, struct response *response)
{
	auto_free char *location = strdup(response_location(response));

	if (!location)
		return error_memory(fetch->err);
	/* It would reach the resolver, another host or the audit log. */
	if (masks_apply(&fetch->masks, location, strlen(location)))
		return error_set(fetch->err, SBX_ERR_FORBIDDEN, "its target holds a secret");
	return request_redirect(request, response->status, location, fetch->err)
		       ?: hop(fetch, request, response);
}

int fetch_run(struct fetch *fetch, struct request *request, struct response *response)
{
	int ret = hop(fetch, request, response);

	for (int count = 1; !ret && response_location(response); count++) {
		if (count > HTTP_REDIRECTS_MAX)
			return error_set(fetch->err, SBX_ERR_LIMIT, "more than %d redirects",
					 HTTP_REDIRECTS_MAX);
		ret = follow(fetch, request, response);
		if (ret)
			error_prefix(fetch->err, "redirect %d", count);
	}
	return ret;
}
