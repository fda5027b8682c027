// SPDX-License-Identifier: MIT
#include "proxy/parse/tls.h"
#include "support/fixture.h"

#define BYTES(text) text, sizeof(text) - 1
#define NAME                       \
	"\0\0\0\x08\0\x06\0\0\x03" \
	"A.b"
#define OTHER "\0\x17\0\0"
#define RECORD_MAX 16384

static void add_number(struct buffer *out, size_t number, int size)
{
	while (size--)
		buffer_add(out, &(uint8_t){ number >> 8 * size }, 1);
}

static void add_hello(struct buffer *out, const char *extensions, size_t size, size_t record_size)
{
	static const char start[2 + 32 + 7] = { 3, 3, [36] = 2, 0x13, 1, 1 };
	auto_buffer struct buffer message = { 0 };

	add_number(&message, 1, 1);
	add_number(&message, sizeof(start) + 2 + size, 3);
	buffer_add(&message, start, sizeof(start));
	add_number(&message, size, 2);
	buffer_add(&message, extensions, size);
	for (size_t at = 0; at < message.size; at += record_size) {
		const size_t part =
			message.size - at < record_size ? message.size - at : record_size;

		buffer_add_text(out, "\x16\3\1");
		add_number(out, part, 2);
		buffer_add(out, message.data + at, part);
	}
}

static enum tls_hello read_with(const char *extensions, size_t size)
{
	auto_buffer struct buffer hello = { 0 };

	add_hello(&hello, extensions, size, RECORD_MAX);
	return tls_read_hello(hello.data, hello.size, &(struct endpoint){ 0 });
}

static void the_name_is_found_however_the_hello_is_cut(void **state)
{
	for (size_t record_size = 1; record_size < 70; record_size++) {
		auto_buffer struct buffer hello = { 0 };
		struct endpoint server = { .port = 443 };

		add_hello(&hello, BYTES(OTHER NAME), record_size);
		for (size_t size = 0; size < hello.size; size++)
			assert_int_equal(tls_read_hello(hello.data, size, &server), TLS_INCOMPLETE);
		buffer_add_text(&hello, "\x17 early data");
		assert_int_equal(tls_read_hello(hello.data, hello.size, &server), TLS_NAMED);
		assert_string_equal(server.name, "a.b");
		assert_int_equal(server.port, 443);
	}
}

static void a_hello_with_two_readings_is_malformed(void **state)
{
	assert_int_equal(read_with(BYTES(OTHER)), TLS_NAMELESS);
	assert_int_equal(read_with(BYTES(NAME NAME)), TLS_MALFORMED);
	assert_int_equal(read_with(BYTES(NAME "\0")), TLS_MALFORMED);
	assert_int_equal(read_with(BYTES("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b")), TLS_MALFORMED);
	assert_int_equal(read_with(BYTES("\0\0\0\x08\0\x06\0\0\3a\0b")), TLS_MALFORMED);
	assert_int_equal(read_with(BYTES("\0\0\0\x08\0\x06\1\0\3a.b")), TLS_MALFORMED);
}

static void nothing_of_tls_may_come_before_the_hello(void **state)
{
	struct endpoint server = { 0 };

	assert_int_equal(tls_read_hello(BYTES("G"), &server), TLS_OTHER_PROTOCOL);
	assert_int_equal(tls_read_hello(BYTES("\x16\0"), &server), TLS_OTHER_PROTOCOL);
	assert_int_equal(tls_read_hello(BYTES("\x15\3\1\0\2\1\0"), &server), TLS_MALFORMED);
	assert_int_equal(tls_read_hello(BYTES("\x16\3\1\0\0"), &server), TLS_MALFORMED);
	assert_int_equal(tls_read_hello(BYTES("\x16\3\1\0\4\0\0\0\0"), &server), TLS_MALFORMED);
}

static void the_records_count_towards_the_limit(void **state)
{
	static const char padded[4 + 0x7000] = { 0, 21, 0x70, 0 };
	auto_buffer struct buffer hello = { 0 };

	assert_int_equal(read_with(padded, sizeof(padded)), TLS_NAMELESS);
	add_hello(&hello, padded, sizeof(padded), 16);
	assert_int_equal(tls_read_hello(hello.data, hello.size, &(struct endpoint){ 0 }),
			 TLS_MALFORMED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_name_is_found_however_the_hello_is_cut),
		cmocka_unit_test(a_hello_with_two_readings_is_malformed),
		cmocka_unit_test(nothing_of_tls_may_come_before_the_hello),
		cmocka_unit_test(the_records_count_towards_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
