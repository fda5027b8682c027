// SPDX-License-Identifier: MIT
/* Getting secrets from the client, and keeping them out of what goes back. */
#include <ctype.h>
#include <string.h>

#include "proxy/fetch/fetch.h"

#define ESCAPE_SIZE_MAX (sizeof("\\u00XX") - 1)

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
	return grant->secret ? 0 : error_memory(fetch->err);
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

static bool spells(const char *text, const char *end, const char *lead, unsigned char byte)
{
	static const char digits[] = "0123456789abcdef";
	size_t size = strlen(lead);

	return (size_t)(end - text) >= size + 2 && !memcmp(text, lead, size) &&
	       tolower((unsigned char)text[size]) == digits[byte >> 4] &&
	       tolower((unsigned char)text[size + 1]) == digits[byte & 15];
}

/* The end of SECRET at TEXT, in either case and, with ESCAPES, as a URL or JSON spells it. */
static char *match(char *text, const char *end, const char *secret, bool escapes)
{
	for (; *secret; secret++) {
		if (text == end)
			return NULL;
		if (escapes && *text == '%' && spells(text, end, "%", *secret))
			text += strlen("%XX");
		else if (escapes && *text == '\\' && spells(text, end, "\\u00", *secret))
			text += ESCAPE_SIZE_MAX;
		else if (escapes && *text == '\\' && end - text > 1 && text[1] == *secret &&
			 strchr("/\"\\", *secret))
			text += 2;
		else if (tolower((unsigned char)*text++) != tolower((unsigned char)*secret))
			return NULL;
	}
	return text;
}

static bool mask(char *text, const char *end, const char *secret)
{
	bool looks_escaped = strpbrk(secret, "%\\"), found = false;

	for (; text < end; text++) {
		char *after;

		/* Most bytes can start no match, in either case. */
		if ((*text ^ *secret) & ~('a' - 'A') && *text != '%' && *text != '\\')
			continue;
		after = match(text, end, secret, true);
		if (!after && looks_escaped)
			after = match(text, end, secret, false);
		if (!after)
			continue;
		memset(text, '*', after - text);
		found = true;
		text = after - 1;
	}
	return found;
}

bool secrets_mask(const struct fetch *fetch, char *text, size_t size)
{
	bool found = false;

	for (size_t i = 0; size && i < fetch->grant_count; i++)
		if (fetch->grants[i].secret)
			found |= mask(text, text + size, fetch->grants[i].secret);
	return found;
}

size_t secrets_span(const struct fetch *fetch)
{
	size_t span = 0;

	for (size_t i = 0; i < fetch->grant_count; i++)
		if (fetch->grants[i].secret)
			span += strlen(fetch->grants[i].secret) * ESCAPE_SIZE_MAX;
	return span;
}
