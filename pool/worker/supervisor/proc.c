// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/proc.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/system.h"

#define PROC "/proc/"
#define WORKER 1
/* Longer than the path of any folder that holds a process's magic links. */
#define FOLDER_PATH_SIZE 96

bool proc_is_worker(pid_t tid)
{
	return tid > 0 && (!tgkill(WORKER, tid, 0) || errno != ESRCH);
}

pid_t proc_owner(const char *path)
{
	return strncmp(path, PROC, strlen(PROC)) ? 0 : (pid_t)strtol(path + strlen(PROC), NULL, 10);
}

/* What follows "/proc/PID" or "/proc/PID/task/TID". */
static const char *below_process(const char *path)
{
	const char *rest = strchrnul(path + strlen(PROC), '/');

	return strncmp(rest, "/task/", 6) ? rest : strchrnul(rest + 6, '/');
}

static bool is_callers(struct call *call, pid_t pid)
{
	pid_t tgid = caller_tgid(&call->caller);

	return tgid > WORKER && (pid == tgid || !tgkill(tgid, pid, 0));
}

/*
 * Asks the kernel, as a command would. The worker's children cannot be inspected until their exec.
 */
static bool is_open_to_commands(pid_t pid)
{
	char path[32], byte;
	bool open;

	if (proc_is_worker(pid) || thread_set_capabilities(0, CAP_TO_MASK(CAP_SYS_PTRACE)))
		return false;
	snprintf(path, sizeof(path), PROC "%d/ns/pid", pid);
	open = readlink(path, &byte, 1) > 0;
	thread_set_capabilities(CAP_TO_MASK(CAP_SYS_PTRACE), CAP_TO_MASK(CAP_SYS_PTRACE));
	return open;
}

/* What anybody may read of any process. */
static bool is_public(const char *rest)
{
	static const char *const names[] = {
		"/cgroup",   "/cmdline",       "/comm",	     "/cpuset",	   "/gid_map", "/limits",
		"/loginuid", "/mountinfo",     "/mounts",    "/net",	   "/oom_adj", "/oom_score",
		"/sched",    "/oom_score_adj", "/schedstat", "/sessionid", "/stat",    "/statm",
		"/status",   "/task",	       "/uid_map",   "/wchan",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (path_is_within(rest, names[i]))
			return true;
	return !*rest;
}

bool proc_may_open(struct call *call, const char *path, bool writes)
{
	pid_t pid = proc_owner(path);

	if (!pid || (!writes && is_public(below_process(path))))
		return true;
	return is_callers(call, pid) || is_open_to_commands(pid);
}

static bool read_folder_path(struct call *call, int dir_fd, char path[FOLDER_PATH_SIZE])
{
	char name[FD_NAME_SIZE];
	ssize_t size = readlinkat(call->fds_fd, fd_name(name, dir_fd), path, FOLDER_PATH_SIZE - 1);

	path[size < 0 ? 0 : size] = '\0';
	return size > 0;
}

bool proc_is_of_process(struct call *call, int dir_fd)
{
	char path[FOLDER_PATH_SIZE];

	return !read_folder_path(call, dir_fd, path) || proc_owner(path);
}

int proc_follow(struct call *call, int dir_fd, const char *name)
{
	char path[FOLDER_PATH_SIZE];
	pid_t pid = read_folder_path(call, dir_fd, path) ? proc_owner(path) : 0;
	int fd;

	if (!pid || !(is_callers(call, pid) || is_open_to_commands(pid)))
		return -EACCES;
	fd = openat(dir_fd, name, O_PATH | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int proc_follow_own_fd(struct call *call, int dir_fd, const char *name)
{
	char path[FOLDER_PATH_SIZE];
	struct stat st;
	int fd;

	if (fstat(dir_fd, &st) < 0 || st.st_dev != supervisor.setting.devices[SBX_FS_PROC] ||
	    !read_folder_path(call, dir_fd, path) || !proc_owner(path) ||
	    strcmp(below_process(path), "/fd") != 0 || !is_callers(call, proc_owner(path)))
		return -EACCES;
	if (!*name || name[strspn(name, "0123456789")] || strlen(name) > 9)
		return -EACCES;
	fd = caller_fd(&call->caller, (int)strtol(name, NULL, 10));
	return fd == -EBADF ? -ENOENT : fd;
}

int proc_name_self(struct call *call, const char *name, char *target, size_t size)
{
	pid_t tgid = caller_tgid(&call->caller);

	if (!strcmp(name, "self"))
		snprintf(target, size, "%d", tgid);
	else if (!strcmp(name, "thread-self"))
		snprintf(target, size, "%d/task/%d", tgid, call->caller.tid);
	else
		return -ENOENT;
	return tgid < 0 ? tgid : 0;
}
