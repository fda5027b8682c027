// SPDX-License-Identifier: MIT
#include "rules/route.h"
#include "support/fixture.h"
#include "tests/support/random.h"

#define SECRET_RULE(prefix, source)                                                         \
	"{'route': 'POST a.test/v1/*', 'header': 'Authorization', 'prefix': '" prefix "', " \
	"'secret': " source "}"
#define HTTP(rules) "{'net': {'http': [" rules "]}}"

static void parse_path(const char *path, struct url *url)
{
	char text[256];

	snprintf(text, sizeof(text), "https://a.test%s", path);
	assert_int_equal(url_parse(text, url, NULL), 0);
}

static void a_path_has_one_spelling(void **state)
{
	static const char *const cases[][3] = {
		{ "", "/", "" },
		{ "?a=/../b#c", "/", "?a=/../b" },
		{ "/a#b?c", "/a", "" },
		{ "/a/./b/../c", "/a/c", "" },
		{ "/a/%2e%2E/b", "/b", "" },
		{ "/../../a", "/a", "" },
		{ "/a/b/..", "/a/", "" },
		{ "/a/.", "/a/", "" },
		{ "/a...b/.c/..d", "/a...b/.c/..d", "" },
		{ "/%41%7e%3a:%20%2a", "/A~%3A:%20%2A", "" },
		{ "/\xc3\xa9%c3%a9|?\xc3\xa9", "/%C3%A9%C3%A9%7C", "?%C3%A9" },
		{ "/100%25", "/100%25", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_url struct url url = { 0 };

		parse_path(cases[i][0], &url);
		assert_string_equal(url.ambiguity ?: "", "");
		assert_string_equal(url.path, cases[i][1]);
		assert_string_equal(url.query, cases[i][2]);
	}
}

static void an_ambiguous_path_is_kept_and_matches_nothing(void **state)
{
	static const char *const cases[][2] = {
		{ "/a//b", "doubled slash" }, { "/a\\b", "backslash" },	 { "/a%5cb", "backslash" },
		{ "/a%2fb", "encoded /" },    { "/a%3Fb", "encoded /" }, { "/a%00", "control" },
		{ "/a/..;/b", "semicolon" },  { "/a%3b", "semicolon" },	 { "/%252e", "again" },
		{ "/%25%32%65", "again" },    { "/%25u002e", "again" },	 { "/a%", "no escape" },
		{ "/a%2", "no escape" },      { "/%c0%ae", "UTF-8" },	 { "/a/..%20/b", "dots" },
		{ "/a/...", "dots" },
	};
	auto_route struct route all = { 0 };

	assert_int_equal(route_parse("* a.test/*", false, &all, NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_url struct url url = { 0 };

		parse_path(cases[i][0], &url);
		assert_contains(url.ambiguity ?: cases[i][0], cases[i][1]);
		assert_string_equal(url.path, cases[i][0]);
		assert_false(route_matches(&all, "GET", &url));
	}
}

static void a_normal_path_stays_as_it_is(void **state)
{
	static const char *const pieces[] = { "/",   "/", ".", "..", "%2e", "a",   "%2F",
					      "%25", "%", "2", "e",  ";",   "%20", "\xc3\xa9" };
	size_t normal = 0;
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		auto_url struct url first = { 0 };
		auto_url struct url second = { 0 };
		char path[64] = "/", *end = path + 1;

		for (uint32_t count = random_below(&seed, 9); count--;)
			end = stpcpy(end, random_item(&seed, pieces));
		parse_path(path, &first);
		if (first.ambiguity)
			continue;
		normal++;
		parse_path(first.path, &second);
		assert_null(second.ambiguity);
		assert_string_equal(second.path, first.path);
		assert_null(strstr(first.path, "/../") ?: strstr(first.path, "//"));
	}
	assert_true(normal > 2000);
}

static void a_bad_url_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "a.test/", "must start with" },
		{ "file:///etc/passwd", "must start with" },
		{ "http://a.test/a b", "spaces" },
		{ "http://a.test/\r\nX: y", "control" },
		{ "http://u:p@a.test/", "credent" },
		{ "http://a.test\\@b.test/", "credent" },
		{ "http:///a", "host" },
		{ "http://a.test:/", "host" },
		{ "http://a.test:0/", "host" },
		{ "http://a.test:65536/", "host" },
		{ "http://a.test:+80/", "host" },
		{ "http://127.1/", "host" },
		{ "http://0x7f.0.0.1/", "host" },
		{ "http://2130706433/", "host" },
		{ "http://0177.0.0.1/", "host" },
		{ "http://[::1%25lo]/", "host" },
		{ "http://[::1]x/", "host" },
		{ "http://a%2etest/", "host" },
		{ "http://::1/", "host" },
		{ "http://[/", "host" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_url struct url url = { 0 };
		struct sbx_error err = { 0 };

		assert_int_equal(url_parse(cases[i][0], &url, &err), -EINVAL);
		assert_contains(err.message, cases[i][1]);
	}
}

static void a_route_matches_what_it_names(void **state)
{
	static const struct {
		const char *route, *method, *url;
		bool matches, has_secret;
	} cases[] = {
		{ "GET a.test/repos/*", "GET", "HTTPS://A.Test./repos/x/y?z", true },
		{ "GET a.test/repos/*", "GET", "http://a.test:80/repos/", true },
		{ "GET a.test/repos/**", "GET", "https://a.test/repos/x/y", true },
		{ "GET a.test/repos/*", "GET", "https://a.test/repos" },
		{ "GET a.test/repos/*", "GET", "https://a.test/repository" },
		{ "GET a.test/repos/*", "GET", "https://a.test/Repos/x" },
		{ "GET a.test/repos/*", "GET", "https://a.test/repos/%2e%2e/admin" },
		{ "GET a.test/repos/*", "HEAD", "https://a.test/repos/x" },
		{ "GET a.test/repos/*", "GET", "https://b.a.test/repos/x" },
		{ "GET a.test/repos/*", "GET", "https://a.test:80/repos/x" },
		{ "GET a.test/a", "GET", "https://a.test/a/b" },
		{ "GET a.test/*/issues", "GET", "https://a.test/x/issues", true },
		{ "GET a.test/*/issues", "GET", "https://a.test/x/y/issues" },
		{ "GET a.test/v*/*.tgz", "GET", "https://a.test/v1/a.tgz.tgz", true },
		{ "GET a.test/v*", "GET", "https://a.test/v1/a" },
		{ "GET a.test/*20", "GET", "https://a.test/a%20" },
		{ "GET a.test/%7Ea%2A", "GET", "https://a.test/~a%2a", true },
		{ "GET a.test/a%2A", "GET", "https://a.test/ab" },
		{ "* *.a.test:8000-8100/", "PUT", "http://b.a.test:8100", true },
		{ "* *.a.test:8000-8100/", "PUT", "http://a.test:8100" },
		{ "GET */*", "GET", "https://b.test/x", true },
		{ "GET https://a.test/*", "GET", "http://a.test/" },
		{ "GET http://a.test/*", "GET", "https://a.test/" },
		{ "GET a.test:81/*", "GET", "https://a.test:81/", true, true },
		{ "GET a.test:81/*", "GET", "http://a.test:81/", false, true },
		{ "GET http://a.test:81/*", "GET", "http://a.test:81/", true, true },
		{ "GET localhost:81/*", "GET", "http://localhost:81/", true },
		{ "GET localhost:81/*", "GET", "http://[::1]:81/", true },
		{ "GET localhost:81/*", "GET", "http://127.0.0.2:81/" },
		{ "GET localhost:81/*", "GET", "http://a.test:81/" },
		{ "GET 192.0.2.1/*", "GET", "http://[::ffff:192.0.2.1]/", true },
		{ "GET 192.0.2.1/*", "GET", "http://192.0.2.1:81/" },
		{ "GET [2001:db8::1]/*", "GET", "https://[2001:db8:0::1]/", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_route struct route route = { 0 };
		auto_url struct url url = { 0 };

		assert_int_equal(route_parse(cases[i].route, cases[i].has_secret, &route, NULL), 0);
		assert_int_equal(url_parse(cases[i].url, &url, NULL), 0);
		if (route_matches(&route, cases[i].method, &url) != cases[i].matches)
			fail_msg("%s, %s %s", cases[i].route, cases[i].method, cases[i].url);
	}
}

static void a_bad_rule_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ HTTP("'a.test/x'"), "expected METHOD HOST" },
		{ HTTP("'GET a.test'"), "expected METHOD HOST" },
		{ HTTP("'GET ftp://a.test/'"), "expected METHOD HOST" },
		{ HTTP("'get a.test/'"), "in capitals" },
		{ HTTP("'CONNECT a.test/'"), "not supported" },
		{ HTTP("'GET /x'"), "expected an address or an ASCII name" },
		{ HTTP("'GET ::1/'"), "brackets" },
		{ HTTP("'GET a.test/x?y=1'"), "the path alone" },
		{ HTTP("'GET a.test/a%2Fb'"), "no request can match" },
		{ HTTP("'GET a.test/**/b'"), "last name" },
		{ HTTP("{'header': 'A'}"), "lacks its \"route\"" },
		{ HTTP("{'route': 'GET a.test/', 'header': 'A'}"), "needs both" },
		{ HTTP("{'route': 'GET a.test/', 'secret': {'env': 'T'}}"), "needs both" },
		{ HTTP("{'route': 'GET a.test/', 'header': 'host'}"), "Host cannot be set" },
		{ HTTP("{'route': 'GET a.test/', 'header': 'A: b'}"), "cannot name a header" },
		{ HTTP("{'route': 'GET */', 'header': 'A', 'secret': {'env': 'T'}}"),
		  "every host" },
		{ HTTP(SECRET_RULE("a\\r\\n", "{'env': 'T'}")), "control characters" },
		{ HTTP(SECRET_RULE("", "{}")), "either" },
		{ HTTP(SECRET_RULE("", "{'env': 'T', 'file': 't'}")), "either" },
		{ HTTP(SECRET_RULE("", "{'file': '~/*.token'}")), "without wildcards" },
		{ "{'mode': 'audit', 'net': {'http': [" SECRET_RULE("", "{'file': 't'}") "]}}",
		  "in audit mode" },
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_invalid(f, cases[i][0], cases[i][1]);
}

static void the_sandbox_gets_no_secret(void **state)
{
	char *caller[] = { "TOKEN=1", "TOKEN2=2", "TOKE=3", NULL };
	struct fixture *f = *state;
	auto_free char **env = NULL;

	put_file("home/real", "secret");
	put_link("home/.token", "real");
	use_json(f,
		 "{'fs': {'write': ['~']}, 'env': {'pass': ['*']}, 'net': {'http': [" SECRET_RULE(
			 "", "{'env': 'TOKEN'}") "," SECRET_RULE("", "{'file': '~/.token'}") "]}}");
	assert_allowed(f, "home/other", R | W);
	assert_denied(f, "home/.token", R | W);
	assert_denied(f, "home/real", R | W);
	assert_false(f->policy->flags & SBX_TABLE_PROXY);
	assert_int_equal(policy_environment(f->policy, caller, NULL, &env, NULL), 0);
	assert_string_equal(env[0], "TOKEN2=2");
	assert_string_equal(env[1], "TOKE=3");
	assert_null(env[2]);
}

static void every_part_of_a_rule_is_in_the_digest(void **state)
{
	static const char *const policies[] = {
		HTTP(""),
		HTTP("'POST a.test/v1/*'"),
		HTTP("'POST a.test/v2/*'"),
		HTTP(SECRET_RULE("", "{'env': 'A'}")),
		HTTP(SECRET_RULE("", "{'env': 'B'}")),
		HTTP(SECRET_RULE("x", "{'env': 'B'}")),
		HTTP("{'route': 'POST a.test/v1/*', 'header': 'Key', 'secret': {'env': 'A'}}"),
	};
	uint8_t digests[ARRAY_SIZE(policies)][POLICY_DIGEST_SIZE];
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		use_json(f, policies[i]);
		policy_digest(f->policy, digests[i]);
		for (size_t j = 0; j < i; j++)
			assert_memory_not_equal(digests[i], digests[j], POLICY_DIGEST_SIZE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_has_one_spelling),
		cmocka_unit_test(an_ambiguous_path_is_kept_and_matches_nothing),
		cmocka_unit_test(a_normal_path_stays_as_it_is),
		cmocka_unit_test(a_bad_url_is_refused),
		cmocka_unit_test(a_route_matches_what_it_names),
		fixture_test(a_bad_rule_is_refused),
		fixture_test(the_sandbox_gets_no_secret),
		fixture_test(every_part_of_a_rule_is_in_the_digest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
