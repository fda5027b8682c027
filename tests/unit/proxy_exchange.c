// SPDX-License-Identifier: MIT
#include "proxy/parse/exchange.h"
#include "support/fixture.h"

#define SECRET "known-start-7f3a9c"
#define PLACEHOLDER "sbx-secret-0"
#define HOST PLACEHOLDER ".web.test"
#define GET "GET / HTTP/1.1\r\nHost: " HOST "\r\n"

static struct masks masks;
static struct exchange exchange;
static struct buffer out;

static int end(void **state)
{
	exchange_done(&exchange);
	masks_done(&masks);
	buffer_done(&out);
	return 0;
}

static void begin(void)
{
	end(NULL);
	exchange = (struct exchange){ { HOST, .port = 443 },
				      { calloc(1, sizeof(struct swap)), 1 },
				      &masks };
	assert_non_null(exchange.swaps.list);
	*exchange.swaps.list = (struct swap){ "TOKEN", PLACEHOLDER, SECRET };
	assert_int_equal(masks_add(&masks, SECRET), 0);
}

static int pass(int (*way)(struct exchange *, struct buffer *, struct buffer *), const char *text)
{
	auto_buffer struct buffer in = { 0 };

	buffer_add_text(&in, text);
	buffer_resize(&out, 0);
	return way(&exchange, &in, &out);
}

static void a_short_pause_does_not_tell_a_right_guess_from_a_wrong_one(void **state)
{
	static const char *const cases[][3] = {
		{ "a known-start-7", "a ", "a " },
		{ "a known-start-8", "a ", "a known-start-8" },
		{ "a known", "a known", "a known" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin();
		assert_int_equal(pass(exchange_up, GET "\r\n"), 0);
		assert_int_equal(pass(exchange_down, "HTTP/1.1 200 OK\r\n\r\n"), 0);
		assert_int_equal(pass(exchange_down, cases[i][0]), 0);
		exchange_pause(&exchange, false, &out);
		assert_string_equal(out.data, cases[i][1]);
		exchange_pause(&exchange, true, &out);
		assert_string_equal(out.data, cases[i][2]);
	}
}

static void a_secret_that_starts_with_another_is_masked_whole(void **state)
{
	char text[] = SECRET ":more";

	begin();
	assert_int_equal(masks_add(&masks, text), 0);
	assert_true(masks_apply(&masks, text, strlen(text)));
	assert_int_equal(strspn(text, "*"), strlen(text));
}

static void the_server_reads_the_request_that_was_judged(void **state)
{
	begin();
	assert_int_equal(pass(exchange_up, GET "Key: " PLACEHOLDER "\r\n\r\n"), 0);
	assert_string_equal(out.data, GET "Key: " SECRET "\r\nAccept-Encoding: identity\r\n\r\n");
	begin();
	assert_int_equal(pass(exchange_up, GET "Content-Length: 4\r\n\r\nPOST"), 0);
	assert_non_null(strstr(out.data, "\r\nConnection: close\r\n"));
	begin();
	assert_int_equal(pass(exchange_up, GET "Connection: a, content-length\r\n\r\n"),
			 -HTTP_BAD_REQUEST);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_short_pause_does_not_tell_a_right_guess_from_a_wrong_one),
		cmocka_unit_test(a_secret_that_starts_with_another_is_masked_whole),
		cmocka_unit_test(the_server_reads_the_request_that_was_judged),
	};

	return cmocka_run_group_tests(tests, NULL, end);
}
