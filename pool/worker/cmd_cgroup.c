// SPDX-License-Identifier: MIT
#include "pool/worker/cmd_cgroup.h"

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

#define CMD_CGROUP_PATH_SIZE 48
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

static const char *cmd_cgroup_path(char path[CMD_CGROUP_PATH_SIZE], uint64_t number,
				   const char *file)
{
	snprintf(path, CMD_CGROUP_PATH_SIZE, "%" PRIu64 "%s", number, file);
	return path;
}

void cmd_cgroups_init(struct cmd_cgroups *cgroups, int jobs_fd)
{
	struct statfs fs;

	*cgroups = (struct cmd_cgroups){ .jobs_fd = -1, .pids_events_fd = -1 };
	if (fstatfs(jobs_fd, &fs) < 0 || fs.f_type != CGROUP2_SUPER_MAGIC)
		return;
	cgroups->jobs_fd = jobs_fd;
	cgroups->pids_events_fd = openat(jobs_fd, "pids.events", O_RDONLY | O_CLOEXEC);
	cgroups->has_memory = !faccessat(jobs_fd, "memory.events", F_OK, 0);
}

static int cmd_cgroup_make(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup)
{
	uint64_t number = ++cgroups->last_number;
	char path[CMD_CGROUP_PATH_SIZE];
	auto_close int fd = -1;
	struct stat st = { 0 };

	if (cgroups->jobs_fd >= 0) {
		if (mkdirat(cgroups->jobs_fd, cmd_cgroup_path(path, number, ""), 0755) < 0)
			return -errno;
		fd = openat(cgroups->jobs_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (fd < 0 || fstat(fd, &st) < 0)
			return -errno;
	}
	*cmd_cgroup = (struct cmd_cgroup){ number, st.st_ino ?: number, take_fd(&fd), -1 };
	if (cmd_cgroup->fd >= 0)
		cmd_cgroup->cpu_fd = openat(cmd_cgroup->fd, "cpu.stat", O_RDONLY | O_CLOEXEC);
	return 0;
}

void cmd_cgroups_tidy(struct cmd_cgroups *cgroups)
{
	uint64_t *spent = (uint64_t *)cgroups->spent.data;
	char path[CMD_CGROUP_PATH_SIZE];
	size_t kept = 0;

	for (size_t i = 0; i < cgroups->spent.size / sizeof(*spent); i++)
		if (unlinkat(cgroups->jobs_fd, cmd_cgroup_path(path, spent[i], ""), AT_REMOVEDIR) <
			    0 &&
		    errno == EBUSY)
			spent[kept++] = spent[i];
	buffer_resize(&cgroups->spent, kept * sizeof(*spent));
	if (!cgroups->spare.number)
		cmd_cgroup_make(cgroups, &cgroups->spare);
}

void cmd_cgroups_restart(struct cmd_cgroups *cgroups)
{
	if (cgroups->jobs_fd < 0)
		cgroups->last_number = cgroups->spare.number = 0;
}

uint64_t cmd_cgroups_refused_forks(const struct cmd_cgroups *cgroups)
{
	return read_number(cgroups->pids_events_fd, "max ");
}

int cmd_cgroup_take(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup)
{
	int ret;

	if (!cgroups->spare.number)
		cmd_cgroups_tidy(cgroups);
	ret = cgroups->spare.number ? 0 : cmd_cgroup_make(cgroups, &cgroups->spare);
	if (ret)
		return ret;
	*cmd_cgroup = cgroups->spare;
	cgroups->spare.number = 0;
	cgroups->latest_id = cmd_cgroup->id;
	return 0;
}

uint64_t cmd_cgroup_id_of(const struct cmd_cgroups *cgroups, pid_t pid)
{
	char path[CMD_CGROUP_PATH_SIZE], list[CGROUP_LIST_MAX];
	struct rlimit mark;
	struct stat st;

	if (cgroups->jobs_fd < 0)
		return prlimit(pid, RLIMIT_LOCKS, NULL, &mark) ? 0 : mark.rlim_max;
	/* The line for cgroup v2 is the last. */
	snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
	if (file_read_into(AT_FDCWD, path, list, sizeof(list)) < 0 || !strchr(list, '/'))
		return 0;
	cmd_cgroup_path(path, strtoull(strrchr(list, '/') + 1, NULL, 10), "");
	return fstatat(cgroups->jobs_fd, path, &st, 0) ? 0 : st.st_ino;
}

int cmd_cgroup_mark(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
		    const uint64_t key[2])
{
	return cmd_cgroup_mark_other(cgroups, cmd_cgroup, 0, key);
}

int cmd_cgroup_mark_other(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
			  pid_t pid, const uint64_t key[2])
{
	const struct rlimit64 mark = { cmd_cgroup->number, cmd_cgroup->number };

	if (cgroups->jobs_fd >= 0)
		return 0;
	return syscall(SYS_prlimit64, pid, RLIMIT_LOCKS, &mark, NULL, key[0], key[1]) < 0 ? -errno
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

bool cmd_cgroup_kill(const struct cmd_cgroups *cgroups, uint64_t number)
{
	char path[CMD_CGROUP_PATH_SIZE];

	if (cgroups->jobs_fd < 0)
		return kill_marked(number);
	if (!read_number_at(cgroups->jobs_fd, cmd_cgroup_path(path, number, "/cgroup.events"),
			    "populated "))
		return true;
	file_write_control(cgroups->jobs_fd, cmd_cgroup_path(path, number, "/cgroup.kill"), "1");
	return false;
}

void cmd_cgroup_measure(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
			struct figures *figures)
{
	figures->cpu_us = read_number(cmd_cgroup->cpu_fd, "usage_usec ") ?: figures->cpu_us;
	if (!cgroups->has_memory)
		return;
	figures->memory_peak =
		read_number_at(cmd_cgroup->fd, "memory.peak", "") ?: figures->memory_peak;
	figures->oom_kills = read_number_at(cmd_cgroup->fd, "memory.events", "\noom_kill ");
}

void cmd_cgroup_put(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup)
{
	if (cmd_cgroup->fd >= 0)
		buffer_add(&cgroups->spent, &cmd_cgroup->number, sizeof(cmd_cgroup->number));
	close_fd(&cmd_cgroup->fd);
	close_fd(&cmd_cgroup->cpu_fd);
}
