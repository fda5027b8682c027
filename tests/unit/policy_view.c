// SPDX-License-Identifier: MIT
/* When a resolved policy goes stale. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "base/path.h"
#include "policy/view_entry.h"
#include "support/fixture.h"
#include "tests/support/random.h"

static void ordinary_changes_keep_it_current(void **state)
{
	struct fixture *f = *state;

	put_file("w/build/out/old", "");
	use_json(f, "{'extends': 'workspace', 'fs': {'deny_read': ['build/secret']}}");
	put_file("w/a.c", "");
	put_file("w/build/secret", "");
	put_file("home/notes", "");
	put_link("w/build/out/latest", "old");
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

static void check_until_watched(struct policy *policy)
{
	for (int i = 0; i < VIEW_CHECKS_UNWATCHED; i++)
		assert_true(policy_is_current(policy));
	assert_true(policy->view->listener.armed);
}

/* Any of these may fail, which is no change. */
static int change_at_random(uint64_t *seed)
{
	static const char *const paths[] = { "w/a",   "w/a/b",	 "w/a/b/c", "w/d",	"w/d/e",
					     "w/d/b", "w/other", "home/f",  "w/a/other" };
	const char *path = random_item(seed, paths), *other = random_item(seed, paths);

	switch (random_below(seed, 8)) {
	case 0:
		return mknod(path, S_IFREG | 0600, 0);
	case 1:
		return symlink(basename(other), path);
	case 2:
		return remove(path);
	case 3:
		return rename(path, other);
	case 4:
		return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
	case 5:
		return link(path, other);
	default:
		return mkdir(path, 0700);
	}
}

static void listening_agrees_with_looking(void **state)
{
	struct fixture *f = *state;
	size_t heard_nothing = 0;
	uint64_t seed = 1;

	put_json("policy.json", "{'fs': {'deny_read': ['a/b/c', 'd/e', '~/f']}}");
	for (int round = 0; round < 60; round++) {
		auto_free char *asked = path_join(f->root, "w/d/e");
		auto_policy struct policy *watched = NULL;
		struct view_stat seen;
		bool current = true;

		use(f, "policy.json");
		watched = take_ptr(&f->policy);
		use(f, "policy.json");
		view_lstat(watched->view, asked, &seen);
		view_lstat(f->policy->view, asked, &seen);
		check_until_watched(watched);
		for (int step = 0; current && step < VIEW_CHECKS_UNWATCHED - 1; step++) {
			bool changed = !change_at_random(&seed);

			current = policy_is_current(f->policy);
			assert_int_equal(policy_is_current(watched), current);
			heard_nothing += changed && watched->view->listener.armed;
			if (current && !watched->view->listener.armed)
				check_until_watched(watched);
		}
	}
	assert_true(heard_nothing > 0);
}

static void a_folder_that_came_later_is_watched_too(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'deny_read': ['a/b']}}");
	assert_return_code(mkdir("w/a", 0700), errno);
	check_until_watched(f->policy);
	put_link("w/a/b", "c");
	assert_false(policy_is_current(f->policy));
}

static void a_watch_misses_no_write_through_a_mapping(void **state)
{
	struct fixture *f = *state;
	auto_close int fd = -1;
	char *text;

	use_json(f, "{} ");
	check_until_watched(f->policy);
	fd = open("policy.json", O_RDWR | O_CLOEXEC);
	text = mmap(NULL, 3, PROT_WRITE, MAP_SHARED, fd, 0);
	assert_ptr_not_equal(text, MAP_FAILED);
	text[2] = '\n';
	munmap(text, 3);
	assert_false(policy_is_current(f->policy));
}

static void assert_child_exits_with_0(pid_t child)
{
	int status = -1;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void a_forked_child_takes_no_change_away(void **state)
{
	struct fixture *f = *state;
	pid_t child;

	use_json(f, "{'fs': {'deny_read': ['a']}}");
	check_until_watched(f->policy);
	put_link("w/a", "b");
	child = fork();
	if (!child)
		_exit(policy_is_current(f->policy));
	assert_child_exits_with_0(child);
	assert_false(policy_is_current(f->policy));
}

/* Returns the number of the step that went wrong. */
static int mount_under_a_watch(struct fixture *f)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
		return 1;
	for (int i = 0; i < VIEW_CHECKS_UNWATCHED; i++)
		policy_is_current(f->policy);
	if (!f->policy->view->listener.armed || mount("elsewhere", "w/a", NULL, MS_BIND, NULL))
		return 2;
	return policy_is_current(f->policy) ? 3 : 0;
}

static void a_watch_hears_of_a_mount(void **state)
{
	struct fixture *f = *state;
	pid_t child;

	put_file("w/a/b", "");
	put_link("elsewhere/b", "c");
	use_json(f, "{'fs': {'deny_read': ['a/b']}}");
	child = fork();
	if (!child)
		_exit(mount_under_a_watch(f));
	assert_child_exits_with_0(child);
}

static void a_folder_that_fails_to_open_is_not_taken_for_empty(void **state)
{
	struct fixture *f = *state;
	struct rlimit limit;
	DIR *dir;

	use_json(f, "{}");
	dir = view_open_folder(f->policy->view, f->policy->workspace);
	assert_non_null(dir);
	closedir(dir);
	assert_int_equal(view_check(f->policy->view, NULL), 0);
	assert_return_code(getrlimit(RLIMIT_NOFILE, &limit), errno);
	assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }), errno);
	dir = view_open_folder(f->policy->view, f->policy->workspace);
	assert_return_code(setrlimit(RLIMIT_NOFILE, &limit), errno);
	assert_null(dir);
	assert_int_not_equal(view_check(f->policy->view, NULL), 0);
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
		fixture_test(listening_agrees_with_looking),
		fixture_test(a_folder_that_came_later_is_watched_too),
		fixture_test(a_watch_misses_no_write_through_a_mapping),
		fixture_test(a_forked_child_takes_no_change_away),
		fixture_test(a_watch_hears_of_a_mount),
		fixture_test(a_folder_that_fails_to_open_is_not_taken_for_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
