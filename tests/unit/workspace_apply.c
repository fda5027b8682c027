// SPDX-License-Identifier: MIT
/* Applying a real overlay: random edits, interruptions, full disks, the policy and neighbours. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "support/layer.h"
#include "tests/support/random.h"
#include "workspace/tree.h"

#define SEEDS 30
#define ROUNDS 4
#define EDITS 40
#define NEIGHBOURS 30

static void random_path(uint64_t *seed, char path[32])
{
	static const char *const names[] = { "a", "b", "a.b", "c\n" };
	int size = 0;

	for (uint32_t depth = 1 + random_below(seed, 3); depth; depth--)
		size += snprintf(path + size, 32 - size, "%s%s", random_item(seed, names),
				 depth > 1 ? "/" : "");
}

static void write_at(int fd, const char *path, int flags, uint32_t number)
{
	auto_close int file =
		openat(fd, path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0644);

	if (file >= 0)
		dprintf(file, "%u\n", number);
}

static void remove_at(int fd, char *path)
{
	char *slash = strrchr(path, '/');
	auto_close int parent = -1;

	if (slash)
		*slash = '\0';
	parent = openat(fd, slash ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	tree_remove(parent, slash ? slash + 1 : path, NULL);
}

/* As mv does: overlayfs renames no folder of the lower layer. */
static void move_at(int fd, char *from, const char *to)
{
	auto_close int from_fd = openat(fd, from, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	auto_close int to_fd = -1;

	if (from_fd < 0) {
		renameat(fd, from, fd, to);
	} else if (strncmp(from, to, strlen(from)) != 0 && !mkdirat(fd, to, 0700)) {
		to_fd = openat(fd, to, O_PATH | O_CLOEXEC);
		assert_int_equal(tree_copy(from_fd, to_fd, UINT64_MAX, NULL, NULL), 0);
		remove_at(fd, from);
	}
}

/* Many edits fail, and then they fail alike in both trees. Links lead nowhere. */
static void edit(int fd, uint64_t *seed)
{
	static const mode_t modes[] = { 0755, 0700, 0555, 0644, 0, 01777 };
	uint32_t kind = random_below(seed, 12), number = random_below(seed, 3);
	mode_t mode = random_item(seed, modes);
	char path[32], other[32];

	random_path(seed, path);
	random_path(seed, other);
	if (kind < 3)
		mkdirat(fd, path, 0755);
	else if (kind < 6)
		write_at(fd, path, kind == 3 ? O_APPEND : O_TRUNC, number);
	else if (kind == 6)
		remove_at(fd, path);
	else if (kind == 7)
		fchmodat(fd, path, mode, 0);
	else if (kind == 8 &&
		 (number ? symlinkat(number > 1 ? "x" : "y", fd, path) : mkfifoat(fd, path, 0600)))
		unlinkat(fd, path, 0);
	else if (kind > 8)
		move_at(fd, path, other);
}

static void edit_tree(const char *path, uint64_t seed, int count)
{
	auto_close int fd = open(path, O_PATH | O_CLOEXEC);

	while (count--)
		edit(fd, &seed);
}

static void count_kinds(int counts[CHANGE_MODE + 1])
{
	auto_layer struct overlay_folders folders = layer_open("layer");
	auto_changes struct changes changes = { 0 };

	assert_int_equal(changes_list(&folders, &changes, NULL), 0);
	for (size_t i = 0; i < changes.count; i++)
		counts[changes.items[i].kind]++;
}

static void random_edits_give_the_tree_of_a_plain_copy(void **state)
{
	struct fixture *f = *state;
	int counts[CHANGE_MODE + 1] = { 0 };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		edit_tree("w", seed << 8, 2 * EDITS);
		copy_tree("w", "plain");
		layer_start("layer", "view");
		for (int round = 1; round <= ROUNDS; round++) {
			edit_tree("view", seed << 8 | round, EDITS);
			edit_tree("plain", seed << 8 | round, EDITS);
			if (round <= 2)
				count_kinds(counts);
			if (try_apply(f, "layer"))
				fail_msg("seed %d, round %d: %s", (int)seed, round, f->err.message);
			assert_same_trees("w", "plain");
			assert_changes("layer", "");
		}
		unmount("view");
		remove_tree("layer");
		remove_tree("plain");
		remove_tree("w");
		assert_return_code(mkdir("w", 0755), errno);
	}
	for (size_t kind = 0; kind < ARRAY_SIZE(counts); kind++)
		assert_in_range(counts[kind], SEEDS / 6, SEEDS * EDITS);
}

/* Leaves the trees "first" and "last", and in "edits" the upper folder that leads between them. */
static void prepare_edits(void)
{
	shell("cd w && mkdir -p gone/s folder fixed d && "
	      "for f in a b file gone/s/f folder/f fixed/f; do echo $f >$f; done && chmod 555 fixed gone/s");
	copy_tree("w", "first");
	layer_start("layer", "view");
	shell("cd view && seq 3000 >>a && mv b c && chmod u+w gone/s && rm -r gone folder file && "
	      "echo x >folder && mkdir -p file/s && echo x >file/s/f && chmod 500 file/s && "
	      "echo x >>fixed/f && chmod 700 d && ln -s a l");
	copy_tree("view", "last");
	unmount("view");
	copy_tree("layer/upper", "edits");
}

static void start_again(void)
{
	remove_tree("layer");
	copy_tree("first", "w");
	layer_start("layer", NULL);
	copy_tree("edits", "layer/upper");
}

static bool is_about_to_write(const struct __ptrace_syscall_info *call)
{
	static const unsigned long reading[] = {
		SYS_statx, SYS_close,	   SYS_read,	   SYS_pread64,	       SYS_lseek,
		SYS_fstat, SYS_newfstatat, SYS_getdents64, SYS_openat2,	       SYS_faccessat2,
		SYS_fcntl, SYS_flistxattr, SYS_llistxattr, SYS_fgetxattr,      SYS_geteuid,
		SYS_mmap,  SYS_munmap,	   SYS_madvise,	   SYS_clock_nanosleep
	};

	for (size_t i = 0; i < ARRAY_SIZE(reading); i++)
		if (call->entry.nr == reading[i])
			return false;
	return call->entry.nr != SYS_openat || call->entry.args[2] & O_CREAT;
}

static bool is_about_to_add(const struct __ptrace_syscall_info *call)
{
	return call->entry.nr == SYS_renameat2 && call->entry.args[4] == RENAME_NOREPLACE;
}

/* Stops an apply at a call that IS_STEP, after STEPS of those. Returns 0 if it ended first. */
static pid_t stop_apply(struct fixture *f, bool (*is_step)(const struct __ptrace_syscall_info *),
			int steps)
{
	struct __ptrace_syscall_info call;
	pid_t pid = fork();
	int status;

	assert_return_code(pid, errno);
	if (!pid)
		_exit(ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP) || try_apply(f, "layer")
			      ? f->err.code
			      : 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_return_code(
		ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL),
		errno);
	do {
		assert_return_code(ptrace(PTRACE_SYSCALL, pid, 0, 0), errno);
		assert_int_equal(waitpid(pid, &status, 0), pid);
		if (!WIFSTOPPED(status)) {
			assert_int_equal(status, 0);
			return 0;
		}
		assert_return_code(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call),
				   errno);
	} while (call.op != PTRACE_SYSCALL_INFO_ENTRY || !is_step(&call) || steps--);
	return pid;
}

static bool kill_apply(struct fixture *f, int steps)
{
	pid_t pid = stop_apply(f, is_about_to_write, steps);

	return pid && !kill(pid, SIGKILL) && waitpid(pid, NULL, 0) == pid;
}

static void an_apply_killed_at_any_step_can_be_finished(void **state)
{
	struct fixture *f = *state;
	bool killed = true;
	int steps;

	prepare_edits();
	for (steps = 0; killed; steps++) {
		char text[16];

		remove_tree("w");
		start_again();
		killed = kill_apply(f, steps);
		/* The sandbox goes on meanwhile. */
		snprintf(text, sizeof(text), "%d", steps);
		put_file("layer/upper/c", text);
		put_file("last/c", text);
		if (try_apply(f, "layer"))
			fail_msg("after %d steps: %s", steps, f->err.message);
		assert_same_trees("w", "last");
	}
	assert_in_range(steps, 50, 500);
}

static void assert_ends_in_conflict(pid_t pid)
{
	int status;

	assert_return_code(ptrace(PTRACE_DETACH, pid, 0, 0), errno);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, W_EXITCODE(SBX_ERR_CONFLICT, 0));
}

static bool is_about_to_exchange(const struct __ptrace_syscall_info *call)
{
	return call->entry.nr == SYS_renameat2 && call->entry.args[4] == RENAME_EXCHANGE;
}

static void an_addition_that_comes_too_late_takes_all_back(void **state)
{
	pid_t pid;

	prepare_edits();
	remove_tree("w");
	start_again();
	pid = stop_apply(*state, is_about_to_add, 1);
	shell("test ! -e w/b && echo outside | tee w/l >first/l");
	assert_ends_in_conflict(pid);
	assert_same_trees("w", "first");
	assert_return_code(unlink("w/l"), errno);
	assert_applies((struct fixture *)*state, "layer");
	assert_same_trees("w", "last");
}

static void a_file_that_is_open_for_writing_is_a_conflict(void **state)
{
	struct fixture *f = *state;

	prepare_edits();
	remove_tree("w");
	start_again();
	for (const char *const *path = (const char *[]){ "w/a", "w/b", "w/gone/s/f", NULL }; *path;
	     path++) {
		auto_close int fd = open(*path, O_WRONLY | O_APPEND | O_CLOEXEC);

		assert_fails(f, try_apply(f, "layer"), SBX_ERR_CONFLICT,
			     "open for writing outside");
		assert_same_trees("w", "first");
	}
	assert_applies(f, "layer");
}

static bool holds(const char *path, const char *text)
{
	auto_buffer struct buffer content = { 0 };

	return !file_read(AT_FDCWD, path, 1 << 20, &content) && strstr(content.data ?: "", text);
}

/* A writer that meets the lease is turned away here, where others would wait. */
static void a_write_at_any_step_of_an_apply_is_kept(void **state)
{
	static const char *const paths[] = { "w/a", "w/b", "w/folder/new" };
	int conflicts = 0, written = 0;
	pid_t pid = 1;

	prepare_edits();
	for (int step = 0; pid; step++) {
		const char *path = paths[step % ARRAY_SIZE(paths)];
		int fd, status;

		remove_tree("w");
		start_again();
		pid = stop_apply(*state, is_about_to_write, step);
		fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
		written += fd >= 0 && dprintf(fd, "outside\n") > 0;
		close(fd);
		if (!pid)
			break;
		assert_return_code(ptrace(PTRACE_DETACH, pid, 0, 0), errno);
		assert_int_equal(waitpid(pid, &status, 0), pid);
		conflicts += status == W_EXITCODE(SBX_ERR_CONFLICT, 0);
		if (fd >= 0 && !holds(path, "outside"))
			fail_msg("%s was lost at step %d", path, step);
	}
	assert_true(conflicts > 20 && written > conflicts);
}

static void a_file_that_cannot_go_back_is_kept_beside_its_place(void **state)
{
	struct fixture *f = *state;
	pid_t pid;

	prepare_edits();
	remove_tree("w");
	start_again();
	pid = stop_apply(f, is_about_to_exchange, 1);
	assert_true(!kill(pid, SIGKILL) && waitpid(pid, NULL, 0) == pid);
	shell("echo outside >>w/a");
	assert_fails(f, try_apply(f, "layer"), SBX_ERR_CONFLICT, "is kept as a.sbx-kept-");
	shell("grep -q outside w/a && mv w/a.sbx-kept-* w/a");
	assert_same_trees("w", "first");
}

static void an_interrupted_apply_ends_as_all_or_nothing(void **state)
{
	int counts[2] = { 0 };
	bool killed = true;

	prepare_edits();
	for (int steps = 0; killed; steps++) {
		auto_layer struct overlay_folders folders = { -1, -1 };
		bool is_all;

		remove_tree("w");
		start_again();
		killed = kill_apply(*state, steps);
		folders = layer_open("layer");
		assert_int_equal(apply_recover(&folders, NULL), 0);
		is_all = !access("w/c", F_OK);
		assert_same_trees("w", is_all ? "last" : "first");
		counts[is_all]++;
	}
	assert_true(counts[0] > 20 && counts[1] > 5);
}

/* Takes up all the room in "disk" with files of SIZE, and returns how many. */
static int fill(const char *disk, size_t size)
{
	static const char page[4096];

	for (int count = 0;; count++) {
		char path[32];
		auto_close int fd = -1;

		snprintf(path, sizeof(path), "%s/%d", disk, count);
		fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		if (fd < 0 || file_write_fd(fd, page, size))
			return count;
	}
}

static void apply_with_ever_more_room(struct fixture *f, const char *options, size_t size)
{
	int failures = 0;

	remove_tree("w");
	mount_tmpfs("disk", options);
	assert_return_code(mkdir("disk/w", 0755) | symlink("disk/w", "w"), errno);
	start_again();
	for (int count = fill("disk", size); try_apply(f, "layer"); failures++) {
		char path[32];

		assert_contains(f->err.message, "nothing was applied: cannot write");
		assert_contains(f->err.message, "No space left on device");
		assert_same_trees("disk/w", "first");
		snprintf(path, sizeof(path), "disk/%d", --count);
		assert_return_code(unlink(path), errno);
	}
	assert_in_range(failures, 5, 20);
	assert_same_trees("disk/w", "last");
	unmount("disk");
}

static void a_full_disk_leaves_the_original_as_it_was(void **state)
{
	prepare_edits();
	apply_with_ever_more_room(*state, "size=128k", 4096);
	apply_with_ever_more_room(*state, "nr_inodes=40", 0);
}

static void the_policy_judges_each_path(void **state)
{
	static const char *const refused[][2] = {
		{ "echo x >.mcp.json", "writing .mcp.json (fs.deny_write: " },
		{ "mkdir .git/hooks; echo x >.git/hooks/pre-commit", "writing .git/hooks (" },
		{ "rm -r d", "deleting d/s/key (fs.deny_write: **/key)" },
		{ "chmod +x d/s/key", "writing d/s/key (" },
		{ "ln -s d etc", "writing etc (fs.deny_write: etc/secret)" },
	};
	struct fixture *f = *state;
	char line[128];

	shell("cd w && git init -q --template= && mkdir -p d/s && touch d/s/key");
	use_json(f, "{'extends': ['workspace'], 'fs': {'deny_write': ['**/key', 'etc/secret']}}");
	copy_tree("w", "first");
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		layer_start("layer", "view");
		snprintf(line, sizeof(line), "set -e; cd view; touch allowed; %s", refused[i][0]);
		shell(line);
		assert_fails(f, try_apply(f, "layer"), SBX_ERR_POLICY_DENIED, refused[i][1]);
		assert_same_trees("w", "first");
		unmount("view");
		remove_tree("layer");
	}
	layer_start("layer", "view");
	shell("cd view && mkdir etc && touch allowed d/s/other d/s/key && ln -s d link");
	assert_applies(f, "layer");
	assert_same_trees("w", "view");
	put_file("view/allowed", "x");
	use(f, "read-only");
	assert_fails(f, try_apply(f, "layer"), SBX_ERR_POLICY_DENIED,
		     "allowed (no grant: fs.write)");
}

static void nothing_gains_privileges_or_follows_a_link(void **state)
{
	struct fixture *f = *state;
	struct stat st;

	shell("echo kept >home/f && cd w && ln -s ../home out && ln -s ../home/f l && ln ../home/f hard");
	assert_return_code(setxattr("w/hard", "user.note", "", 0, 0), errno);
	layer_start("layer", "view");
	shell("cd view && rm out l && mkdir out && echo x | tee out/f l hard >suid && chmod 6755 suid && truncate -s 8G sparse");
	assert_applies(f, "layer");
	shell("test $(cat home/f) = kept -a $(cat w/out/f) = x -a $(stat -c %a w/suid) = 755");
	assert_return_code(stat("w/sparse", &st), errno);
	assert_true(st.st_size == 8LL << 30 && !st.st_blocks);
	assert_int_equal(listxattr("w/hard", NULL, 0), sizeof("user.note"));
	assert_changes("layer", "");
}

struct neighbour {
	struct fixture f;
	char layer[24];
	pthread_t thread;
	int result;
};

static void *apply_neighbour(void *context)
{
	struct neighbour *neighbour = context;

	neighbour->result = try_apply(&neighbour->f, neighbour->layer);
	return NULL;
}

/* The last two edit the same file. */
static void thirty_neighbours_apply_at_once(void **state)
{
	struct neighbour neighbours[NEIGHBOURS + 1];
	char path[32];

	shell("mkdir -p w/d/s && cd w/d/s && touch $(seq 0 29)");
	for (int i = 0; i <= NEIGHBOURS; i++) {
		neighbours[i].f = *(struct fixture *)*state;
		snprintf(neighbours[i].layer, sizeof(neighbours[i].layer), "layer%d", i);
		layer_start(neighbours[i].layer, "view");
		snprintf(path, sizeof(path), "view/d/s/%d", i - (i == NEIGHBOURS));
		put_file(path, neighbours[i].layer);
		snprintf(path, sizeof(path), "view/d/new/%d", i);
		put_file(path, "");
		unmount("view");
	}
	for (int i = 0; i <= NEIGHBOURS; i++)
		assert_int_equal(pthread_create(&neighbours[i].thread, NULL, apply_neighbour,
						&neighbours[i]),
				 0);
	for (int i = 0; i <= NEIGHBOURS; i++)
		assert_int_equal(pthread_join(neighbours[i].thread, NULL), 0);
	for (int i = 0; i < NEIGHBOURS - 1; i++)
		assert_string_equal(neighbours[i].result ? neighbours[i].f.err.message : "", "");
	assert_int_equal(!neighbours[NEIGHBOURS - 1].result + !neighbours[NEIGHBOURS].result, 1);
	shell("test $(find w/d/s -type f -size +0 | wc -l) = 30 -a $(find w -type f | wc -l) = 60");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		layer_test(an_apply_killed_at_any_step_can_be_finished),
		layer_test(an_interrupted_apply_ends_as_all_or_nothing),
		layer_test(an_addition_that_comes_too_late_takes_all_back),
		layer_test(a_file_that_is_open_for_writing_is_a_conflict),
		layer_test(a_write_at_any_step_of_an_apply_is_kept),
		layer_test(a_file_that_cannot_go_back_is_kept_beside_its_place),
		layer_test(a_full_disk_leaves_the_original_as_it_was),
		layer_test(the_policy_judges_each_path),
		layer_test(nothing_gains_privileges_or_follows_a_link),
		layer_test(thirty_neighbours_apply_at_once),
		/* Last, as the memory that it leaves makes each fork slow. */
		layer_test(random_edits_give_the_tree_of_a_plain_copy),
	};

	return cmocka_run_group_tests(tests, layer_enter_namespace, NULL);
}
