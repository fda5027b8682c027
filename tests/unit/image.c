// SPDX-License-Identifier: MIT
#include "image/layer.h"
#include "image/limits.h"
#include "policy/image_name.h"
#include "support/fixture.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_are_spelled_in_full(void **state)
{
	static const char *const cases[][2] = {
		{ "debian", "docker.io/library/debian:latest" },
		{ "docker://debian:12", "docker.io/library/debian:12" },
		{ "team/app", "docker.io/team/app:latest" },
		{ "localhost/app", "localhost/app:latest" },
		{ "example.org:5000/a/b_c:V1.0", "example.org:5000/a/b_c:V1.0" },
		{ "[::1]:5000/app", "[::1]:5000/app:latest" },
		{ "example.org/app:1@" DIGEST, "example.org/app@" DIGEST },
		{ "oci:../image:tag", "oci:/work/image:tag" },
		{ "oci-archive:/a.tar", "oci-archive:/a.tar" },
		{ "docker-archive:a.tar:app:1", "docker-archive:/work/app/a.tar:app:1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_free char *name = NULL, *again = NULL;

		assert_int_equal(image_name_complete(cases[i][0], "/work/app", &name, NULL), 0);
		assert_string_equal(name, cases[i][1]);
		assert_int_equal(image_name_complete(name, "/other", &again, NULL), 0);
		assert_string_equal(again, name);
	}
}

static void bad_names_are_refused(void **state)
{
	static const char *const cases[] = {
		"",	"Debian",    "--help",	 "a b",		 "a//b",     "a/../b",
		"a:",	"a:-1",	     "a@md5:00", "-x.org/a",	 "[::1/a",   "x.org:port/a",
		"oci:", "dir:/tmp/", "a\n",	 "http://x.y/a", "x.org/a/", "docker-daemon:a:1",
	};
	struct sbx_error err;
	char *name;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(image_name_complete(cases[i], "/work", &name, &err), -EINVAL);
		assert_non_null(strstr(err.message, "names no image"));
	}
	assert_int_equal(image_name_complete("oci:image", "/a:b", &name, NULL), -EINVAL);
}

static void special_addresses_are_no_registries(void **state)
{
	static const struct {
		const char *name;
		bool by_policy, by_user, is_loopback;
	} cases[] = {
		{ "example.org/a:1", true, true },
		{ "localhost.example.org/a:1", true, true },
		{ "8.8.8.8/a:1", true, true },
		{ "localhost:5000/a:1", true, true, true },
		{ "127.0.0.1/a:1", true, true, true },
		{ "[::1]:5000/a:1", true, true, true },
		{ "10.0.0.5:5000/a:1", false, true },
		{ "[fd12::1]/a:1", false, true },
		{ "169.254.169.254/a:1" },
		{ "0xa9.0376.43518:80/a:1" },
		{ "[::ffff:a9fe:a9fe]/a:1" },
		{ "100.100.100.200/a:1" },
		{ "[fd00:ec2::254]/a:1" },
		{ "169.254.170.2/a:1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *name = cases[i].name;

		assert_int_equal(!image_name_check_registry(name, false, NULL), cases[i].by_policy);
		assert_int_equal(!image_name_check_registry(name, true, NULL), cases[i].by_user);
		assert_int_equal(image_name_is_loopback(name), cases[i].is_loopback);
	}
}

static void an_image_has_limits(void **state)
{
	struct layer_usage usage = { IMAGE_UNPACKED_MAX - 1, IMAGE_ENTRIES_MAX - 1 };
	struct sbx_error err;

	assert_true(layer_count(&usage, UINT64_MAX, &err) && err.code == SBX_ERR_LIMIT);
	assert_int_equal(layer_count(&usage, 1, &err), 0);
	assert_true(layer_count(&usage, 0, &err) && strstr(err.message, "2000000 entries"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_spelled_in_full),
		cmocka_unit_test(bad_names_are_refused),
		cmocka_unit_test(special_addresses_are_no_registries),
		cmocka_unit_test(an_image_has_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
