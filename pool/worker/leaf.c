// SPDX-License-Identifier: MIT
#include "pool/worker/leaf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/file.h"

#define LEAF_PATH_SIZE 48
#define CGROUP_LIST_MAX 65536

/* The number after KEY in a control file, or 0. */
static uint64_t read_number(int fd, const char *key)
{
	char text[512];
	ssize_t size = fd < 0 ? -1 : pread(fd, text, sizeof(text) - 1, 0);
	const char *at;

	text[size < 0 ? 0 : size] = '\0';
	at = strstr(text, key);
	return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

static uint64_t read_number_at(int dir_fd, const char *path, const char *key)
{
	auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

	return read_number(fd, key);
}

static const char *leaf_path(char path[LEAF_PATH_SIZE], uint64_t number, const char *file)
{
	snprintf(path, LEAF_PATH_SIZE, "%" PRIu64 "%s", number, file);
	return path;
}

void leaves_init(struct leaves *leaves, int jobs_fd)
{
	struct statfs fs;

	*leaves = (struct leaves){ .jobs_fd = -1, .pids_events_fd = -1 };
	if (fstatfs(jobs_fd, &fs) < 0 || fs.f_type != CGROUP2_SUPER_MAGIC)
		return;
	leaves->jobs_fd = jobs_fd;
	leaves->pids_events_fd = openat(jobs_fd, "pids.events", O_RDONLY | O_CLOEXEC);
	leaves->has_memory = !faccessat(jobs_fd, "memory.events", F_OK, 0);
}

static int leaf_make(struct leaves *leaves, struct leaf *leaf)
{
	uint64_t number = ++leaves->last_number;
	char path[LEAF_PATH_SIZE];
	auto_close int fd = -1;
	struct stat st = { 0 };

	if (leaves->jobs_fd >= 0) {
		if (mkdirat(leaves->jobs_fd, leaf_path(path, number, ""), 0755) < 0)
			return -errno;
		fd = openat(leaves->jobs_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd < 0 || fstat(fd, &st) < 0)
			return -errno;
	}
	*leaf = (struct leaf){ number, st.st_ino ?: number, take_fd(&fd), -1 };
	if (leaf->fd >= 0)
		leaf->cpu_fd = openat(leaf->fd, "cpu.stat", O_RDONLY | O_CLOEXEC);
	return 0;
}

void leaves_tidy(struct leaves *leaves)
{
	uint64_t *spent = (uint64_t *)leaves->spent.data;
	char path[LEAF_PATH_SIZE];
	size_t kept = 0;

	for (size_t i = 0; i < leaves->spent.size / sizeof(*spent); i++)
		if (unlinkat(leaves->jobs_fd, leaf_path(path, spent[i], ""), AT_REMOVEDIR) < 0 &&
		    errno == EBUSY)
			spent[kept++] = spent[i];
	buffer_resize(&leaves->spent, kept * sizeof(*spent));
	if (!leaves->spare.number)
		leaf_make(leaves, &leaves->spare);
}

void leaves_restart(struct leaves *leaves)
{
	if (leaves->jobs_fd < 0)
		leaves->last_number = leaves->spare.number = 0;
}

uint64_t leaves_refused_forks(const struct leaves *leaves)
{
	return read_number(leaves->pids_events_fd, "max ");
}

int leaf_take(struct leaves *leaves, struct leaf *leaf)
{
	int ret;

	if (!leaves->spare.number)
		leaves_tidy(leaves);
	ret = leaves->spare.number ? 0 : leaf_make(leaves, &leaves->spare);
	if (ret)
		return ret;
	*leaf = leaves->spare;
	leaves->spare.number = 0;
	leaves->latest_id = leaf->id;
	return 0;
}

uint64_t leaf_id_of(const struct leaves *leaves, pid_t pid)
{
	char path[LEAF_PATH_SIZE], cgroups[CGROUP_LIST_MAX];
	struct rlimit mark;
	struct stat st;

	if (leaves->jobs_fd < 0)
		return prlimit(pid, RLIMIT_LOCKS, NULL, &mark) ? 0 : mark.rlim_max;
	/* The line for cgroup v2 is the last. */
	snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
	if (file_read_into(AT_FDCWD, path, cgroups, sizeof(cgroups)) < 0 || !strchr(cgroups, '/'))
		return 0;
	leaf_path(path, strtoull(strrchr(cgroups, '/') + 1, NULL, 10), "");
	return fstatat(leaves->jobs_fd, path, &st, 0) ? 0 : st.st_ino;
}

int leaf_mark(const struct leaves *leaves, const struct leaf *leaf, const uint64_t key[2])
{
	const struct rlimit64 mark = { leaf->number, leaf->number };

	if (leaves->jobs_fd >= 0)
		return 0;
	return syscall(SYS_prlimit64, 0, RLIMIT_LOCKS, &mark, NULL, key[0], key[1]) < 0 ? -errno
											: 0;
}

/* A process that is being killed cannot fork, so repeating this catches up with any tree. */
static bool kill_marked(uint64_t number)
{
	auto_closedir DIR *processes = file_list(AT_FDCWD, "/proc");
	const struct dirent *entry;
	bool none = processes;

	while (processes && (entry = file_list_next(processes))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct rlimit mark;

		if (pid > 1 && !prlimit(pid, RLIMIT_LOCKS, NULL, &mark) &&
		    mark.rlim_max == number) {
			kill(pid, SIGKILL);
			none = false;
		}
	}
	return none;
}

bool leaf_kill(const struct leaves *leaves, uint64_t number)
{
	char path[LEAF_PATH_SIZE];

	if (leaves->jobs_fd < 0)
		return kill_marked(number);
	if (!read_number_at(leaves->jobs_fd, leaf_path(path, number, "/cgroup.events"),
			    "populated "))
		return true;
	file_write_control(leaves->jobs_fd, leaf_path(path, number, "/cgroup.kill"), "1");
	return false;
}

void leaf_measure(const struct leaves *leaves, const struct leaf *leaf, struct figures *figures)
{
	figures->cpu_us = read_number(leaf->cpu_fd, "usage_usec ") ?: figures->cpu_us;
	if (!leaves->has_memory)
		return;
	figures->memory_peak = read_number_at(leaf->fd, "memory.peak", "") ?: figures->memory_peak;
	figures->oom_kills = read_number_at(leaf->fd, "memory.events", "\noom_kill ");
}

void leaf_put(struct leaves *leaves, struct leaf *leaf)
{
	if (leaf->fd >= 0)
		buffer_add(&leaves->spent, &leaf->number, sizeof(leaf->number));
	close_fd(&leaf->fd);
	close_fd(&leaf->cpu_fd);
}
