// SPDX-License-Identifier: MIT
#include "protocol/proxy_start.h"
#include "proxy/address.h"
#include "proxy/settings.h"
#include "support/fixture.h"

static int read_with(const char *name, const char *value, struct settings *settings,
		     struct sbx_error *err)
{
	unsetenv(PROXY_ENV_UPSTREAM);
	unsetenv(PROXY_ENV_RESOLVER);
	unsetenv(PROXY_ENV_CA_FILE);
	setenv(name, value, 1);
	return settings_read(settings, err);
}

static void an_upstream_is_read(void **state)
{
	static const char *const cases[][3] = {
		{ "http://Proxy.Test.:3128/", "proxy.test", "" },
		{ "http://a:b@192.0.2.1:3128", "192.0.2.1", "Basic YTpi" },
		{ "http://a:b%40@[::1]:3128", "::1", "Basic YTpiQA==" },
		{ "http://a:b+c@proxy:3128", "proxy", "Basic YTpiK2M=" },
	};
	struct settings settings;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(read_with(PROXY_ENV_UPSTREAM, cases[i][0], &settings, NULL), 0);
		assert_string_equal(settings.upstream.host, cases[i][1]);
		assert_int_equal(settings.upstream.port, 3128);
		assert_string_equal(settings.upstream.authorization, cases[i][2]);
	}
}

static void a_resolver_is_read(void **state)
{
	static const char *const cases[][2] = {
		{ "192.0.2.1", "192.0.2.1:53" },
		{ "192.0.2.1:5353", "192.0.2.1:5353" },
		{ "::1", "[::1]:53" },
		{ "[::1]:5353", "[::1]:5353" },
	};
	char text[ADDRESS_TEXT_SIZE];
	struct settings settings;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(read_with(PROXY_ENV_RESOLVER, cases[i][0], &settings, NULL), 0);
		assert_string_equal(
			address_format(&settings.resolver, settings.resolver_port, text),
			cases[i][1]);
	}
}

static void an_error_names_the_key_and_no_password(void **state)
{
	static const char *const cases[][3] = {
		{ PROXY_ENV_UPSTREAM, "http://a:hunter2@proxy", "proxy.upstream" },
		{ PROXY_ENV_UPSTREAM, "https://a:hunter2@proxy:1", "proxy.upstream" },
		{ PROXY_ENV_UPSTREAM, "http://hunter2@proxy:1", "proxy.upstream" },
		{ PROXY_ENV_UPSTREAM, "http://proxy:1/path", "proxy.upstream" },
		{ PROXY_ENV_UPSTREAM, "", "proxy.upstream" },
		{ PROXY_ENV_RESOLVER, "dns.test", "proxy.resolver" },
		{ PROXY_ENV_RESOLVER, "192.0.2.1:65536", "proxy.resolver" },
		{ PROXY_ENV_CA_FILE, "ca.pem", "proxy.ca_file" },
	};
	struct settings settings;
	struct sbx_error err;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(read_with(cases[i][0], cases[i][1], &settings, &err), -EINVAL);
		assert_contains(err.message, cases[i][2]);
		assert_null(strstr(err.message, "hunter2"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_upstream_is_read),
		cmocka_unit_test(a_resolver_is_read),
		cmocka_unit_test(an_error_names_the_key_and_no_password),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
