// SPDX-License-Identifier: MIT
#include "pool/wasm/compile.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/landlock_abi.h"
#include "pool/wasm/binary.h"
#include "pool/wasm/engine.h"
#include "pool/wasm/execute.h"
#include "pool/wasm/filter.h"
#include "protocol/wasm_start.h"

#define WORK "work"
#define OUTPUT "code.wasm"
#define CACHE_BYTES_MAX (512U << 20)
#define CACHE_ENTRIES_MAX 256
#define COMPILER_SECONDS 900
#define COMPILER_BYTES (4ULL << 30)
#define COMPILER_NICE 10

/* Returns the lock, which the process's end releases, or -1. */
static int take_lock(const char *name, int how)
{
	auto_close int fd = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd < 0 || flock(fd, how) < 0 ? -1 : take_fd(&fd);
}

/* One compiler runs at a time. Keys share 16 places in the queue, which bounds it. */
static bool await_turn(const char *key)
{
	char place[] = "lock.?";

	*strchr(place, '?') = *key;
	return take_lock(place, LOCK_EX | LOCK_NB) >= 0 && take_lock("lock", LOCK_EX) >= 0;
}

/* The compiler can make nothing but regular files there. */
static void remove_work(void)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, WORK);
	const struct dirent *entry;

	while (dir && (entry = file_list_next(dir)))
		unlinkat(dirfd(dir), entry->d_name, 0);
	rmdir(WORK);
}

static bool confine_to_current_folder(void)
{
	const struct ruleset_attributes handled = { FS_REFER - 1 }; /* all that the first ABI has */
	auto_close int fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	auto_close int folder = open(".", O_PATH | O_CLOEXEC);
	const struct path_rule rule = { FS_READ_FILE | FS_WRITE_FILE | FS_MAKE_REG | FS_REMOVE_FILE,
					folder };

	return !syscall(SYS_landlock_add_rule, fd, RULE_PATH, &rule, 0) &&
	       !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !syscall(SYS_landlock_restrict_self, fd, 0) && !filter_for_compiler();
}

static bool run_compiler(const struct buffer *module, bool metered)
{
	WasmEdge_ConfigureContext *settings = engine_settings(metered);

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || close_range(STDERR_FILENO + 1, ~0U, 0) ||
	    chdir(WORK) || execute_lower_limit(RLIMIT_DATA, COMPILER_BYTES, COMPILER_BYTES) ||
	    execute_lower_limit(RLIMIT_FSIZE, WASM_SIZE_MAX, WASM_SIZE_MAX) ||
	    !confine_to_current_folder())
		return false;
	/* In this format the code is a custom section, which loads without dlopen(). */
	WasmEdge_ConfigureCompilerSetOutputFormat(settings, WasmEdge_CompilerOutputFormat_Wasm);
	WasmEdge_ConfigureCompilerSetOptimizationLevel(settings,
						       WasmEdge_CompilerOptimizationLevel_O2);
	return WasmEdge_ResultOK(WasmEdge_CompilerCompileFromBytes(
		WasmEdge_CompilerCreate(settings),
		WasmEdge_BytesWrap((const uint8_t *)module->data, module->size), OUTPUT));
}

static void interrupt(int number)
{
}

static bool compile_in_child(const struct buffer *module, bool metered)
{
	const struct sigaction wake = { .sa_handler = interrupt };
	pid_t pid = mkdir(WORK, 0700) < 0 ? -1 : fork();
	int status;

	if (!pid)
		_exit(!run_compiler(module, metered));
	if (pid < 0)
		return false;
	sigaction(SIGALRM, &wake, NULL);
	alarm(COMPILER_SECONDS);
	if (waitpid(pid, &status, 0) == pid)
		return !status;
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return false;
}

static bool store(const char *key)
{
	auto_close int fd = open(WORK "/" OUTPUT, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	return fd >= 0 && !fchmod(fd, 0600) && !fsync(fd) && !rename(WORK "/" OUTPUT, key);
}

/* Removes the entry that was read longest ago if the cache is too full, but never KEPT. */
static bool evict_one(const char *kept)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, ".");
	char oldest[WASM_KEY_LENGTH + 1] = "";
	const struct dirent *entry;
	uint64_t bytes = 0, count = 0;
	time_t oldest_time = 0;
	struct stat st;

	while (dir && (entry = file_list_next(dir))) {
		if (!wasm_is_key(entry->d_name) || lstat(entry->d_name, &st) < 0)
			continue;
		bytes += st.st_size;
		count++;
		if (strcmp(entry->d_name, kept) != 0 && (!*oldest || st.st_atime < oldest_time)) {
			memcpy(oldest, entry->d_name, sizeof(oldest));
			oldest_time = st.st_atime;
		}
	}
	return (bytes > CACHE_BYTES_MAX || count > CACHE_ENTRIES_MAX) && !unlink(oldest);
}

int compile_into_cache(bool metered)
{
	auto_buffer struct buffer module = { 0 };
	char key[WASM_KEY_LENGTH + 1];
	bool done;

	umask(077);
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + COMPILER_NICE);
	if (fchdir(WASM_FD_CACHE) < 0 || binary_read(STDIN_FILENO, &module, NULL))
		return 1;
	engine_key(&module, metered, key);
	if (!await_turn(key))
		return 1;
	remove_work();
	done = compile_in_child(&module, metered) && store(key);
	/* An empty entry tells workers not to ask for this one again soon. */
	if (!done)
		file_replace(AT_FDCWD, key, "", 0, 0600);
	while (evict_one(key))
		;
	remove_work();
	return !done;
}
