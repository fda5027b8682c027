// SPDX-License-Identifier: MIT
/* When a resolved policy goes stale. */
#include <sys/stat.h>
#include <time.h>

#include "policy/path.h"
#include "policy/view.h"
#include "support/fixture.h"

static void ordinary_changes_keep_it_current(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'extends': 'workspace', 'fs': {'deny_read': ['build/secret']}}");
	put_file("w/a.c", "");
	put_file("w/build/secret", "");
	put_file("home/.bashrc", "");
	put_link("w/latest", "build");
	assert_return_code(chdir("home"), errno);
	assert_true(policy_is_current(f->policy));
}

static void an_edit_makes_it_stale(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'read': ['a']}}");
	put_json("policy.json", "{'fs': {'read': ['a']}}");
	assert_true(policy_is_current(f->policy));
	put_json("policy.json", "{'fs': {'read': ['b']}}");
	assert_false(policy_is_current(f->policy));
}

static void a_symlink_on_the_way_makes_it_stale(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'deny_read': ['a/b/c']}}");
	put_link("w/a/b", "one");
	assert_false(policy_is_current(f->policy));
	use(f, "policy.json");
	assert_true(policy_is_current(f->policy));
	assert_return_code(unlink("w/a/b"), errno);
	assert_false(policy_is_current(f->policy));
	put_link("w/a/b", "two");
	assert_false(policy_is_current(f->policy));
}

static void another_home_or_workspace_makes_it_stale(void **state)
{
	struct fixture *f = *state;

	use(f, "workspace");
	setenv("HOME", "/elsewhere", 1);
	assert_false(policy_is_current(f->policy));
	use(f, "workspace");
	assert_true(policy_is_current(f->policy));
	assert_return_code(rename("w", "old"), errno);
	assert_return_code(mkdir("w", 0700), errno);
	assert_false(policy_is_current(f->policy));
}

static void later_looks_are_rechecked_too(void **state)
{
	struct fixture *f = *state;
	auto_free char *path = path_join(f->root, "w/dir/file");
	struct view_stat seen;

	use_json(f, "{}");
	assert_int_equal(view_lstat(f->policy->view, path, &seen), 0);
	assert_int_equal(seen.type, 0);
	put_file(path, "");
	assert_false(policy_is_current(f->policy));
	use_json(f, "{}");
	assert_int_equal(view_lstat(f->policy->view, path, &seen), 0);
	assert_int_equal(seen.type, S_IFREG);
	put_file(path, "edited");
	assert_true(policy_is_current(f->policy));
	put_file("new", "");
	assert_return_code(rename("new", path), errno);
	assert_false(policy_is_current(f->policy));
}

/* A folder that has been quiet for a while vouches for its names without a look at each. */
static void a_change_in_a_quiet_folder_is_seen(void **state)
{
	struct fixture *f = *state;
	struct timespec now;
	struct stat st;

	put_json("policy.json", "{'fs': {'deny_read': ['a']}}");
	assert_return_code(stat("w", &st), errno);
	do {
		use(f, "policy.json");
		clock_gettime(CLOCK_REALTIME, &now);
	} while ((now.tv_sec - st.st_ctim.tv_sec) * 1000 +
			 (now.tv_nsec - st.st_ctim.tv_nsec) / 1000000 <
		 50);
	use(f, "policy.json");
	assert_true(policy_is_current(f->policy));
	put_link("w/a", "b");
	assert_false(policy_is_current(f->policy));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(ordinary_changes_keep_it_current),
		fixture_test(an_edit_makes_it_stale),
		fixture_test(a_symlink_on_the_way_makes_it_stale),
		fixture_test(another_home_or_workspace_makes_it_stale),
		fixture_test(later_looks_are_rechecked_too),
		fixture_test(a_change_in_a_quiet_folder_is_seen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
