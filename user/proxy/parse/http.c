// SPDX-License-Identifier: MIT
#include "proxy/parse/http.h"

#include <ctype.h>
#include <string.h>

#define SCHEME "http://"
#define DEFAULT_PORT 80
/* So that a size fits in 63 bits, in either base. */
#define SIZE_DIGITS_MAX 15

#define SPAN(text) ((struct span){ text, sizeof(text) - 1 })
#define SPAN_ARGUMENTS(span) (int)(span).size, (span).at

static bool same_word(struct span a, struct span b)
{
	return a.size == b.size && !strncasecmp(a.at, b.at, a.size);
}

static bool starts_with_word(struct span text, struct span start)
{
	return text.size >= start.size && same_word((struct span){ text.at, start.size }, start);
}

static struct span skip(struct span text, size_t size)
{
	return (struct span){ text.at + size, text.size - size };
}

/* Returns what comes before the first SEPARATOR, or all, and leaves what follows it in REST. */
static struct span cut(struct span *rest, char separator)
{
	const char *found = memchr(rest->at, separator, rest->size);
	const struct span first = { rest->at, found ? (size_t)(found - rest->at) : rest->size };

	*rest = skip(*rest, first.size + !!found);
	return first;
}

static struct span trim(struct span text)
{
	while (text.size && isblank((uint8_t)text.at[0]))
		text = skip(text, 1);
	while (text.size && isblank((uint8_t)text.at[text.size - 1]))
		text.size--;
	return text;
}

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

static bool read_size(struct span text, unsigned int base, uint64_t *size)
{
	*size = 0;
	for (size_t i = 0; i < text.size; i++) {
		const int digit = tolower((uint8_t)text.at[i]);

		if (i == SIZE_DIGITS_MAX || !(base == 16 ? isxdigit(digit) : isdigit(digit)))
			return false;
		*size = *size * base + (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	return text.size;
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
	*rest = skip(*rest, size + 2);
	return 1;
}

/* A folded line, or a space before the colon, leaves a name that is no token. */
static bool read_field(struct span line, struct http_field *field)
{
	const size_t size = line.size;

	field->name = cut(&line, ':');
	field->value = trim(line);
	return field->name.size < size && is_token(field->name);
}

/* Returns how many fields have NAME, and sets VALUE to that of the last. */
static size_t find_field(const struct http_request *request, struct span name, struct span *value)
{
	size_t count = 0;

	for (size_t i = 0; i < request->field_count; i++) {
		if (same_word(request->fields[i].name, name)) {
			*value = request->fields[i].value;
			count++;
		}
	}
	return count;
}

static bool list_has(struct span list, struct span word)
{
	while (list.size)
		if (same_word(trim(cut(&list, ',')), word))
			return true;
	return false;
}

static bool connection_lists(const struct http_request *request, struct span word)
{
	for (size_t i = 0; i < request->field_count; i++)
		if (same_word(request->fields[i].name, SPAN("Connection")) &&
		    list_has(request->fields[i].value, word))
			return true;
	return false;
}

/* This and the next three return the problem, or NULL. */
static const char *read_url(struct span url, struct http_request *request)
{
	struct span *authority = &request->authority;

	if (!starts_with_word(url, SPAN(SCHEME)))
		return "expected an http:// URL, or CONNECT";
	if (memchr(url.at, '\t', url.size) || memchr(url.at, '#', url.size))
		return "the URL has a tab or a fragment";
	url = skip(url, strlen(SCHEME));
	*authority = (struct span){ url.at, 0 };
	while (authority->size < url.size && !strchr("/?", url.at[authority->size]))
		authority->size++;
	request->path = skip(url, authority->size);
	if (!endpoint_read(&request->target, authority->at, authority->size, DEFAULT_PORT))
		return "the URL has no valid host and port";
	return NULL;
}

static const char *read_request_line(struct span line, struct http_request *request)
{
	struct span target;

	request->method = cut(&line, ' ');
	target = cut(&line, ' ');
	request->version = line;
	if (!is_token(request->method) || !is_version(request->version))
		return "expected METHOD TARGET HTTP/1.1";
	request->is_connect = same_word(request->method, SPAN("CONNECT"));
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
	if (lengths && !read_size(length, 10, &body->left))
		return "Content-Length is not a number";
	if (codings && (!same_word(coding, SPAN("chunked")) || request->version.at[7] == '0'))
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

	if (request->is_connect || !count)
		return NULL;
	if (count > 1 || !endpoint_read(&named, host.at, host.size, request->target.port) ||
	    !endpoint_equal(&named, &request->target))
		return "Host does not agree with the URL";
	return NULL;
}

static int refuse(struct http_request *request, enum http_status status, const char *problem)
{
	request->problem = problem;
	return -(int)status;
}

int http_read_request(const char *data, size_t size, struct http_request *request)
{
	struct span rest = { data, size < HTTP_HEAD_MAX ? size : HTTP_HEAD_MAX }, line, unused;
	const char *problem = NULL;
	int ret = take_line(&rest, &line);

	*request = (struct http_request){ 0 };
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

static bool is_hop_by_hop(struct span name)
{
	return list_has(SPAN("Connection, Keep-Alive, TE, Upgrade"), name) ||
	       starts_with_word(name, SPAN("Proxy-"));
}

static bool is_sent_on(const struct http_request *request, struct span name)
{
	/* The body goes on as it came, so Connection cannot take its framing away. */
	if (list_has(SPAN("Content-Length, Transfer-Encoding"), name))
		return true;
	if (same_word(name, SPAN("Upgrade")))
		return request->wants_upgrade;
	return !same_word(name, SPAN("Host")) && !is_hop_by_hop(name) &&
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
		if (!read_size(cut(&line, ';'), 16, &body->left))
			return false;
		body->state = body->left ? BODY_CHUNK : BODY_TRAILER;
		return true;
	}
	if (!line.size)
		body->state = BODY_END;
	return !line.size ||
	       (read_field(line, &trailer) &&
		!list_has(SPAN("Host, Content-Length, Transfer-Encoding"), trailer.name));
}

/* Takes a run of data or a line, and returns what take_line() does. */
static int take_body_part(struct http_body *body, struct span *rest)
{
	struct span window = *rest, line;
	int ret;

	if (body->state == BODY_SIZED || body->state == BODY_CHUNK) {
		const size_t size = body->left < rest->size ? body->left : rest->size;

		*rest = skip(*rest, size);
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
	*rest = skip(*rest, line.size + 2);
	return read_chunk_line(body, line) ? 1 : -1;
}

ssize_t http_read_body(struct http_body *body, const char *data, size_t size)
{
	struct span rest = { data, size };
	int ret = 1;

	while (ret > 0 && rest.size && body->state != BODY_END)
		ret = take_body_part(body, &rest);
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
	    !read_size((struct span){ data + 9, 3 }, 10, &number) || number < 100)
		return -1;
	*status = number;
	while (memchr(rest.at, '\n', rest.size))
		if (is_empty_line(cut(&rest, '\n')))
			return rest.at - data;
	return size < HTTP_HEAD_MAX ? 0 : -1;
}

void http_write_response(struct buffer *out, struct span head)
{
	bool dropped = false;

	for (struct span line = cut(&head, '\n'); !is_empty_line(line); line = cut(&head, '\n')) {
		struct span rest = line;

		/* A folded line shares the fate of the one before it. */
		if (!isblank((uint8_t)line.at[0]))
			dropped = is_hop_by_hop(cut(&rest, ':'));
		if (!dropped)
			buffer_add(out, line.at, line.size + 1);
	}
	buffer_add_text(out, "Connection: close\r\n\r\n");
}
