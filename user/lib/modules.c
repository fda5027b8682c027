// SPDX-License-Identifier: MIT
#include "lib/modules.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/install.h"
#include "base/path.h"
#include "base/system.h"
#include "base/wasm.h"
#include "policy/implied/storage.h"
#include "protocol/wasm_start.h"

/* A module is compiled once its interpreted runs have taken this much CPU time in all. */
#define COMPILE_AFTER_MS 200
#define FD_COUNT (WASM_FD_CACHE + 1)

static int open_cache(const char *store)
{
	auto_free char *path = path_join(store, STORAGE_MODULES);
	auto_close int fd = path ? open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || st.st_uid != geteuid() ||
	    st.st_mode & (S_IWGRP | S_IWOTH))
		return -1;
	return take_fd(&fd);
}

static bool is_system_program(const char *program)
{
	return (path_is_within(program, "/usr/bin") || path_is_within(program, "/bin")) &&
	       !wasm_has_suffix(program);
}

/* The profile names the store that the sandbox is kept out of, whatever this process's is. */
void modules_offer_cache(const struct sbx_sandbox *sandbox, struct connection *conn,
			 const char *program)
{
	const struct profile *profile = sandbox->profile;
	const char *store = profile->own ? field_text(profile->json, "store") : NULL;
	auto_close int fd = store && !is_system_program(program) ? open_cache(store) : -1;

	if (fd >= 0)
		connection_send(conn, message_new("module_cache"), &fd, 1, NULL);
}

/* Runs in a forked child. FDS become its descriptors from 0 on. */
static __attribute__((noreturn)) void become_helper(int folder_fd, const int fds[FD_COUNT],
						    const char *mode)
{
	int moved[FD_COUNT + 1];

	for (int i = 0; i <= FD_COUNT; i++)
		moved[i] = fcntl(i < FD_COUNT ? fds[i] : folder_fd, F_DUPFD, FD_COUNT + 1);
	for (int i = 0; i <= FD_COUNT; i++)
		if (dup2(moved[i], i) < 0)
			_exit(1);
	signals_reset();
	if (setsid() >= 0 && !close_range(FD_COUNT + 1, ~0U, 0))
		wasm_exec(FD_COUNT, mode);
	_exit(1);
}

/* It is no child of the caller's, which it may outlive. */
static void start_helper(const int fds[FD_COUNT], const char *mode)
{
	auto_free char *program = install_find(INSTALL_PROGRAMS "/" WASM_PROGRAM);
	auto_free char *folder = program ? path_parent(program) : NULL;
	auto_close int folder_fd = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	pid_t pid;

	if (folder_fd < 0)
		return;
	pid = _Fork();
	if (!pid && !_Fork())
		become_helper(folder_fd, fds, mode);
	if (!pid)
		_exit(0);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

/* A tally has a byte for each millisecond. Keys share 256 of them, which bounds their number. */
static bool add_to_tally(int cache_fd, const char *key, uint64_t cpu_us)
{
	static const char marks[COMPILE_AFTER_MS];
	uint64_t ms = cpu_us / 1000 + 1;
	auto_close int fd = -1;
	char name[16];

	snprintf(name, sizeof(name), "tally.%.2s", key);
	fd = openat(cache_fd, name, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	return fd >= 0 && write(fd, marks, ms < sizeof(marks) ? ms : sizeof(marks)) > 0 &&
	       lseek(fd, 0, SEEK_CUR) >= COMPILE_AFTER_MS && !unlinkat(cache_fd, name, 0);
}

static int make_cache(void)
{
	auto_free char *store = NULL;
	auto_free char *path = NULL;

	if (storage_make(&store, NULL))
		return -1;
	path = path_join(store, STORAGE_MODULES);
	if (path)
		mkdir(path, 0700);
	return open_cache(store);
}

/* The file may have changed meanwhile, which does no harm: the compiler takes the key from it. */
static void compile(struct sbx_sandbox *sandbox, const char *path, bool metered, int cache_fd)
{
	auto_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_close int fd = memfd_from("", 0);

	if (fd >= 0 && !sbx_file_read_to(sandbox, path, WASM_SIZE_MAX, fd, NULL, NULL))
		start_helper((const int[]){ fd, null_fd, null_fd, cache_fd },
			     metered ? "compile-metered" : "compile");
}

/* A failure only leaves the module to the interpreter. */
void modules_note_exit(struct sbx_sandbox *sandbox, struct json_object *exit)
{
	const char *path = field_text(exit, "module"), *key = field_text(exit, "module_key");
	auto_close int fd = -1;

	if (!path || !key || !wasm_is_key(key) || !sandbox->profile->own ||
	    !field_text(sandbox->profile->json, "store"))
		return;
	fd = make_cache();
	if (fd >= 0 && add_to_tally(fd, key, field_number(exit, "cpu_us")))
		compile(sandbox, path, field_flag(exit, "metered"), fd);
}
