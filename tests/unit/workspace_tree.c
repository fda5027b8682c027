// SPDX-License-Identifier: MIT
/* Copying, measuring and removing trees that a sandbox could have left. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "support/layer.h"
#include "workspace/tree.h"

static int open_folder(const char *path)
{
	int fd = open(path, O_PATH | O_CLOEXEC);

	assert_return_code(fd, errno);
	return fd;
}

static struct stat status_of(const char *path)
{
	struct stat st;

	assert_return_code(lstat(path, &st), errno);
	return st;
}

static void nest(const char *top, int depth)
{
	int fd = open_folder(top);

	for (int i = 0; i < depth; i++) {
		auto_close int parent = fd;

		assert_return_code(mkdirat(parent, "a-long-name", 0700), errno);
		fd = openat(parent, "a-long-name", O_PATH | O_CLOEXEC);
	}
	close(fd);
}

static void copy_keeps_links_times_and_closed_entries(void **state)
{
	char value[4];

	shell("cd w && mkdir -p shut/in && echo x >shut/in/f && ln shut/in/f same && mkfifo pipe && "
	      "ln -s ../home out && echo y >suid && chmod 4755 suid && touch -d @1000 same shut");
	assert_return_code(setxattr("w/same", "user.note", "abc", 3, 0), errno);
	shell("cd w && chmod 0 same shut/in shut");
	copy_tree("w", "copy");
	assert_same_trees("w", "copy");
	assert_int_equal(status_of("w/shut").st_mode, S_IFDIR);
	assert_int_equal(status_of("copy/same").st_nlink, 2);
	assert_int_equal(status_of("copy/same").st_mtime, 1000);
	assert_int_equal(status_of("copy/shut").st_mtime, 1000);
	assert_return_code(chmod("copy/same", 0400), errno);
	assert_int_equal(getxattr("copy/same", "user.note", value, sizeof(value)), 3);
}

static void a_copied_layer_shows_the_same_view(void **state)
{
	shell("cd w && mkdir d e && touch d/old e/old a b");
	layer_start("layer", "view");
	shell("cd view && rm -r a b d e && mkdir d && touch d/new");
	copy_tree("layer/upper", "fork/upper");
	layer_mount("fork", "other");
	assert_same_trees("view", "other");
	unmount("other");
}

static void holes_are_kept_and_cost_nothing(void **state)
{
	struct fixture *f = *state;
	auto_close int from = open_folder("w");
	auto_close int to = open_folder("home");
	struct tree_size copied, measured = { 0 };

	shell("cd w && truncate -s 4G sparse && echo x >>sparse && truncate -s 8G sparse");
	assert_int_equal(tree_copy(from, to, 1 << 20, &copied, &f->err), 0);
	assert_int_equal(tree_measure(from, &measured, &f->err), 0);
	assert_int_equal(copied.bytes, measured.bytes);
	assert_int_equal(measured.entries, 1);
	assert_int_equal(status_of("home/sparse").st_size, 8LL << 30);
	assert_in_range(status_of("home/sparse").st_blocks, 1, 2048);
	shell("test $(tail -c +4294967297 home/sparse | head -c 1) = x");
}

static void copy_stops_at_its_limits(void **state)
{
	struct fixture *f = *state;
	auto_close int from = open_folder("w");
	auto_close int to = open_folder("home");
	struct tree_size size = { 0 };

	put_file("w/f", "0123456789");
	assert_fails(f, tree_copy(from, to, TREE_ENTRY_BYTES + 9, NULL, &f->err), SBX_ERR_LIMIT,
		     "more than 265 bytes");
	assert_int_equal(tree_empty(to, &f->err), 0);
	assert_int_equal(tree_copy(from, to, TREE_ENTRY_BYTES + 10, NULL, &f->err), 0);
	nest("w", TREE_DEPTH_MAX);
	assert_int_equal(tree_measure(from, &size, &f->err), 0);
	remove_tree("home");
	shell("mkdir home && mv w/a-long-name home && mv home w");
	assert_fails(f, tree_measure(from, &size, &f->err), SBX_ERR_LIMIT, "200 deep");
}

static void remove_takes_any_depth_and_follows_no_link(void **state)
{
	struct fixture *f = *state;
	auto_close int fd = open_folder("w");

	shell("echo kept >home/f && mkdir -p w/t/shut/in && cd w/t && ln -s ../../home out && "
	      "mkfifo shut/in/pipe && chmod 0 shut/in shut && ln -s ../home ../link");
	nest("w/t", 2000);
	assert_fails(f, tree_remove(fd, "..", &f->err), SBX_ERR_IO, "Invalid argument");
	assert_fails(f, tree_remove(fd, "link/f", &f->err), SBX_ERR_IO, "Invalid argument");
	assert_int_equal(tree_remove(fd, "t", &f->err), 0);
	assert_int_equal(tree_remove(fd, "link", &f->err), 0);
	assert_int_equal(tree_remove(fd, "absent", &f->err), 0);
	shell("rmdir w && test -s home/f");
}

static void mounts_are_left_alone(void **state)
{
	struct fixture *f = *state;
	auto_close int fd = open_folder("w");

	mount_tmpfs("w/d/mounted", NULL);
	mount_tmpfs("copy/taken", NULL);
	shell("cd w && mkdir taken && touch d/mounted/kept d/f taken/f");
	copy_tree("w", "copy");
	shell("test -e copy/d/f -a ! -e copy/d/mounted -a ! -e copy/taken/f");
	assert_fails(f, tree_remove(fd, "d", &f->err), SBX_ERR_IO, "busy");
	assert_int_equal(tree_empty(fd, &f->err), 0);
	shell("test \"$(find w | xargs)\" = 'w w/d w/d/mounted w/d/mounted/kept'");
	unmount("w/d/mounted");
	unmount("copy/taken");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		layer_test(copy_keeps_links_times_and_closed_entries),
		layer_test(a_copied_layer_shows_the_same_view),
		layer_test(holes_are_kept_and_cost_nothing),
		layer_test(copy_stops_at_its_limits),
		layer_test(remove_takes_any_depth_and_follows_no_link),
		layer_test(mounts_are_left_alone),
	};

	return cmocka_run_group_tests(tests, layer_enter_namespace, NULL);
}
