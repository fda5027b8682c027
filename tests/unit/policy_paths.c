// SPDX-License-Identifier: MIT
/* What the rules on paths mean. */
#include <pwd.h>

#include "base/path.h"
#include "support/fixture.h"

#define LINK SBX_RIGHT_SYMLINK
#define DEV (SBX_RIGHT_DEV_READ | SBX_RIGHT_DEV_WRITE)

static void a_deny_wins_inside_a_grant(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'write': ['.', 'secret/in'], 'deny_read': ['secret'],"
		    " 'deny_write': ['$WORKSPACE/deploy']}}");
	assert_allowed(f, "w/secrets", R | W | X);
	assert_denied(f, "w/secret/in/deep", 0xff);
	assert_denied(f, "home", R | W);
	assert_allowed(f, "w/deploy/a", R);
	assert_string_equal(blame_of(f, "w/deploy/a", R | W), "fs.deny_write: $WORKSPACE/deploy");
	assert_string_equal(blame_of(f, "home", R), "");
}

static void an_except_narrows_its_own_rule_only(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'write': ['.'], 'deny_read': ['private',"
		    " {'path': '**/.env*', 'except': ['**/.env.example']}]}}");
	assert_denied(f, "w/.env", R);
	assert_string_equal(blame_of(f, "w/a/b/.env.local/x", R), "fs.deny_read: **/.env*");
	assert_allowed(f, "w/a/.env.example", R | W | LINK);
	assert_string_equal(blame_of(f, "w/private/.env.example", R), "fs.deny_read: private");
	assert_int_equal(subtree_of(f, "w/a"), subtree_of(f, "w/node_modules/.b/c"));
	assert_int_not_equal(subtree_of(f, "w/a"), subtree_of(f, "w/private"));
}

static void wildcards(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'read': ['a/?', 'b/[!x]z', 'c/**.pem', 'd/**', 'e/\\\\*', 'f/*/g']}}");
	assert_allowed(f, "w/a/é", R);
	assert_denied(f, "w/a/ab", R);
	assert_allowed(f, "w/b/😀z", R);
	assert_denied(f, "w/b/xz", R);
	assert_allowed(f, "w/c/x/y/.k.pem", R);
	assert_allowed(f, "w/d", R);
	assert_allowed(f, "w/e/*", R);
	assert_denied(f, "w/e/x", R);
	assert_allowed(f, "w/f/.x/g", R);
	assert_denied(f, "w/f/x/y/g", R);
}

static void spellings_are_normalised(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'read': ['./a//b/', 'x/../my café/', '../out', 'g/*//./h/']}}");
	assert_allowed(f, "w/a/b", R);
	assert_allowed(f, "w/my café/menu", R);
	assert_allowed(f, "out", R);
	assert_allowed(f, "w/g/1/h", R);
	assert_denied(f, "w/x", R);
}

static void anchors_are_taken_literally(void **state)
{
	struct fixture *f = *state;

	put_file("w[1] *\\/file", "");
	f->workspace = "w[1] *\\";
	setenv("HOME", "/h?me/", 1);
	use_json(f, "{'fs': {'read': ['$WORKSPACE/*.c', '~']}}");
	assert_allowed(f, "w[1] *\\/a.c", R);
	assert_denied(f, "w1 x/a.c", R);
	assert_allowed(f, "/h?me", R);
	assert_denied(f, "/home", R);
}

static void a_deny_covers_the_real_home_too(void **state)
{
	const struct passwd *account = getpwuid(geteuid());
	struct fixture *f = *state;
	auto_free char *real = NULL;

	use_json(f, "{'fs': {'read': ['/'], 'deny_read': ['~/.key']}}");
	assert_denied(f, "home/.key", R);
	real = account ? path_join(account->pw_dir, ".key") : NULL;
	if (real)
		assert_denied(f, real, R);
}

static void bad_patterns_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "", "cannot be empty" },
		{ "$HOME/x", "unknown variable in $HOME" },
		{ "a/$WORKSPACE", "unknown variable" },
		{ "$WORKSPACES", "unknown variable" },
		{ "~bob/x", "~user" },
		{ "a[", "malformed" },
		{ "[z-a]", "malformed" },
		{ "[é]", "ASCII" },
		{ "[a/b]", "malformed" },
		{ "a\\\\", "escapes nothing" },
		{ "*/..", "cannot follow" },
		{ "a**b", "inside a name" },
		{ "*.{pem,key}", "not supported" },
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_buffer struct buffer json = { 0 };

		buffer_printf(&json, "{'fs': {\n'deny_read': ['%s']}}", cases[i][0]);
		assert_invalid(f, json.data, cases[i][1]);
		assert_contains(f->err.message, "policy.json:2: fs.deny_read: ");
	}
}

static void a_deny_covers_link_and_target(void **state)
{
	struct fixture *f = *state;

	put_link("w/one", "two");
	put_link("w/two", "../home/real");
	put_link("w/loop", "loop");
	put_link("w/off", "/dev/null");
	use_json(f, "{'fs': {'read': ['/'], 'deny_read': ['one/key', 'loop/x', 'off']}}");
	assert_denied(f, "w/one/key", R);
	assert_denied(f, "w/two/key", R);
	assert_denied(f, "home/real/key", R);
	assert_allowed(f, "home/real/other", R);
	assert_denied(f, "w/two", LINK);
	assert_denied(f, "w/loop/x", R);
	assert_allowed(f, "/dev/null", R);
}

static void a_grant_follows_no_link_that_the_sandbox_could_make(void **state)
{
	struct fixture *f = *state;

	put_link("fixed", "target");
	put_link("w/planted", "../home");
	put_link("cache", "home");
	use_json(f, "{'fs': {'read': ['../fixed', 'planted/a'], 'write': ['.', '../cache'],"
		    " 'deny_write': [{'path': '/', 'except': 'planted'}]}}");
	assert_allowed(f, "target/file", R);
	assert_denied(f, "home/a", R);
	assert_string_equal(blame_of(f, "home/a", W), "fs.deny_write: /");
	use_json(f, "{'fs': {'read': ['planted/a']}}");
	assert_allowed(f, "home/a", R);
}

static void symlinks_are_denied_at_the_names_of_a_deny(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'write': ['.'], 'deny_write': ['a/b', '**/c*/d']}}");
	assert_string_equal(blame_of(f, "w/a", LINK), "fs.deny_write: a/b");
	assert_denied(f, "w/a/b", LINK);
	assert_string_equal(blame_of(f, "w/x/cat", LINK), "fs.deny_write: **/c*/d");
	assert_allowed(f, "w/a/other", LINK);
	assert_allowed(f, "w/x", LINK);
	assert_allowed(f, "w/x/cat/e", LINK);
}

static void a_device_must_be_named(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'write': ['/', '/dev', '/dev/*', '/dev/kvm', '/dev/nvidia*'],"
		    " 'read': ['/dev/dri'], 'deny_write': ['/dev/nvidia1']}}");
	assert_denied(f, "/dev/mem", DEV);
	assert_allowed(f, "/dev/kvm", DEV);
	assert_allowed(f, "/dev/nvidia0", DEV);
	assert_int_equal(rights_of(f, "/dev/dri/card0") & DEV, SBX_RIGHT_DEV_READ);
	assert_string_equal(blame_of(f, "/dev/nvidia1", DEV), "fs.deny_write: /dev/nvidia1");
}

static void exec_lists(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'exec': {'deny': ['bin/curl']}, 'net': {'unix': ['run/*.sock']}}");
	assert_int_equal(f->policy->flags, SBX_TABLE_EXEC_DENY);
	assert_allowed(f, "w/lib/ld.so", X);
	assert_denied(f, "w/bin/curl", X | SBX_RIGHT_MAP);
	assert_allowed(f, "w/run/db.sock", SBX_RIGHT_UNIX);
	assert_denied(f, "w/run/db", SBX_RIGHT_UNIX);
	use_json(f, "{'exec': {'allow': []}}");
	assert_int_equal(f->policy->flags, SBX_TABLE_EXEC_ALLOW);
	assert_int_equal(rights_of(f, "w/a") & (X | SBX_RIGHT_MAP), SBX_RIGHT_MAP);
}

static void the_loader_must_be_named_exactly(void **state)
{
	struct fixture *f = *state;

	put_file("w/lib/ld-linux.so.2", "");
	put_file("w/odd-loader", "");
	shell("echo 'int main(void) { return 0; }' | "
	      "cc -x c -o w/program -Wl,--dynamic-linker=\"$(pwd -P)/w/odd-loader\" -");
	use_json(f, "{'exec': {'allow': ['/', 'program']}}");
	assert_allowed(f, "w/program", X);
	assert_denied(f, "w/odd-loader", X);
	assert_allowed(f, "w/lib/ld-linux.so.2", SBX_RIGHT_MAP | LINK);
	assert_contains(blame_of(f, "w/lib/ld-linux.so.2", X), "must be named exactly");
	use_json(f, "{'exec': {'allow': ['/', 'program', 'lib/ld-linux.so.2']}}");
	assert_allowed(f, "w/lib/ld-linux.so.2", X);
	assert_denied(f, "w/odd-loader", X);
}

static void presets(void **state)
{
	struct fixture *f = *state;

	use(f, "workspace");
	assert_allowed(f, "w/src/a.c", R | W | X | LINK);
	assert_denied(f, "home/notes", R | W);
	assert_denied(f, "home/.ssh/id", R);
	assert_denied(f, "/etc/shadow", R);
	assert_denied(f, "w/.mcp.json", W);
	assert_int_equal(subtree_of(f, "w/.tmp"), subtree_of(f, "w/node_modules/a"));
	use(f, "read-only");
	assert_int_equal(rights_of(f, "w/a") & (R | W), R);
	use(f, "strict");
	assert_allowed(f, "/usr/bin/env", R | X);
	assert_denied(f, "home/notes", R);
	assert_denied(f, "/etc/shadow", R);
	assert_denied(f, "w/a/b/.git/hooks/pre-commit", W);
	assert_int_equal(subtree_of(f, "w/a"), subtree_of(f, "w/b/c"));
	assert_true(f->policy->limits[LIMIT_PIDS].preset);
	f->workspace = "home";
	use(f, "workspace");
	assert_denied(f, "home/.bashrc", W);
	assert_denied(f, "home/.ssh/id", R);
	assert_allowed(f, "home/notes", R | W);
}

static void the_users_rule_is_blamed_before_a_presets(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'extends': 'workspace', 'fs': {'deny_read': ['~/.ssh/id*', '~/.aws/']}}");
	assert_string_equal(blame_of(f, "home/.ssh/id_rsa", R), "fs.deny_read: ~/.ssh/id*");
	assert_string_equal(blame_of(f, "home/.aws/x", R), "fs.deny_read: ~/.aws/");
	assert_string_equal(blame_of(f, "home/.ssh/config", R), "fs.deny_read: ~/.ssh");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_deny_wins_inside_a_grant),
		fixture_test(an_except_narrows_its_own_rule_only),
		fixture_test(wildcards),
		fixture_test(spellings_are_normalised),
		fixture_test(anchors_are_taken_literally),
		fixture_test(a_deny_covers_the_real_home_too),
		fixture_test(bad_patterns_are_refused),
		fixture_test(a_deny_covers_link_and_target),
		fixture_test(a_grant_follows_no_link_that_the_sandbox_could_make),
		fixture_test(symlinks_are_denied_at_the_names_of_a_deny),
		fixture_test(a_device_must_be_named),
		fixture_test(exec_lists),
		fixture_test(the_loader_must_be_named_exactly),
		fixture_test(presets),
		fixture_test(the_users_rule_is_blamed_before_a_presets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
