// SPDX-License-Identifier: MIT
#include "proxy/parse/http.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define SCHEME "http://"
#define TLS_SCHEME "https://"
#define DEFAULT_PORT 80
#define TLS_PORT 443

static bool is_token(struct span text)
{
	for (size_t i = 0; i < text.size; i++)
		if (!isalnum((uint8_t)text.at[i]) &&
		    (!text.at[i] || !strchr("!#$%&'*+-.^_`|~", text.at[i])))
			return false;
	return text.size;
}

static bool is_version(struct span text)
{
	return text.size == 8 && !memcmp(text.at, "HTTP/1.", 7) &&
	       (text.at[7] == '0' || text.at[7] == '1');
}

/* Takes a line that ends in CRLF and has no other control character. 0 if it is not whole yet. */
static int take_line(struct span *rest, struct span *line)
{
	size_t size = 0;

	while (size < rest->size && (!iscntrl((uint8_t)rest->at[size]) || rest->at[size] == '\t'))
		size++;
	if (size == rest->size || (rest->at[size] == '\r' && size + 1 == rest->size))
		return 0;
	if (rest->at[size] != '\r' || rest->at[size + 1] != '\n')
		return -1;
	*line = (struct span){ rest->at, size };
	*rest = span_skip(*rest, size + 2);
	return 1;
}

/* A folded line, or a space before the colon, leaves a name that is no token. */
static bool read_field(struct span line, struct http_field *field)
{
	const size_t size = line.size;

	field->name = span_cut(&line, ':');
	field->value = span_trim(line);
	return field->name.size < size && is_token(field->name);
}

/* Returns how many fields have NAME, and sets VALUE to that of the last. */
static size_t find_field(const struct http_request *request, struct span name, struct span *value)
{
	size_t count = 0;

	for (size_t i = 0; i < request->field_count; i++) {
		if (span_is(request->fields[i].name, name)) {
			*value = request->fields[i].value;
			count++;
		}
	}
	return count;
}

static bool connection_lists(const struct http_request *request, struct span word)
{
	for (size_t i = 0; i < request->field_count; i++)
		if (span_is(request->fields[i].name, SPAN("Connection")) &&
		    span_lists(request->fields[i].value, word))
			return true;
	return false;
}

/* This and the next four return the problem, or NULL. */
static const char *read_url(struct span url, struct http_request *request)
{
	struct span *authority = &request->authority;

	request->wants_tls = span_starts_with(url, SPAN(TLS_SCHEME));
	if (!request->wants_tls && !span_starts_with(url, SPAN(SCHEME)))
		return "expected an http:// or https:// URL, or CONNECT";
	if (memchr(url.at, '\t', url.size) || memchr(url.at, '#', url.size))
		return "the URL has a tab or a fragment";
	url = span_skip(url, strlen(request->wants_tls ? TLS_SCHEME : SCHEME));
	*authority = (struct span){ url.at, 0 };
	while (authority->size < url.size && !strchr("/?", url.at[authority->size]))
		authority->size++;
	request->path = span_skip(url, authority->size);
	if (!endpoint_read(&request->target, authority->at, authority->size,
			   request->wants_tls ? TLS_PORT : DEFAULT_PORT))
		return "the URL has no valid host and port";
	return NULL;
}

static const char *read_path(struct span path, struct http_request *request)
{
	request->path = path;
	if (request->is_connect || !path.size || path.at[0] != '/' ||
	    memchr(path.at, '\t', path.size) || memchr(path.at, '#', path.size))
		return "expected a path that starts with a slash, without a tab or a fragment";
	return NULL;
}

static const char *read_request_line(struct span line, struct http_request *request)
{
	struct span target;

	request->method = span_cut(&line, ' ');
	target = span_cut(&line, ' ');
	request->version = line;
	if (!is_token(request->method) || !is_version(request->version))
		return "expected METHOD TARGET HTTP/1.1";
	request->is_connect = span_is(request->method, SPAN("CONNECT"));
	if (request->target.port)
		return read_path(target, request);
	if (!request->is_connect)
		return read_url(target, request);
	return endpoint_read(&request->target, target.at, target.size, 0)
		       ? NULL
		       : "CONNECT needs a valid HOST:PORT";
}

static const char *read_framing(struct http_request *request)
{
	struct span length = { 0 }, coding = { 0 };
	const size_t lengths = find_field(request, SPAN("Content-Length"), &length);
	const size_t codings = find_field(request, SPAN("Transfer-Encoding"), &coding);
	struct http_body *body = &request->body;

	if (lengths + codings > 1)
		return "the body's length is given more than once";
	/* A forwarded request gets a Connection of sbx's own. */
	if (!request->authority.size && !request->is_connect &&
	    (connection_lists(request, SPAN("Content-Length")) ||
	     connection_lists(request, SPAN("Transfer-Encoding")) ||
	     connection_lists(request, SPAN("Host"))))
		return "Connection would have the next hop drop the host or the body's length";
	if (lengths && !span_number(length, 10, &body->left))
		return "Content-Length is not a number";
	if (codings && (!span_is(coding, SPAN("chunked")) || request->version.at[7] == '0'))
		return "the only transfer coding is chunked, in HTTP/1.1";
	body->state = codings ? BODY_SIZE_LINE : body->left ? BODY_SIZED : BODY_END;
	return request->is_connect && body->state != BODY_END ? "CONNECT cannot have a body" : NULL;
}

/* Clients fill the Host of a CONNECT in many ways, and it goes nowhere. */
static const char *check_host(const struct http_request *request)
{
	struct span host = { 0 };
	const size_t count = find_field(request, SPAN("Host"), &host);
	struct endpoint named;

	if (request->is_connect || (!count && request->authority.size))
		return NULL;
	if (count != 1 || !endpoint_read(&named, host.at, host.size, request->target.port) ||
	    !endpoint_equal(&named, &request->target))
		return request->authority.size ? "Host does not agree with the URL"
					       : "Host does not agree with the TLS name";
	return NULL;
}

static int refuse(struct http_request *request, enum http_status status, const char *problem)
{
	request->problem = problem;
	return -(int)status;
}

int http_read_direct_request(const char *data, size_t size, const struct endpoint *server,
			     struct http_request *request)
{
	struct span rest = { data, size < HTTP_HEAD_MAX ? size : HTTP_HEAD_MAX }, line, unused;
	const char *problem = NULL;
	int ret = take_line(&rest, &line);

	*request = (struct http_request){ .target = *server };
	if (ret > 0)
		problem = read_request_line(line, request);
	while (ret > 0 && !problem && (ret = take_line(&rest, &line)) > 0 && line.size) {
		if (request->field_count == HTTP_FIELDS_MAX)
			return refuse(request, HTTP_TOO_LARGE, "the request has too many headers");
		if (!read_field(line, &request->fields[request->field_count++]))
			problem = "expected a header as NAME: VALUE";
	}
	if (!ret && size >= HTTP_HEAD_MAX)
		return refuse(request, HTTP_TOO_LARGE, "the request's head is too large");
	if (!ret)
		return 0;
	if (ret < 0)
		problem = "a line has a control character, or does not end in CRLF";
	problem = problem ?: read_framing(request) ?: check_host(request);
	if (problem)
		return refuse(request, HTTP_BAD_REQUEST, problem);
	request->wants_upgrade = connection_lists(request, SPAN("Upgrade")) &&
				 find_field(request, SPAN("Upgrade"), &unused);
	return rest.at - data;
}

int http_read_request(const char *data, size_t size, struct http_request *request)
{
	return http_read_direct_request(data, size, &(struct endpoint){ 0 }, request);
}

static bool is_hop_by_hop(struct span name)
{
	return span_lists(SPAN("Connection, Keep-Alive, TE, Upgrade"), name) ||
	       span_starts_with(name, SPAN("Proxy-"));
}

static bool is_sent_on(const struct http_request *request, struct span name)
{
	/* The body goes on as it came, so Connection cannot take its framing away. */
	if (span_lists(SPAN("Content-Length, Transfer-Encoding"), name))
		return true;
	if (span_is(name, SPAN("Upgrade")))
		return request->wants_upgrade;
	return !span_is(name, SPAN("Host")) && !is_hop_by_hop(name) &&
	       !connection_lists(request, name);
}

void http_write_request(struct buffer *out, const struct http_request *request,
			const char *upstream_fields)
{
	const bool has_slash = request->path.size && request->path.at[0] == '/';
	char target[ENDPOINT_TEXT_SIZE];

	buffer_printf(out, "%.*s ", SPAN_ARGUMENTS(request->method));
	if (upstream_fields)
		buffer_printf(out, SCHEME "%s", endpoint_format(&request->target, target));
	buffer_printf(out, "%s%.*s %.*s\r\nHost: %.*s\r\n", has_slash ? "" : "/",
		      SPAN_ARGUMENTS(request->path), SPAN_ARGUMENTS(request->version),
		      SPAN_ARGUMENTS(request->authority));
	for (const struct http_field *field = request->fields;
	     field < request->fields + request->field_count; field++)
		if (is_sent_on(request, field->name))
			buffer_printf(out, "%.*s: %.*s\r\n", SPAN_ARGUMENTS(field->name),
				      SPAN_ARGUMENTS(field->value));
	buffer_printf(out, "%sConnection: %s\r\n\r\n", upstream_fields ?: "",
		      request->wants_upgrade ? "Upgrade" : "close");
}

static bool read_chunk_line(struct http_body *body, struct span line)
{
	struct http_field trailer;

	if (body->state == BODY_CHUNK_END) {
		body->state = BODY_SIZE_LINE;
		return !line.size;
	}
	if (body->state == BODY_SIZE_LINE) {
		if (!span_number(span_cut(&line, ';'), 16, &body->left))
			return false;
		body->state = body->left ? BODY_CHUNK : BODY_TRAILER;
		return true;
	}
	if (!line.size)
		body->state = BODY_END;
	return !line.size ||
	       (read_field(line, &trailer) &&
		!span_lists(SPAN("Host, Content-Length, Transfer-Encoding"), trailer.name));
}

int http_take_body_part(struct http_body *body, struct span *rest, struct span *content)
{
	struct span window = *rest, line;
	int ret;

	*content = (struct span){ rest->at, 0 };
	if (body->state == BODY_SIZED || body->state == BODY_CHUNK) {
		const size_t size = body->left < rest->size ? body->left : rest->size;

		content->size = size;
		*rest = span_skip(*rest, size);
		body->left -= size;
		if (!body->left)
			body->state = body->state == BODY_SIZED ? BODY_END : BODY_CHUNK_END;
		return 1;
	}
	if (window.size > HTTP_CHUNK_LINE_MAX)
		window.size = HTTP_CHUNK_LINE_MAX;
	ret = take_line(&window, &line);
	if (ret <= 0)
		return window.size == HTTP_CHUNK_LINE_MAX ? -1 : ret;
	*rest = span_skip(*rest, line.size + 2);
	return read_chunk_line(body, line) ? 1 : -1;
}

ssize_t http_read_body(struct http_body *body, const char *data, size_t size)
{
	struct span rest = { data, size }, unused;
	int ret = 1;

	while (ret > 0 && rest.size && body->state != BODY_END)
		ret = http_take_body_part(body, &rest, &unused);
	return ret < 0 ? -1 : (ssize_t)(size - rest.size);
}

static bool is_empty_line(struct span line)
{
	return !line.size || (line.size == 1 && line.at[0] == '\r');
}

int http_read_response(const char *data, size_t size, int *status)
{
	const size_t start_size = strlen("HTTP/1.1 200");
	struct span rest = { data, size < HTTP_HEAD_MAX ? size : HTTP_HEAD_MAX };
	uint64_t number;

	if (size < start_size)
		return 0;
	if (!is_version((struct span){ data, 8 }) || data[8] != ' ' ||
	    !span_number((struct span){ data + 9, 3 }, 10, &number) || number < 100)
		return -1;
	*status = number;
	while (memchr(rest.at, '\n', rest.size))
		if (is_empty_line(span_cut(&rest, '\n')))
			return rest.at - data;
	return size < HTTP_HEAD_MAX ? 0 : -1;
}

struct span http_response_field(struct span head, struct span name)
{
	struct span value = { 0 };

	while (head.size) {
		struct span line = span_cut(&head, '\n');

		if (span_is(span_cut(&line, ':'), name))
			value = span_trim(span_cut(&line, '\r'));
	}
	return value;
}

void http_write_response(struct buffer *out, struct span head)
{
	bool dropped = false;

	for (struct span line = span_cut(&head, '\n'); !is_empty_line(line);
	     line = span_cut(&head, '\n')) {
		struct span rest = line;

		/* A folded line shares the fate of the one before it. */
		if (!isblank((uint8_t)line.at[0]))
			dropped = is_hop_by_hop(span_cut(&rest, ':'));
		if (!dropped)
			buffer_add(out, line.at, line.size + 1);
	}
	buffer_add_text(out, "Connection: close\r\n\r\n");
}

/* Many clients show the reason phrase alone. */
void http_write_failure(struct buffer *out, enum http_status status, const char *reason)
{
	auto_buffer struct buffer text = { 0 };

	buffer_add_text(&text, "sbx: ");
	text_escape(&text, reason, strlen(reason));
	if (!text.failed)
		buffer_printf(out,
			      "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\n"
			      "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
			      (int)status, text.data, text.size + 1, text.data);
}
