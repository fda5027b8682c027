// SPDX-License-Identifier: MIT
#include <arpa/inet.h>

#include "rules/net.h"
#include "support/fixture.h"

static void describe(const struct net_entry *entry, struct buffer *out)
{
	buffer_add_text(out, entry->name);
	for (size_t i = 0; i < entry->range_count; i++) {
		const struct sbx_net_rule *range = &entry->ranges[i];
		char address[INET6_ADDRSTRLEN];
		int bits = 0;

		for (int word = 0; word < 4; word++)
			bits += __builtin_popcount(range->mask[word]);
		buffer_printf(out, "(%s/%d %u-%u)",
			      inet_ntop(AF_INET6, range->address, address, sizeof(address)), bits,
			      range->port_min, range->port_max);
	}
}

static void every_form_is_read(void **state)
{
	static const char *const cases[][2] = {
		{ "*", "(::/0 0-65535)" },
		{ "*:443", "(::/0 443-443)" },
		{ "10.1.2.3/8", "(::ffff:10.0.0.0/104 0-65535)" },
		{ "0.0.0.0/0:53", "(::ffff:0.0.0.0/96 53-53)" },
		{ "127.0.0.1:5432", "(::ffff:127.0.0.1/128 5432-5432)" },
		{ "::1", "(::1/128 0-65535)" },
		{ "[::1]:8000-8100", "(::1/128 8000-8100)" },
		{ "fd00::/8", "(fd00::/8 0-65535)" },
		{ "[fd00::]/7:22", "(fc00::/7 22-22)" },
		{ "[fd00::/8]:22", "(fd00::/8 22-22)" },
		{ "LocalHost:1", "(::ffff:127.0.0.1/128 1-1)(::1/128 1-1)" },
		{ "Example.ORG.", "example.org(::/0 80-80)(::/0 443-443)" },
		{ "*.example.net:22", "*.example.net(::/0 22-22)" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_buffer struct buffer text = { 0 };
		struct net_entry entry;

		assert_int_equal(net_parse(cases[i][0], SBX_NET_ALLOW, &entry, NULL), 0);
		describe(&entry, &text);
		assert_string_equal(text.data, cases[i][1]);
	}
}

static void malformed_entries_are_refused(void **state)
{
	static const char *const cases[] = {
		"",
		":80",
		"10.0.0",
		"10.0.0.256",
		"010.0.0.1",
		"0x7f.1",
		"10.0.0.0/33",
		"::/129",
		"10.0.0.0/",
		"[::1",
		"[::1]80",
		"a:0",
		"a:65536",
		"a:9-8",
		"a:",
		"a:+1",
		"a b",
		"a..b",
		"a.*.b",
		"*a.b",
		"https://example.org",
		"example.org/path",
		"é.org",
	};
	struct net_entry entry;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (net_parse(cases[i], SBX_NET_ALLOW, &entry, NULL) != -EINVAL)
			fail_msg("\"%s\" was accepted", cases[i]);
}

static void rules_reach_the_table(void **state)
{
	const struct sbx_table_header *header;
	const struct sbx_net_rule *ranges;
	struct fixture *f = *state;

	use_json(f, "{'net': {'mode': 'host', 'allow': ['localhost'], 'deny': ['10.0.0.0/8'],"
		    " 'listen': [3000, '8000-8100']}}");
	header = (const void *)f->table.data;
	ranges = (const void *)((const uint32_t *)header + header->net_rules);
	assert_int_equal(header->flags, SBX_TABLE_HOST_NET);
	assert_int_equal(header->net_rule_count, 5);
	assert_int_equal(ranges[2].kind, SBX_NET_DENY);
	assert_string_equal(f->policy->rules[ranges[2].rule - 1].text, "net.deny: 10.0.0.0/8");
	assert_int_equal(ranges[3].port_min, 3000);
	assert_int_equal(ranges[4].kind, SBX_NET_LISTEN);
	assert_int_equal(ranges[4].port_max, 8100);
}

static void the_hosts_network_takes_no_names(void **state)
{
	static const char *const cases[] = {
		"{'net': {'mode': 'host', 'allow': ['example.org']}}",
		"{'net': {'mode': 'host', 'deny': ['example.org']}}",
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_fails(f, try_json(f, cases[i]), SBX_ERR_INVALID, "policy.json:1: net.");
		assert_contains(f->err.hint, "net.mode");
	}
}

static void only_an_opening_needs_the_proxy(void **state)
{
	static const struct {
		const char *json;
		uint32_t flag;
	} cases[] = {
		{ "{'net': {'allow': ['example.org']}}", SBX_TABLE_PROXY },
		{ "{'net': {'listen': [3000]}}", SBX_TABLE_PROXY },
		{ "{'mode': 'audit'}", SBX_TABLE_PROXY },
		{ "{'net': {'allow': [], 'deny': ['example.org', '10.0.0.0/8']}}", 0 },
		{ "{'net': {'mode': 'host', 'allow': ['*']}}", 0 },
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		use_json(f, cases[i].json);
		assert_int_equal(f->policy->flags & SBX_TABLE_PROXY, cases[i].flag);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_is_read),
		cmocka_unit_test(malformed_entries_are_refused),
		fixture_test(rules_reach_the_table),
		fixture_test(the_hosts_network_takes_no_names),
		fixture_test(only_an_opening_needs_the_proxy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
