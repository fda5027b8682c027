// SPDX-License-Identifier: MIT
/* Times reading and searching through the worker against cat and ripgrep: files SBXCTL [WORK...] */
#include <fcntl.h>

#include "base/file.h"
#include "support/rig.h"

#define TURNS 21
#define TREE_FILES 10000
#define LARGE_BYTES (64U << 20)
#define PATTERN "line +7 of file +42[0-9]$"
#define PATTERN_MATCHES 10

static struct sbx_sandbox *sandbox;

/* The output is taken in whole, as libsbx does. */
static void capture(char *const *argv)
{
	auto_cleanup(close_pair) int output[2] = { -1, -1 };
	auto_buffer struct buffer text = { 0 };
	pid_t pid;

	if (pipe2(output, O_CLOEXEC) < 0)
		err(1, "cannot make a pipe");
	pid = start_with(argv, environ, -1, output[1]);
	close_fd(&output[1]);
	if (file_read_fd(output[0], LARGE_BYTES, &text))
		errx(1, "cannot read the output of %s", argv[0]);
	finish(pid, argv[0]);
}

static void with_cat(char *path)
{
	capture(WORDS("cat", path));
}

static void with_ripgrep(char *path)
{
	capture(WORDS("rg", "--no-config", "--no-ignore", "--line-number", PATTERN, path));
}

static void read_inside(char *path)
{
	auto_free char *data = NULL;
	size_t size;

	check(sbx_file_read(sandbox, path, 0, &data, &size, NULL, &rig.error));
}

static void grep_inside(char *path)
{
	struct sbx_entries *found;

	check(sbx_file_grep(sandbox, path, PATTERN, NULL, &found, &rig.error));
	if (found->count != PATTERN_MATCHES)
		errx(1, "grep found %zu lines", found->count);
	sbx_entries_free(found);
}

static void compare(const char *name, char *path, void (*peer)(char *), void (*own)(char *))
{
	double peers[TURNS], owns[TURNS];

	for (int turn = 0; turn < TURNS; turn++) {
		double start_ms = now_ms();

		peer(path);
		peers[turn] = now_ms() - start_ms;
		start_ms = now_ms();
		own(path);
		owns[turn] = now_ms() - start_ms;
	}
	figure(median(peers, TURNS), "files.%s.peer", name);
	figure(median(owns, TURNS), "files.%s", name);
}

int main(int argc, char **argv)
{
	auto_free char *bytes = calloc(1, LARGE_BYTES);

	rig_open(argv);
	make_files("tree", TREE_FILES);
	if (!bytes || file_replace(AT_FDCWD, "large", bytes, LARGE_BYTES, 0644))
		errx(1, "cannot write to the current folder");
	check(sbx_acquire(rig.policy, NULL, &sandbox, &rig.error));
	if (is_chosen(argv + 2, "small"))
		compare("small", "tree/0/0", with_cat, read_inside);
	if (is_chosen(argv + 2, "large"))
		compare("large", "large", with_cat, read_inside);
	if (is_chosen(argv + 2, "grep"))
		compare("grep", "tree", with_ripgrep, grep_inside);
	sbx_release(sandbox);
	return 0;
}
