// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/caller.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "base/file.h"

#define PIDFD_OF_THREAD O_EXCL
/* No page is smaller, and a read that crosses into a missing one fails as a whole. */
#define PAGE_BYTES 4096
/* Most paths are shorter. */
#define FIRST_READ 256
/* The umask and the IDs come before the groups, of which there may be many. */
#define STATUS_HEAD 256
#define STATUS_MAX 32768
#define STAT_TTY_FIELD 5 /* after the name */

void caller_init(struct caller *caller)
{
	*caller = (struct caller){ .dir_fd = -1, .status_fd = -1, .pidfd = -1 };
}

static void forget(struct caller *caller)
{
	close_fd(&caller->dir_fd);
	close_fd(&caller->status_fd);
	close_fd(&caller->pidfd);
	caller->tgid = 0;
}

void caller_begin(struct caller *caller, pid_t tid)
{
	if (caller->tid != tid)
		forget(caller);
	caller->tid = tid;
	caller->checked = false;
}

/* Returns its folder in /proc, which may be that of an earlier thread with the same ID. */
static int folder(struct caller *caller)
{
	char path[32];

	if (caller->dir_fd >= 0)
		return caller->dir_fd;
	caller->checked = true;
	snprintf(path, sizeof(path), "/proc/%d", caller->tid);
	caller->dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return caller->dir_fd < 0 ? -errno : caller->dir_fd;
}

/*
 * If the cached thread has ended, which makes every use of the cache fail, drops the cache and
 * returns true.
 */
static bool renew(struct caller *caller)
{
	bool stale = !caller->checked && caller->dir_fd >= 0 &&
		     faccessat(caller->dir_fd, "stat", F_OK, AT_EACCESS);

	if (stale)
		forget(caller);
	caller->checked = true;
	return stale;
}

static int transfer_result(ssize_t done, size_t size)
{
	if (done < 0)
		return errno == EPERM ? -EACCES : -errno;
	return (size_t)done == size ? 0 : -EFAULT;
}

int caller_read(const struct caller *caller, uint64_t address, void *out, size_t size)
{
	const struct iovec here = { out, size }, there = { (void *)(uintptr_t)address, size };

	return transfer_result(process_vm_readv(caller->tid, &here, 1, &there, 1, 0), size);
}

int caller_write(const struct caller *caller, uint64_t address, const void *data, size_t size)
{
	const struct iovec here = { (void *)data, size };
	const struct iovec there = { (void *)(uintptr_t)address, size };

	return transfer_result(process_vm_writev(caller->tid, &here, 1, &there, 1, 0), size);
}

int caller_read_text(const struct caller *caller, uint64_t address, char *out, size_t size)
{
	for (size_t done = 0, piece; done < size; done += piece) {
		int ret;

		piece = PAGE_BYTES - (address + done) % PAGE_BYTES;
		if (!done && piece > FIRST_READ)
			piece = FIRST_READ;
		if (piece > size - done)
			piece = size - done;
		ret = caller_read(caller, address + done, out + done, piece);
		if (ret || memchr(out + done, '\0', piece))
			return ret;
	}
	return -ENAMETOOLONG;
}

static int read_status(struct caller *caller, char *text, size_t size)
{
	int dir_fd = folder(caller);
	ssize_t got;

	if (dir_fd < 0)
		return dir_fd;
	if (caller->status_fd < 0)
		caller->status_fd = openat(dir_fd, "status", O_RDONLY | O_CLOEXEC);
	got = caller->status_fd < 0 ? -1 : pread(caller->status_fd, text, size - 1, 0);
	if (got < 0)
		return renew(caller) ? read_status(caller, text, size) : -ESRCH;
	text[got] = '\0';
	return 0;
}

/* LABEL starts with a newline, which a name cannot fake. An absent field gives UINT64_MAX. */
static uint64_t field(const char *text, const char *label, int base)
{
	const char *at = strstr(text, label);

	return at ? strtoull(at + strlen(label), NULL, base) : UINT64_MAX;
}

pid_t caller_tgid(struct caller *caller)
{
	char text[STATUS_HEAD];

	renew(caller);
	if (!caller->tgid && !read_status(caller, text, sizeof(text)))
		caller->tgid = (pid_t)field(text, "\nTgid:", 10);
	return caller->tgid > 0 ? caller->tgid : -ESRCH;
}

int caller_adopt_umask(struct caller *caller)
{
	char text[STATUS_HEAD];
	int ret = read_status(caller, text, sizeof(text));

	if (!ret)
		umask(field(text, "\nUmask:", 8) & 0777);
	return ret;
}

/* A signal to the process goes to its first thread, unless that blocks it. */
bool caller_has_signal(struct caller *caller)
{
	char text[STATUS_MAX];
	uint64_t pending;

	if (read_status(caller, text, sizeof(text)))
		return false;
	pending = field(text, "\nSigPnd:", 16);
	if (caller_tgid(caller) == caller->tid)
		pending |= field(text, "\nShdPnd:", 16);
	return pending & ~field(text, "\nSigBlk:", 16);
}

static int open_pidfd(struct caller *caller)
{
	int ret = folder(caller);

	if (ret < 0 || caller->pidfd >= 0)
		return ret < 0 ? ret : 0;
	caller->pidfd = pidfd_open(caller->tid, PIDFD_OF_THREAD);
	caller->pidfd_is_leaders = caller->pidfd < 0;
	if (caller->pidfd < 0)
		caller->pidfd = pidfd_open(caller_tgid(caller), 0);
	return caller->pidfd < 0 ? -errno : 0;
}

static int open_link(struct caller *caller, const char *name)
{
	int dir_fd = folder(caller);
	int fd = dir_fd < 0 ? -1 : openat(dir_fd, name, O_PATH | O_CLOEXEC);

	if (dir_fd < 0)
		return dir_fd;
	return fd < 0 ? -errno : fd;
}

/* A thread may have descriptors of its own, or have outlived its leader. */
static bool pidfd_has_its_files(const struct caller *caller)
{
	return !caller->pidfd_is_leaders || caller->tgid == caller->tid ||
	       !syscall(SYS_kcmp, caller->tid, caller->tgid, KCMP_FILES, 0, 0);
}

static int copy_fd(struct caller *caller, int fd)
{
	char name[32];
	int ret;

	if (fd == AT_FDCWD)
		return open_link(caller, "cwd");
	ret = open_pidfd(caller);
	if (ret)
		return ret;
	if (pidfd_has_its_files(caller)) {
		ret = pidfd_getfd(caller->pidfd, fd, 0);
		return ret < 0 ? -errno : ret;
	}
	snprintf(name, sizeof(name), "fd/%d", fd);
	ret = open_link(caller, name);
	return ret == -ENOENT ? -EBADF : ret;
}

int caller_fd(struct caller *caller, int fd)
{
	int ret;

	/* A leader can outlive the thread that had this ID before. */
	if (caller->pidfd >= 0 && caller->pidfd_is_leaders && caller->tgid != caller->tid)
		renew(caller);
	ret = copy_fd(caller, fd);
	return ret < 0 && renew(caller) ? copy_fd(caller, fd) : ret;
}

bool caller_fd_is_path(const struct caller *caller, int copy)
{
	return fcntl(copy, F_GETFL) & O_PATH && pidfd_has_its_files(caller);
}

dev_t caller_terminal(struct caller *caller)
{
	char text[512];
	const char *at = NULL;
	unsigned long number;

	renew(caller);
	if (file_read_into(folder(caller), "stat", text, sizeof(text)) > 0)
		at = strrchr(text, ')');
	for (int i = 0; at && i < STAT_TTY_FIELD; i++)
		at = strchr(at + 1, ' ');
	number = at ? strtoul(at, NULL, 10) : 0;
	return makedev(number >> 8 & 0xfff, (number & 0xff) | (number >> 12 & 0xfff00));
}

void caller_comm(struct caller *caller, char comm[CALLER_COMM_SIZE])
{
	char text[CALLER_COMM_SIZE + 1];
	ssize_t size;

	renew(caller);
	size = file_read_into(folder(caller), "comm", text, sizeof(text));
	memset(comm, 0, CALLER_COMM_SIZE);
	if (size > 0)
		memcpy(comm, text, size - 1);
}

uint32_t caller_host_pid(struct caller *caller, int host_proc_fd)
{
	auto_close int pidfd = pidfd_open(caller_tgid(caller), 0);
	char path[48], text[STATUS_HEAD];
	int64_t pid = 0;

	snprintf(path, sizeof(path), "thread-self/fdinfo/%d", pidfd);
	if (file_read_into(host_proc_fd, path, text, sizeof(text)) > 0)
		pid = (int64_t)field(text, "\nPid:", 10);
	return pid > 0 ? pid : 0;
}
