/* SPDX-License-Identifier: MIT */
/*
 * HTTP/1 as a forward proxy needs it (RFC 9112). Requests come from the sandbox, so whatever a
 * server could read in another way is refused. Responses are read leniently.
 */
#ifndef SBX_PROXY_PARSE_HTTP_H
#define SBX_PROXY_PARSE_HTTP_H

#include <sys/types.h>

#include "base/buffer.h"
#include "proxy/parse/endpoint.h"
#include "proxy/parse/span.h"

#define HTTP_HEAD_MAX (32 * 1024)
#define HTTP_FIELDS_MAX 256
#define HTTP_CHUNK_LINE_MAX 4096

enum http_status {
	HTTP_SWITCHING = 101,
	HTTP_OK = 200,
	HTTP_BAD_REQUEST = 400,
	HTTP_FORBIDDEN = 403,
	HTTP_TOO_SLOW = 408,
	HTTP_TOO_LARGE = 431,
	HTTP_BAD_GATEWAY = 502,
	HTTP_UNAVAILABLE = 503,
	HTTP_GATEWAY_TIMEOUT = 504,
};

/* How far a body has come. Zeroed, it is at its end. */
struct http_body {
	enum {
		BODY_END,
		BODY_SIZED,
		BODY_SIZE_LINE,
		BODY_CHUNK,
		BODY_CHUNK_END,
		BODY_TRAILER
	} state;
	uint64_t left;
};

/* The spans point into the text that was read. */
struct http_request {
	struct endpoint target;
	bool is_connect;
	bool wants_tls; /* its URL is https:// */
	bool wants_upgrade;
	struct http_body body;
	struct span method, authority, path, version;
	struct http_field {
		struct span name, value;
	} fields[HTTP_FIELDS_MAX];
	size_t field_count;
	const char *problem; /* why it was refused */
};

/* Returns the head's size, 0 if it is not whole yet, or the negated status to refuse it with. */
int http_read_request(const char *data, size_t size, struct http_request *request);
/* The same for a request that was sent to SERVER itself, and so has a path in place of a URL. */
int http_read_direct_request(const char *data, size_t size, const struct endpoint *server,
			     struct http_request *request);
/*
 * Adds the head to send on, which asks the server to close after it. For an upstream proxy,
 * UPSTREAM_FIELDS holds whole lines to add, or is empty. For the server itself it is NULL.
 */
void http_write_request(struct buffer *out, const struct http_request *request,
			const char *upstream_fields);
/* Returns how many of the bytes belong to the body and are fit to send on, or -1. */
ssize_t http_read_body(struct http_body *body, const char *data, size_t size);
/*
 * Takes a line of the framing, or a run of the content, which it sets CONTENT to. Returns 1, 0 if
 * the line is not whole yet, or -1.
 */
int http_take_body_part(struct http_body *body, struct span *rest, struct span *content);

/* Returns the head's size, 0 if it is not whole yet, or -1. */
int http_read_response(const char *data, size_t size, int *status);
/* The value of the last field with NAME in a response's HEAD. Its `at` is NULL if there is none. */
struct span http_response_field(struct span head, struct span name);
/* Adds a final response's HEAD, changed to say that the connection ends with it. */
void http_write_response(struct buffer *out, struct span head);
/* Adds a whole response of sbx's own. */
void http_write_failure(struct buffer *out, enum http_status status, const char *reason);

#endif
