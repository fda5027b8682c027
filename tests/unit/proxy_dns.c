// SPDX-License-Identifier: MIT
#include "proxy/parse/dns_dedup.h"
#include "proxy/parse/fake_ip.h"
#include "support/fixture.h"

#define HEADER "id\1\0\0\1\0\0\0\0\0\0"
#define FOR_A "\0\0\1\0\1"
#define read_query(text) dns_read_query(text, sizeof(text) - 1, &query)

static struct dns_query query;

static void an_answer_repeats_the_question_as_it_came(void **state)
{
	static const char expected[] =
		"id\x81\x80\0\1\0\1\0\0\0\0\1A\1b" FOR_A "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\0\0\1";
	uint8_t answer[DNS_ANSWER_MAX];

	assert_int_equal(read_query(HEADER "\1A\1b" FOR_A "options"), DNS_NO_ERROR);
	assert_string_equal(query.name, "a.b");
	assert_true(query.is_host_name);
	assert_int_equal(dns_write_answer(&query, DNS_NO_ERROR, localhost_addresses, answer),
			 sizeof(expected) - 1);
	assert_memory_equal(answer, expected, sizeof(expected) - 1);
	assert_int_equal(dns_write_answer(&query, DNS_NO_ERROR, &in6addr_loopback, answer), 21);
}

static void odd_queries_name_no_host(void **state)
{
	assert_int_equal(read_query(HEADER "\3a.b" FOR_A), DNS_NO_ERROR);
	assert_string_equal(query.name, "a?b");
	assert_false(query.is_host_name);
	assert_int_equal(read_query(HEADER "\xc0\x0c" FOR_A), DNS_FORMAT_ERROR);
	assert_int_equal(read_query("id\1\0\0\2\0\0\0\0\0\0\1a" FOR_A), DNS_FORMAT_ERROR);
	assert_int_equal(read_query(HEADER "\1a\0\0\1\0\3"), DNS_NOT_IMPLEMENTED);
	assert_int_equal(read_query("id\x28\0\0\1\0\0\0\0\0\0\1a" FOR_A), DNS_NOT_IMPLEMENTED);
	assert_int_equal(read_query("id\x81\0\0\1\0\0\0\0\0\0\1a" FOR_A), -1);
}

static void a_name_has_at_most_253_characters(void **state)
{
	for (int labels = 127; labels <= 128; labels++) {
		auto_buffer struct buffer text = { 0 };

		buffer_add(&text, HEADER, sizeof(HEADER) - 1);
		for (int i = 0; i < labels; i++)
			buffer_add_text(&text, "\1a");
		buffer_add(&text, FOR_A, sizeof(FOR_A) - 1);
		assert_int_equal(dns_read_query(text.data, text.size, &query),
				 labels == 127 ? DNS_NO_ERROR : DNS_FORMAT_ERROR);
	}
}

static void one_lookup_is_one_report(void **state)
{
	static const struct {
		const char *name;
		uint16_t type;
		bool covered;
		uint64_t after_us;
	} steps[] = {
		{ "a", DNS_TYPE_AAAA, false },
		{ "a", DNS_TYPE_A, true },
		{ "a.corp", DNS_TYPE_A, true },
		{ "a.lan", DNS_TYPE_AAAA, true },
		{ "a.old", DNS_TYPE_A, false },
		{ "b.corp", DNS_TYPE_A, false },
		{ "allowed.corp", DNS_TYPE_A, true },
		{ "a", DNS_TYPE_A, false },
		{ "a", DNS_TYPE_A, false },
		{ "a", 16, false },
		{ "a.corp", DNS_TYPE_A, false, DNS_DEDUP_WINDOW_US },
		{ "a", DNS_TYPE_AAAA, false },
	};
	char settings[] = "domain old\n\n# search no\nsearch\tCorp. . lan\r\noptions ndots:5";
	auto_json struct json_object *rules =
		json_tokener_parse("{'allow': ['allowed'], 'deny': [], 'listen': []}");
	static struct dns_dedup dns_dedup;
	struct reach reach;
	uint64_t now_us = 0;

	assert_int_equal(reach_read(&reach, rules, NULL), 0);
	dns_dedup_read_domains(&dns_dedup, settings);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		snprintf(query.name, sizeof(query.name), "%s", steps[i].name);
		query.type = steps[i].type;
		now_us += steps[i].after_us;
		if (dns_dedup_covers(&dns_dedup, &reach, &query, now_us) != steps[i].covered)
			fail_msg("step %zu", i);
	}
	reach_done(&reach);
}

static void fake_ips_are_stable_and_bounded(void **state)
{
	static struct fake_ips fake_ips;
	struct in6_addr kept, forgotten, address;
	size_t count = 0;
	char name[32];

	assert_true(fake_ip_assign(&fake_ips, "kept", &kept));
	assert_true(fake_ip_assign(&fake_ips, "forgotten", &forgotten));
	for (int i = 0; i < 3 * FAKE_IP_NAMES_MAX; i++) {
		snprintf(name, sizeof(name), "n%d.example", i);
		assert_true(fake_ip_assign(&fake_ips, name, &address));
		assert_in_range(address.s6_addr[15], 1, 254);
		assert_int_not_equal(ntohl(address.s6_addr32[3]), SBX_PROXY_ADDRESS);
		assert_string_equal(fake_ip_name(&fake_ips, &address), name);
		assert_string_equal(fake_ip_name(&fake_ips, &kept), "kept");
	}
	for (size_t i = 0; i < FAKE_IP_SLOTS; i++)
		count += !!fake_ips.slots[i];
	assert_int_equal(count, FAKE_IP_NAMES_MAX);
	assert_string_not_equal(fake_ip_name(&fake_ips, &forgotten) ?: "", "forgotten");
	assert_null(fake_ip_name(&fake_ips, localhost_addresses));

	fake_ips_done(&fake_ips);
	assert_null(fake_ip_name(&fake_ips, &kept));
	assert_true(fake_ip_assign(&fake_ips, "forgotten", &address));
	assert_memory_equal(&address, &forgotten, sizeof(address));
	fake_ips_done(&fake_ips);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_answer_repeats_the_question_as_it_came),
		cmocka_unit_test(odd_queries_name_no_host),
		cmocka_unit_test(a_name_has_at_most_253_characters),
		cmocka_unit_test(one_lookup_is_one_report),
		cmocka_unit_test(fake_ips_are_stable_and_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
