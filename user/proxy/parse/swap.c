// SPDX-License-Identifier: MIT
#include "proxy/parse/swap.h"

#include <nettle/base64.h>
#include <string.h>

#define BASIC "Basic "

struct writer {
	const struct http_request *request;
	const struct swaps *swaps;
	struct url url; /* with no path if no route can match it */
	char method[METHOD_SIZE_MAX + 2];
	bool routed; /* a route has allowed a swap */
	const struct swap *refused;
};

static void read_url(struct writer *writer)
{
	const struct http_request *request = writer->request;
	auto_buffer struct buffer text = { 0 };
	char authority[ENDPOINT_TEXT_SIZE];

	for (size_t i = 0; i < request->field_count; i++)
		if (header_overrides_route(request->fields[i].name.at,
					   request->fields[i].name.size))
			return;
	snprintf(writer->method, sizeof(writer->method), "%.*s", SPAN_ARGUMENTS(request->method));
	buffer_printf(&text, "https://%s%.*s", endpoint_format(&request->target, authority),
		      SPAN_ARGUMENTS(request->path));
	if (text.failed || url_parse(text.data, &writer->url, NULL))
		url_done(&writer->url);
}

static bool may_use(struct writer *writer, const struct swap *wanted)
{
	const struct swaps *swaps = writer->swaps;

	for (const struct swap *swap = swaps->list; swap < swaps->list + swaps->count; swap++) {
		if (swap->value != wanted->value)
			continue;
		if (!swap->route.glob)
			return true;
		if (writer->url.path && route_matches(&swap->route, writer->method, &writer->url)) {
			writer->routed = true;
			return true;
		}
	}
	writer->refused = wanted;
	return false;
}

static const struct swap *swap_at(const struct swaps *swaps, struct span text)
{
	for (const struct swap *swap = swaps->list; swap < swaps->list + swaps->count; swap++)
		if (*text.at == *swap->placeholder && strlen(swap->placeholder) <= text.size &&
		    !memcmp(text.at, swap->placeholder, strlen(swap->placeholder)))
			return swap;
	return NULL;
}

/* Returns whether it swapped anything. A head that has grown past its limit is refused later. */
static bool add_swapped(struct writer *writer, struct buffer *out, struct span text)
{
	bool swapped = false;

	for (size_t at = 0; at < text.size && out->size <= SWAP_HEAD_MAX;) {
		const struct swap *swap = swap_at(writer->swaps, span_skip(text, at));

		if (!swap || !may_use(writer, swap)) {
			at++;
			continue;
		}
		buffer_add(out, text.at, at);
		buffer_add_text(out, swap->value);
		text = span_skip(text, at + strlen(swap->placeholder));
		at = 0;
		swapped = true;
	}
	buffer_add(out, text.at, text.size);
	return swapped;
}

/* Adds nothing, and returns false, unless VALUE is Basic authentication with a placeholder. */
static bool add_swapped_basic(struct writer *writer, struct buffer *out, struct span value)
{
	auto_buffer struct buffer given = { 0 }, real = { 0 };
	struct base64_decode_ctx decoder;
	size_t size = 0;
	char *room;

	if (!span_starts_with(value, SPAN(BASIC)))
		return false;
	value = span_skip(value, strlen(BASIC));
	room = buffer_reserve(&given, BASE64_DECODE_LENGTH(value.size));
	base64_decode_init(&decoder);
	if (!room ||
	    !base64_decode_update(&decoder, &size, (uint8_t *)room, value.size, value.at) ||
	    !add_swapped(writer, &real, (struct span){ room, size }) || real.failed)
		return false;
	buffer_add_text(out, BASIC);
	room = buffer_reserve(out, BASE64_ENCODE_RAW_LENGTH(real.size));
	if (room) {
		base64_encode_raw(room, real.size, (uint8_t *)real.data);
		buffer_resize(out, out->size + BASE64_ENCODE_RAW_LENGTH(real.size));
	}
	return true;
}

static void add_fields(struct writer *writer, struct buffer *out)
{
	const struct http_request *request = writer->request;

	/* A server that ignores such a body would take it for the start of the next request. */
	if (request->body.state != BODY_END &&
	    span_lists(SPAN("GET, HEAD, OPTIONS"), request->method))
		buffer_add_text(out, "Connection: close\r\n");
	for (const struct http_field *field = request->fields;
	     field < request->fields + request->field_count; field++) {
		/* Each of these lets a server answer in a form that hides an echoed secret. */
		if (span_lists(SPAN("Accept-Encoding, TE, Sec-WebSocket-Extensions"), field->name))
			continue;
		buffer_printf(out, "%.*s: ", SPAN_ARGUMENTS(field->name));
		if (span_is(field->name, SPAN("Host")))
			buffer_add(out, field->value.at, field->value.size);
		else if (!add_swapped_basic(writer, out, field->value))
			add_swapped(writer, out, field->value);
		buffer_add_text(out, "\r\n");
	}
	buffer_add_text(out, "Accept-Encoding: identity\r\n\r\n");
}

const struct swap *swap_write_request(struct buffer *out, const struct http_request *request,
				      const struct swaps *swaps)
{
	struct writer writer = { request, swaps };
	auto_buffer struct buffer fields = { 0 };

	read_url(&writer);
	add_fields(&writer, &fields);
	buffer_printf(out, "%.*s ", SPAN_ARGUMENTS(request->method));
	/* The path that was judged is the one that is sent. */
	if (writer.routed)
		buffer_printf(out, "%s%s", writer.url.path, writer.url.query);
	else
		buffer_add(out, request->path.at, request->path.size);
	buffer_printf(out, " %.*s\r\n", SPAN_ARGUMENTS(request->version));
	buffer_add(out, fields.data, fields.size);
	out->failed |= fields.failed;
	url_done(&writer.url);
	return writer.refused;
}
