// SPDX-License-Identifier: MIT
/* Reads the input as a request with its body, and as a response. */
#include "proxy/parse/http.h"

#include <string.h>

#include "support/target.h"

/* Where a body ends may not depend on how it arrives. */
static void check_body(struct http_body whole, const char *data, size_t size)
{
	struct http_body pieces = whole;
	const ssize_t total = http_read_body(&whole, data, size);
	ssize_t passed = 0;

	for (size_t seen = 1; seen <= size && passed >= 0; seen++) {
		const ssize_t more = http_read_body(&pieces, data + passed, seen - passed);

		passed = more < 0 ? -1 : passed + more;
	}
	require(passed == total && (total < 0 || pieces.state == whole.state));
}

/* What goes to an upstream proxy must mean to it what was judged here. */
static void check_rewriting(const struct http_request *request)
{
	auto_buffer struct buffer out = { 0 };
	static struct http_request again;
	int size;

	http_write_request(&out, request, "");
	size = http_read_request(out.data, out.size, &again);
	if (size == -HTTP_TOO_LARGE)
		return;
	require(size == (int)out.size && endpoint_equal(&again.target, &request->target));
	require(again.body.state == request->body.state && again.body.left == request->body.left);
	require(again.wants_upgrade == request->wants_upgrade);
	require(!strcasestr(out.data, "\nProxy-"));
}

static void check_response(const char *data, size_t size)
{
	auto_buffer struct buffer out = { 0 };
	int status, status_again, head = http_read_response(data, size, &status);

	if (head <= 0)
		return;
	require((size_t)head <= size);
	http_write_response(&out, (struct span){ data, head });
	require(out.size > HTTP_HEAD_MAX ||
		(http_read_response(out.data, out.size, &status_again) == (int)out.size &&
		 status_again == status));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct http_request request;
	const char *text = (const char *)data;
	const int head = http_read_request(text, size, &request);

	check_response(text, size);
	require(head >= 0 || request.problem);
	if (head <= 0)
		return 0;
	require((size_t)head <= size && request.target.port);
	check_body(request.body, text + head, size - head);
	if (!request.is_connect)
		check_rewriting(&request);
	require(!http_read_request(text, head - 1, &request));
	return 0;
}
