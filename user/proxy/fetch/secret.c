// SPDX-License-Identifier: MIT
/* Getting secrets from the client. */
#include <string.h>

#include "proxy/fetch/fetch.h"

static int ask_for_secret(struct fetch *fetch, struct grant *grant)
{
	struct json_object *question = message_new("secret");
	auto_message struct message reply = { 0 };
	const char *value;
	int ret;

	field_set_text(question, "source", grant->source);
	ret = wire_send(fetch->client.fd, question, NULL, 0, fetch->err);
	ret = ret ?: wire_receive(&fetch->client, fetch_time_left_ms(fetch), &reply, fetch->err);
	ret = ret ?: message_expect(&reply, "secret", fetch->err);
	if (ret)
		return ret;
	value = field_text(reply.json, "value");
	if (!value || !*value || strlen(value) > SECRET_SIZE_MAX ||
	    !header_value_is_valid(value, strlen(value)))
		return error_set(fetch->err, SBX_ERR_PROTOCOL,
				 "the secret cannot go into a header");
	grant->secret = strdup(value);
	return grant->secret && !masks_add(&fetch->masks, value) ? 0 : error_memory(fetch->err);
}

int secrets_add(struct fetch *fetch, const struct request *request, struct buffer *lines)
{
	/* Otherwise any server could have a request of its choice made with one. */
	if (request->left_origin)
		return 0;
	for (struct grant *grant = fetch->grants; grant < fetch->grants + fetch->grant_count;
	     grant++) {
		int ret;

		if (!grant->header || !grant_covers(grant, request) ||
		    lines_have(lines, grant->header))
			continue;
		ret = grant->secret ? 0 : ask_for_secret(fetch, grant);
		if (ret)
			return ret;
		buffer_printf(lines, "%s: %s%s%c", grant->header, grant->prefix, grant->secret, 0);
	}
	return 0;
}
