// SPDX-License-Identifier: MIT
#include "proxy/parse/exchange.h"

#include <stdio.h>

#define HTTP_NO_CONTENT 204
#define HTTP_NOT_MODIFIED 304

static int refuse(struct exchange *exchange, enum http_status status, const char *problem)
{
	snprintf(exchange->problem, sizeof(exchange->problem), "floor: %s", problem);
	return -(int)status;
}

static void move(struct buffer *in, struct buffer *out, size_t size)
{
	if (!size)
		return;
	buffer_add(out, in->data, size);
	buffer_consume(in, size);
}

static bool may_upgrade(const struct http_request *request)
{
	for (size_t i = 0; i < request->field_count; i++)
		if (span_is(request->fields[i].name, SPAN("Upgrade")) &&
		    !span_is(request->fields[i].value, SPAN("websocket")))
			return false;
	return request->wants_upgrade && request->body.state == BODY_END;
}

static int pass_request(struct exchange *exchange, struct buffer *in, struct buffer *out)
{
	auto_buffer struct buffer head = { 0 };
	struct http_request request;
	const int size = http_read_direct_request(in->data, in->size, &exchange->server, &request);
	const struct swap *refused;

	if (size <= 0)
		return size ? refuse(exchange, -size, request.problem) : 0;
	if (span_lists(SPAN("TRACE, TRACK"), request.method))
		return refuse(exchange, HTTP_FORBIDDEN, "TRACE would echo a secret");
	refused = swap_write_request(&head, &request, &exchange->swaps);
	if (refused) {
		snprintf(exchange->problem, sizeof(exchange->problem),
			 "no grant: net.http (for the secret %.64s: %.*s %.*s)", refused->name,
			 SPAN_ARGUMENTS(request.method),
			 request.path.size < 100 ? (int)request.path.size : 100, request.path.at);
		return -HTTP_FORBIDDEN;
	}
	if (head.failed || head.size > SWAP_HEAD_MAX)
		return refuse(exchange, HTTP_TOO_LARGE, "with its secrets the head is too large");
	exchange->state = AWAITING_ANSWER;
	exchange->request_body = request.body;
	exchange->asked_head = span_is(request.method, SPAN("HEAD"));
	exchange->asked_upgrade = may_upgrade(&request);
	move(&head, out, head.size);
	buffer_consume(in, size);
	return 0;
}

int exchange_up(struct exchange *exchange, struct buffer *in, struct buffer *out)
{
	ssize_t size = (ssize_t)in->size;

	if (size && exchange->state == AWAITING_REQUEST &&
	    exchange->request_body.state == BODY_END) {
		const int ret = pass_request(exchange, in, out);

		if (ret)
			return ret;
	}
	if (exchange->state != UPGRADED)
		size = http_read_body(&exchange->request_body, in->data, in->size);
	if (size < 0)
		return refuse(exchange, HTTP_BAD_REQUEST, "the chunked body is malformed");
	move(in, out, size);
	return 0;
}

static void release(struct exchange *exchange, enum mask_release how, struct buffer *out)
{
	const bool chunked = exchange->state == ANSWER_CHUNKED;
	const char *data = NULL;
	const size_t size = mask_stream_take(&exchange->stream, exchange->masks, how, &data);

	out->failed |= exchange->stream.window.failed;
	if (!size)
		return;
	if (chunked)
		buffer_printf(out, "%zx\r\n", size);
	buffer_add(out, data, size);
	if (chunked)
		buffer_add_text(out, "\r\n");
	mask_stream_trim(&exchange->stream, exchange->masks);
}

static int read_framing(struct exchange *exchange, struct span head)
{
	const struct span coding = http_response_field(head, SPAN("Transfer-Encoding"));
	const struct span content = http_response_field(head, SPAN("Content-Encoding"));
	const struct span length = http_response_field(head, SPAN("Content-Length"));
	struct http_body *body = &exchange->answer_body;

	if ((content.size && !span_is(content, SPAN("identity"))) ||
	    (coding.at && !span_is(coding, SPAN("chunked"))))
		return refuse(exchange, HTTP_BAD_GATEWAY,
			      "the answer is compressed, and so could hide a secret");
	if (coding.at) {
		*body = (struct http_body){ BODY_SIZE_LINE };
		exchange->state = ANSWER_CHUNKED;
	} else if (!length.at) {
		exchange->state = ANSWER_UNTIL_CLOSE;
	} else if (span_number(length, 10, &body->left)) {
		body->state = BODY_SIZED;
		exchange->state = body->left ? ANSWER_SIZED : AWAITING_REQUEST;
	} else {
		return refuse(exchange, HTTP_BAD_GATEWAY, "the answer's length is not a number");
	}
	return 0;
}

/* This and the next return 1 if there may be more to do. */
static int pass_answer_head(struct exchange *exchange, struct buffer *in, struct buffer *out)
{
	int status = 0, ret = 0;
	const int size = http_read_response(in->data, in->size, &status);

	if (size < 0 || (status == HTTP_SWITCHING && !exchange->asked_upgrade))
		return refuse(
			exchange, HTTP_BAD_GATEWAY,
			"the answer is malformed, or switches to another protocol than WebSocket");
	if (!size)
		return 0;
	masks_apply(exchange->masks, in->data, size);
	if (status == HTTP_SWITCHING)
		exchange->state = UPGRADED;
	else if (status == HTTP_NO_CONTENT || status == HTTP_NOT_MODIFIED ||
		 (status >= HTTP_OK && exchange->asked_head))
		exchange->state = AWAITING_REQUEST;
	else if (status >= HTTP_OK)
		ret = read_framing(exchange, (struct span){ in->data, size });
	if (ret)
		return ret;
	move(in, out, size);
	return 1;
}

/* Chunks are made anew, and trailers dropped. */
static int pass_answer_body(struct exchange *exchange, struct buffer *in, struct buffer *out)
{
	struct http_body *body = &exchange->answer_body;
	struct span rest = { in->data, in->size }, content;
	int ret = 1;

	while (ret > 0 && rest.size && body->state != BODY_END) {
		ret = http_take_body_part(body, &rest, &content);
		mask_stream_add(&exchange->stream, content.at, content.size);
	}
	if (ret < 0)
		return refuse(exchange, HTTP_BAD_GATEWAY, "the answer's chunks are malformed");
	buffer_consume(in, in->size - rest.size);
	release(exchange, body->state == BODY_END ? MASK_ALL : MASK_BUT_LAST_WORD, out);
	if (body->state != BODY_END)
		return 0;
	if (exchange->state == ANSWER_CHUNKED)
		buffer_add_text(out, "0\r\n\r\n");
	mask_stream_done(&exchange->stream);
	exchange->state = AWAITING_REQUEST;
	return 1;
}

int exchange_down(struct exchange *exchange, struct buffer *in, struct buffer *out)
{
	int ret = 1;

	while (ret > 0 && in->size) {
		if (exchange->state == AWAITING_ANSWER) {
			ret = pass_answer_head(exchange, in, out);
		} else if (exchange->state == ANSWER_SIZED || exchange->state == ANSWER_CHUNKED) {
			ret = pass_answer_body(exchange, in, out);
		} else if (exchange->state == AWAITING_REQUEST || exchange->state == OVERRUN) {
			/* A 408, or the rest of a body and so perhaps of a secret. */
			exchange->state = OVERRUN;
			buffer_resize(in, 0);
		} else {
			mask_stream_add(&exchange->stream, in->data, in->size);
			buffer_resize(in, 0);
			release(exchange, MASK_BUT_LAST_WORD, out);
		}
	}
	return ret < 0 ? ret : 0;
}

void exchange_pause(struct exchange *exchange, bool is_long, struct buffer *out)
{
	/* On a WebSocket the sandbox could choose where the pauses are. */
	if (exchange->state == UPGRADED)
		release(exchange, MASK_ALL, out);
	else if (exchange->state != ANSWER_SIZED)
		release(exchange, is_long ? MASK_BUT_SECRET : MASK_BUT_LONG_WORD, out);
}

bool exchange_end(struct exchange *exchange, struct buffer *out)
{
	if (exchange->state != ANSWER_UNTIL_CLOSE && exchange->state != UPGRADED)
		return exchange->state == AWAITING_REQUEST || exchange->state == OVERRUN;
	release(exchange, MASK_ALL, out);
	return true;
}

void exchange_done(struct exchange *exchange)
{
	for (size_t i = 0; i < exchange->swaps.count; i++)
		route_done(&exchange->swaps.list[i].route);
	free(exchange->swaps.list);
	mask_stream_done(&exchange->stream);
}
