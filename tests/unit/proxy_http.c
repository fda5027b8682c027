// SPDX-License-Identifier: MIT
#include "proxy/parse/http.h"
#include "support/fixture.h"

#define START "POST http://a.example/ HTTP/1.1\r\n"

static struct http_request request;

static int read_text(const char *text)
{
	return http_read_request(text, strlen(text), &request);
}

static void endpoints_have_one_reading(void **state)
{
	static const char *const cases[][2] = {
		{ "A.Example.:0443", "a.example:443" },	  { "a.example", "a.example:80" },
		{ "192.0.2.1:65535", "192.0.2.1:65535" }, { "[::ffff:192.0.2.1]", "192.0.2.1:80" },
		{ "[2001:DB8::1]:1", "[2001:db8::1]:1" },
	};
	static const char *const bad[] = {
		"",
		":80",
		"a:",
		"a:0",
		"a:65536",
		"a:+1",
		"a:1:2",
		"::1",
		"::1:80",
		"[::1",
		"[::1]80",
		"[a]:80",
		"[192.0.2.1]",
		"[::1%lo]",
		"127.1",
		"0x7f.0.0.1",
		"0177.0.0.1",
		"2130706433",
		"me@a",
		"a..b",
		"a%2eb",
		"a\\b",
		"a b",
		"\xc3\xa9.example",
	};
	char text[ENDPOINT_TEXT_SIZE];
	struct endpoint endpoint;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(endpoint_read(&endpoint, cases[i][0], strlen(cases[i][0]), 80));
		assert_string_equal(endpoint_format(&endpoint, text), cases[i][1]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (endpoint_read(&endpoint, bad[i], strlen(bad[i]), 80))
			fail_msg("accepted %s", bad[i]);
}

static void a_head_is_rewritten_for_the_next_hop(void **state)
{
	static const char head[] =
		"PUT HTTP://A.example:81?q HTTP/1.1\r\nhost: a.example.\r\nProxy-Authorization: x\r\n"
		"Connection: hop, Content-Length, Host\r\nHop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\n"
		"Upgrade: unasked\r\nContent-Length:\t3 \r\nEmpty:\r\n\r\n";
	auto_buffer struct buffer direct = { 0 }, chained = { 0 };

	for (size_t size = 0; size < strlen(head); size++)
		assert_int_equal(http_read_request(head, size, &request), 0);
	assert_int_equal(read_text(head), strlen(head));
	http_write_request(&direct, &request, NULL);
	assert_string_equal(direct.data,
			    "PUT /?q HTTP/1.1\r\nHost: A.example:81\r\n"
			    "Content-Length: 3\r\nEmpty: \r\nConnection: close\r\n\r\n");
	http_write_request(&chained, &request, "Extra: 1\r\n");
	assert_contains(chained.data, "PUT http://a.example:81/?q HTTP/1.1\r\n");
	assert_contains(chained.data, "\r\nExtra: 1\r\n");
}

static void ambiguous_heads_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "GET  http://a/ HTTP/1.1\r\n", "METHOD TARGET" },
		{ "GET http://a/ HTTP/2.0\r\n", "METHOD TARGET" },
		{ "GET http://a/\r\n", "METHOD TARGET" },
		{ "GET ftp://a/ HTTP/1.1\r\n", "https:// URL" },
		{ "GET http://a@b/ HTTP/1.1\r\n", "valid host" },
		{ "GET http://a#@b/ HTTP/1.1\r\n", "fragment" },
		{ "GET http://a/\tHTTP/1.0 HTTP/1.1\r\n", "tab" },
		{ "CONNECT a HTTP/1.1\r\n", "HOST:PORT" },
		{ "CONNECT a:1 HTTP/1.1\r\nContent-Length: 1\r\n\r\n", "body" },
		{ "PUT http://a/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "coding" },
		{ START "A: 1\rB: 2", "control" },
		{ START "A: 1\nB: 2", "control" },
		{ START "A : 1\r\n", "NAME: VALUE" },
		{ START "A: 1\r\n folded: 2\r\n", "NAME: VALUE" },
		{ START "A\r\n", "NAME: VALUE" },
		{ START "Host: b.example\r\n\r\n", "Host" },
		{ START "Host: a.example:81\r\n\r\n", "Host" },
		{ START "Host: a.example\r\nHost: a.example\r\n\r\n", "Host" },
		{ START "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "more than once" },
		{ START "Content-Length: 1, 1\r\n\r\n", "number" },
		{ START "Content-Length: +1\r\n\r\n", "number" },
		{ START "Content-Length: 18446744073709551617\r\n\r\n", "number" },
		{ START "Transfer-Encoding: gzip, chunked\r\n\r\n", "coding" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(read_text(cases[i][0]), -HTTP_BAD_REQUEST);
		assert_contains(request.problem, cases[i][1]);
	}
}

static void a_head_may_reach_its_limits_but_not_pass_them(void **state)
{
	for (int excess = 0; excess <= 1; excess++) {
		const int padding = HTTP_HEAD_MAX - strlen(START "A: \r\n\r\n") + excess;
		auto_buffer struct buffer large = { 0 }, many = { 0 };

		buffer_printf(&large, START "A: %*s\r\n\r\n", padding, "");
		assert_int_equal(read_text(large.data), excess ? -HTTP_TOO_LARGE : HTTP_HEAD_MAX);
		buffer_add_text(&many, START);
		for (int i = 0; i < HTTP_FIELDS_MAX + excess; i++)
			buffer_add_text(&many, "A: 1\r\n");
		buffer_add_text(&many, "\r\n");
		assert_int_equal(read_text(many.data), excess ? -HTTP_TOO_LARGE : (int)many.size);
	}
}

static void a_chunked_body_ends_at_one_place(void **state)
{
	static const char text[] = "A;x=\"y\"\r\n0\r\n\r\n56789\r\n00\r\nSum: 1\r\n\r\nnext";
	static const char *const bad[] = {
		"\r\n",
		"0x1\r\n",
		"-1\r\n",
		"1 \r\n",
		"1\n",
		"1;a\nb",
		"1\r\nab\r\n",
		"0\r\nbare\r\n",
		"0\r\nHost: b\r\n",
		"10000000000000001\r\n",
	};
	static char endless[HTTP_CHUNK_LINE_MAX] = "1;";
	struct http_body body = { BODY_SIZE_LINE };
	size_t passed = 0;

	for (size_t size = 1; size <= strlen(text); size++)
		passed += http_read_body(&body, text + passed, size - passed);
	assert_string_equal(text + passed, "next");
	assert_int_equal(body.state, BODY_END);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(http_read_body(&(struct http_body){ BODY_SIZE_LINE }, bad[i],
						strlen(bad[i])),
				 -1);
	memset(endless + 2, 'x', sizeof(endless) - 2);
	assert_int_equal(
		http_read_body(&(struct http_body){ BODY_SIZE_LINE }, endless, sizeof(endless)),
		-1);
}

static void a_response_is_made_to_close(void **state)
{
	static const char head[] = "HTTP/1.0 404\nKeep-Alive: a,\r\n b\r\nA: 1,\r\n 2\r\n"
				   "Proxy-Connection: x\r\nconnection: keep-alive\n\n";
	auto_buffer struct buffer out = { 0 };
	int status;

	assert_int_equal(http_read_response(head, strlen(head) - 1, &status), 0);
	assert_int_equal(http_read_response(head, sizeof(head), &status), strlen(head));
	assert_int_equal(status, 404);
	http_write_response(&out, (struct span){ head, strlen(head) });
	assert_string_equal(out.data, "HTTP/1.0 404\nA: 1,\r\n 2\r\nConnection: close\r\n\r\n");
	assert_int_equal(http_read_response("HTTP/1.1 099 ", 13, &status), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(endpoints_have_one_reading),
		cmocka_unit_test(a_head_is_rewritten_for_the_next_hop),
		cmocka_unit_test(ambiguous_heads_are_refused),
		cmocka_unit_test(a_head_may_reach_its_limits_but_not_pass_them),
		cmocka_unit_test(a_chunked_body_ends_at_one_place),
		cmocka_unit_test(a_response_is_made_to_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
