// SPDX-License-Identifier: MIT
#include "fence.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/path.h"
#include "target.h"
#include "tests/support/files.h"

#define MAY_READ LANDLOCK_ACCESS_FS_READ_FILE
#define MAY_RUN (MAY_READ | LANDLOCK_ACCESS_FS_EXECUTE)
#define MAY_WRITE (MAY_READ | LANDLOCK_ACCESS_FS_WRITE_FILE)
#define MAY_CHANGE                                                               \
	(MAY_WRITE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR | \
	 LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REMOVE_FILE |          \
	 LANDLOCK_ACCESS_FS_REMOVE_DIR)
/* All of the first ABI, but for listing folders. */
#define HANDLED ((LANDLOCK_ACCESS_FS_MAKE_SYM * 2 - 1) & ~LANDLOCK_ACCESS_FS_READ_DIR)
#define ARTIFACTS "-artifact_prefix="

static char scratch[PATH_MAX];

char *scratch_path(const char *name)
{
	char *path = path_join(scratch, name);

	require(*scratch && path);
	return path;
}

void scratch_clear(const char *name)
{
	auto_free char *path = scratch_path(name);

	require(!remove_below(path));
}

static void scratch_remove(void)
{
	scratch_clear(".");
	rmdir(scratch);
}

/* The descriptor stays open, because /proc forgets the rules of inodes that nobody holds. */
static void allow(int ruleset, const char *path, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { access, open(path, O_PATH | O_CLOEXEC) };
	struct stat st;

	if (rule.parent_fd < 0)
		return;
	require(!fstat(rule.parent_fd, &st));
	if (!S_ISDIR(st.st_mode))
		rule.allowed_access &= MAY_WRITE | LANDLOCK_ACCESS_FS_EXECUTE;
	require(!syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
}

static void fence_files(char **arguments)
{
	/* The sanitizers run a symboliser. */
	static const char *const system[] = { "/usr", "/lib", "/lib64", "/etc", "/proc/self" };
	const struct landlock_ruleset_attr handled = { HANDLED };
	auto_close int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	auto_free char *program = realpath("/proc/self/exe", NULL);
	auto_free char *folder = program ? path_parent(program) : NULL;
	auto_free char *room = folder ? path_join(folder, ".scratch") : NULL;

	require(ruleset >= 0 && room && !file_make_dirs(room, 0700));
	snprintf(scratch, sizeof(scratch), "%s/XXXXXX", room);
	require(mkdtemp(scratch) && !atexit(scratch_remove));
	for (size_t i = 0; i < ARRAY_SIZE(system); i++)
		allow(ruleset, system[i], MAY_RUN);
	allow(ruleset, program, MAY_READ);
	allow(ruleset, ".", MAY_READ);
	allow(ruleset, "/dev/null", MAY_WRITE);
	allow(ruleset, room, MAY_CHANGE);
	for (; *arguments; arguments++) {
		bool prefixed = !strncmp(*arguments, ARTIFACTS, strlen(ARTIFACTS));

		allow(ruleset, *arguments + (prefixed ? strlen(ARTIFACTS) : 0), MAY_CHANGE);
	}
	require(!syscall(SYS_landlock_restrict_self, ruleset, 0));
}

#define forbid(filter, call, ...) \
	require(!seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(call), 1, __VA_ARGS__))

static void fence_calls(void)
{
	static const char *const forbidden[] = {
		"kill",
		"tkill",
		"rt_sigqueueinfo",
		"rt_tgsigqueueinfo",
		"pidfd_send_signal",
		"unshare",
		"setns",
		"mount",
		"umount2",
		"mount_setattr",
		"open_tree",
		"move_mount",
		"fsopen",
		"pivot_root",
		"bpf",
		"connect",
		"bind",
		"chown",
		"lchown",
		"fchownat",
		"chmod",
		"fchmodat",
		"truncate",
		"msgctl",
		"semctl",
		"shmctl",
	};
	static const uint64_t namespaces[] = { CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET,
					       CLONE_NEWIPC, CLONE_NEWUSER };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	require(filter);
	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
		require(!seccomp_rule_add(filter, SCMP_ACT_TRAP,
					  seccomp_syscall_resolve_name(forbidden[i]), 0));
	for (size_t i = 0; i < ARRAY_SIZE(namespaces); i++)
		forbid(filter, clone, SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
	forbid(filter, tgkill, SCMP_A0(SCMP_CMP_NE, getpid()));
	/* With these errors glibc starts threads with clone(), and looks up users in files. */
	require(!seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0));
	require(!seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(socket), 0));
	require(!seccomp_load(filter));
	seccomp_release(filter);
}

/* libFuzzer can only limit the time on the clock. This signal makes it finish in good order. */
static void on_cpu_limit(int number)
{
	raise(SIGUSR1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	signal(SIGXCPU, on_cpu_limit);
	fence_files(*argv + 1);
	fence_calls();
	return 0;
}
