// SPDX-License-Identifier: MIT
#include "rules/reach.h"
#include "proxy/address.h"
#include "support/fixture.h"

static struct in6_addr address_of(const char *text)
{
	struct in6_addr address;

	assert_true(address_parse(text, strlen(text), &address));
	return address;
}

static void only_public_addresses_are_ordinary(void **state)
{
	static const char *const cases[][2] = {
		{ "loopback", "127.0.0.1 127.255.255.255 0.0.0.0 ::1 :: ::ffff:127.0.0.1" },
		{ "loopback", "64:ff9b::7f00:1 2002:7f00:1::" },
		{ "metadata", "169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254" },
		{ "metadata", "::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe" },
		{ "link-local", "169.254.0.0 169.254.170.2 fe80::1 febf::1" },
		{ "private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1" },
		{ "private", "100.64.0.0 100.127.255.255 fc00:: fdff::1 2002:a00:1::" },
		{ "reserved", "198.18.0.1 198.19.255.255 192.0.0.1 224.0.0.1 255.255.255.255" },
		{ "reserved", "ff02::1 fec0::1 ::127.0.0.1 2001::1 64:ff9b:1::1" },
		{ "public", "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255" },
		{ "public",
		  "100.128.0.0 198.20.0.0 223.255.255.255 2001:db8::1 64:ff9b::c000:201" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_free char *list = strdup(cases[i][1]);

		for (char *rest = list, *text; (text = strsep(&rest, " "));) {
			const struct in6_addr address = address_of(text);

			assert_contains(reach_special(&address) ?: "public", cases[i][0]);
		}
	}
}

/* HOST is a name, an address, or "=" and the address that an allowed name resolved to. */
struct question {
	const char *host;
	uint16_t port;
	const char *answer;
};

static struct ruling ask(const struct reach *reach, const char *host, uint16_t port)
{
	char name[NET_NAME_MAX + 1];
	struct in6_addr address;

	if (net_name_read(host, strlen(host), name))
		return reach_name(reach, name, port);
	address = address_of(host + (host[0] == '='));
	return (host[0] == '=' ? reach_resolved : reach_address)(reach, &address, port);
}

/* json-c takes single quotes. */
static void check(const char *rules, const struct question *questions)
{
	auto_json struct json_object *json = json_tokener_parse(rules);
	struct reach reach;

	assert_int_equal(reach_read(&reach, json, NULL), 0);
	for (; questions->host; questions++) {
		const struct ruling ruling = ask(&reach, questions->host, questions->port);
		auto_buffer struct buffer got = { 0 }, wanted = { 0 };

		assert_true(ruling.allowed || ruling.reported);
		buffer_printf(&got, "%s %s%s", questions->host,
			      ruling.allowed && ruling.reported ? "would: " : "",
			      ruling.reported ? ruling.rule : "allowed");
		buffer_printf(&wanted, "%s %s", questions->host, questions->answer);
		assert_contains(got.data, wanted.data);
	}
	reach_done(&reach);
}

static void names_match_by_label_and_port(void **state)
{
	check("{'allow': ['Example.ORG.', '*.example.net', 'git.example:22'], 'deny': [], 'listen': ['81']}",
	      (const struct question[]){
		      { "example.org", 80, "allowed" },
		      { "EXAMPLE.org.", 443, "allowed" },
		      { "example.org", 81, REACH_NO_GRANT },
		      { "www.example.org", 443, REACH_NO_GRANT },
		      { "example.org.example", 443, REACH_NO_GRANT },
		      { "a.b.example.net", 443, "allowed" },
		      { "example.net", 443, REACH_NO_GRANT },
		      { "badexample.net", 443, REACH_NO_GRANT },
		      { "git.example", 22, "allowed" },
		      { "git.example", 443, REACH_NO_GRANT },
		      { "git.example", 0, "allowed" },
		      { "192.0.2.1", 443, REACH_NO_GRANT },
		      { "=192.0.2.1", 443, "allowed" },
		      { "=10.0.0.1", 443, "floor: private" },
		      { "=169.254.169.254", 80, "floor: metadata" },
		      { 0 },
	      });
}

static void deny_wins(void **state)
{
	check("{'allow': ['a.example:*', 'b.example', '192.0.2.0/24', 'localhost'], 'listen': [],"
	      " 'deny': ['a.example:25', 'B.example.', '192.0.2.7', '127.0.0.1:22']}",
	      (const struct question[]){
		      { "a.example", 25, "net.deny: a.example:25" },
		      { "a.example", 26, "allowed" },
		      { "a.example", 0, "allowed" },
		      { "b.example", 443, "net.deny: B.example." },
		      { "b.example", 0, "net.deny: B.example." },
		      { "192.0.2.6", 1, "allowed" },
		      { "192.0.2.7", 1, "net.deny: 192.0.2.7" },
		      { "=192.0.2.7", 1, "net.deny: 192.0.2.7" },
		      { "=64:ff9b::c000:207", 1, "net.deny: 192.0.2.7" },
		      { "=127.0.0.1", 23, "allowed" },
		      { "127.0.0.1", 22, "net.deny: 127.0.0.1:22" },
		      { "0.0.0.0", 22, "net.deny: 127.0.0.1:22" },
		      { 0 },
	      });
}

static void a_star_opens_only_what_is_public(void **state)
{
	check("{'allow': ['*', '10.1.0.0/16:5432'], 'deny': ['*.example.net'], 'listen': []}",
	      (const struct question[]){
		      { "any.example", 9, "allowed" },
		      { "a.example.net", 9, "net.deny: *.example.net" },
		      { "2001:db8::1", 9, "allowed" },
		      { "::1", 9, "floor: loopback" },
		      { "169.254.169.254", 80, "floor: metadata" },
		      { "=10.1.2.3", 5432, "allowed" },
		      { "=10.1.2.3", 5433, "floor: private" },
		      { 0 },
	      });
}

static void audit_mode_keeps_the_floor(void **state)
{
	check("{'audit': true, 'allow': ['a.example'], 'deny': ['b.example', '10.0.0.1'], 'listen': []}",
	      (const struct question[]){
		      { "a.example", 443, "allowed" },
		      { "b.example", 443, "would: net.deny: b.example" },
		      { "c.example", 443, "would: " REACH_NO_GRANT },
		      { "192.0.2.1", 443, "would: " REACH_NO_GRANT },
		      { "=10.0.0.1", 443, "net.deny: 10.0.0.1" },
		      { "169.254.169.254", 80, "floor: metadata" },
		      { 0 },
	      });
}

static void incomplete_rules_are_refused(void **state)
{
	static const char *const cases[] = {
		"null",
		"{'allow': ['*'], 'listen': []}",
		"{'allow': ['*'], 'deny': [7], 'listen': []}",
		"{'allow': ['*'], 'deny': ['a..b'], 'listen': []}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_json struct json_object *json = json_tokener_parse(cases[i]);
		struct reach reach;

		assert_true(reach_read(&reach, json, NULL) < 0);
		reach_done(&reach);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_public_addresses_are_ordinary),
		cmocka_unit_test(names_match_by_label_and_port),
		cmocka_unit_test(deny_wins),
		cmocka_unit_test(a_star_opens_only_what_is_public),
		cmocka_unit_test(audit_mode_keeps_the_floor),
		cmocka_unit_test(incomplete_rules_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
