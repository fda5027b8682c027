// SPDX-License-Identifier: MIT
#include "pool/vm/host/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/system.h"

#define OPEN_FLAGS (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_DIRECTORY)
/* Longer than a tick of the clock that file systems use. */
#define SETTLING_US 50000

/* The last name of a path, in its folder. */
struct entry {
	int dir_fd;
	const char *name;
};

struct work {
	const struct vm_call *head;
	const struct file_call *call;
	int root_fd;
	int fd;
	struct entry entry;
	struct stat *st;
	struct buffer *out;
};

static int result_of(long result)
{
	return result < 0 ? -errno : (int)result;
}

static const char *take_path(const char **at, const char *end)
{
	const char *path = *at, *nul = memchr(path, '\0', end - path);

	if (!nul || nul - path >= PATH_MAX)
		return NULL;
	*at = nul + 1;
	return path;
}

int file_call_parse(const void *payload, size_t size, struct file_call *call)
{
	const char *at = payload, *end = at + size;

	call->head = payload;
	if (size < sizeof(*call->head) || call->head->op >= VM_OPS)
		return -EPROTO;
	at += sizeof(*call->head);
	call->path = take_path(&at, end);
	call->other = take_path(&at, end);
	call->data = at;
	call->data_size = end - at;
	if (!call->path || !call->other)
		return -EPROTO;
	return call->data_size <= (call->head->op == VM_WRITE ? VM_DATA_MAX : 0) ? 0 : -EPROTO;
}

/* Through /proc, the guest could write to the memory of this very process. */
static int refuse_proc(int fd)
{
	struct statfs fs;

	if (fstatfs(fd, &fs) < 0)
		return -errno;
	return fs.f_type == PROC_SUPER_MAGIC ? -EACCES : 0;
}

static int check_name(const char *name, size_t size)
{
	if (size > NAME_MAX)
		return -ENAMETOOLONG;
	return size <= 2 && strspn(name, ".") >= size ? -EINVAL : 0;
}

/* Name by name, since the supervisor cannot hand over what openat2() would give. */
static int entry_find(struct entry *entry, int root_fd, const char *path)
{
	entry->name = ".";
	if (path[0] != '/')
		return -EINVAL;
	entry->dir_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	if (entry->dir_fd < 0 || !path[1])
		return entry->dir_fd < 0 ? -errno : 0;
	for (path++;; path++) {
		size_t size = strcspn(path, "/");
		int fd, ret = check_name(path, size);
		char name[NAME_MAX + 1];

		entry->name = path;
		if (ret || !path[size])
			return ret ?: refuse_proc(entry->dir_fd);
		*(char *)mempcpy(name, path, size) = '\0';
		fd = openat(entry->dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		close_fd(&entry->dir_fd);
		if (fd < 0)
			return -errno;
		entry->dir_fd = fd;
		path += size;
	}
}

static void entry_done(struct entry *entry)
{
	close_fd(&entry->dir_fd);
}

static int do_stat(struct work *work)
{
	if (work->fd >= 0)
		return result_of(fstat(work->fd, work->st));
	return result_of(
		fstatat(work->entry.dir_fd, work->entry.name, work->st, AT_SYMLINK_NOFOLLOW));
}

static int do_statfs(struct work *work)
{
	auto_close int fd =
		openat(work->entry.dir_fd, work->entry.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct statfs fs = { 0 };

	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return -errno;
	buffer_add(work->out, &fs, sizeof(fs));
	return 0;
}

static int do_access(struct work *work)
{
	return result_of(faccessat(work->entry.dir_fd, work->entry.name, work->head->mode & S_IRWXO,
				   AT_SYMLINK_NOFOLLOW));
}

static int do_read(struct work *work)
{
	const struct vm_call *head = work->head;
	size_t size = head->size < VM_DATA_MAX ? head->size : VM_DATA_MAX;
	char *room = buffer_reserve(work->out, size);
	ssize_t got;

	if (!room)
		return -ENOMEM;
	if (head->op == VM_READLINK)
		got = readlinkat(work->entry.dir_fd, work->entry.name, room, size);
	else if (head->op == VM_READ)
		got = pread(work->fd, room, size, (off_t)head->offset);
	else if (lseek(work->fd, (off_t)head->offset, SEEK_SET) < 0)
		return -errno;
	else
		got = getdents64(work->fd, memset(room, 0, size), size);
	if (got > 0)
		buffer_resize(work->out, work->out->size + got);
	return result_of(got);
}

static int do_write(struct work *work)
{
	return result_of(pwrite(work->fd, work->call->data, work->call->data_size,
				(off_t)work->head->offset));
}

static int do_sync(struct work *work)
{
	return result_of(work->head->flags ? fdatasync(work->fd) : fsync(work->fd));
}

static int do_allocate(struct work *work)
{
	return result_of(fallocate(work->fd, (int)work->head->mode, (off_t)work->head->offset,
				   (off_t)work->head->size));
}

static int check_type(const struct stat *st)
{
	return S_ISREG(st->st_mode) || S_ISDIR(st->st_mode) ? 0 : -ESTALE;
}

/* The guest has devices, FIFOs and sockets of its own, and opens none of the host's. */
static int open_plain(struct work *work, int flags, mode_t mode)
{
	bool is_new = flags & O_CREAT && flags & O_EXCL;
	auto_close int fd = -1;
	struct stat st;

	if (!is_new && !do_stat(work) && check_type(work->st))
		return -ESTALE;
	fd = openat(work->entry.dir_fd, work->entry.name,
		    flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode);
	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	/* The supervisor gives a draft in place of a file of git's. The guest goes by the name. */
	if (!(flags & O_CREAT) || do_stat(work))
		*work->st = st;
	return check_type(&st) ?: refuse_proc(fd) ?: take_fd(&fd);
}

static int do_open(struct work *work)
{
	const struct vm_call *head = work->head;

	if (head->flags & VM_OPEN_TO_RUN &&
	    faccessat(work->entry.dir_fd, work->entry.name, X_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return open_plain(work, (int)(head->flags & OPEN_FLAGS), head->mode & ALLPERMS);
}

static int do_make(struct work *work)
{
	const struct entry *entry = &work->entry;
	mode_t mode = work->head->mode & (S_IFMT | ALLPERMS);
	int ret;

	if (S_ISDIR(mode))
		ret = mkdirat(entry->dir_fd, entry->name, mode & ALLPERMS);
	else if (S_ISLNK(mode))
		ret = symlinkat(work->call->other, entry->dir_fd, entry->name);
	else if (S_ISREG(mode) || S_ISFIFO(mode) || S_ISSOCK(mode))
		ret = mknodat(entry->dir_fd, entry->name, mode, 0);
	else
		return -EPERM;
	return result_of(ret) ?: do_stat(work);
}

/* The first path is the new name. */
static int do_move(struct work *work)
{
	auto_cleanup(entry_done) struct entry old = { -1 };
	const struct entry *new = &work->entry;
	int ret = entry_find(&old, work->root_fd, work->call->other);

	if (ret)
		return ret;
	if (work->head->op == VM_LINK)
		return result_of(linkat(old.dir_fd, old.name, new->dir_fd, new->name, 0))
			       ?: do_stat(work);
	return result_of(renameat2(old.dir_fd, old.name, new->dir_fd, new->name,
				   work->head->flags & (RENAME_NOREPLACE | RENAME_EXCHANGE)));
}

static int do_remove(struct work *work)
{
	return result_of(unlinkat(work->entry.dir_fd, work->entry.name,
				  (int)(work->head->flags & AT_REMOVEDIR)));
}

static int change_size(struct work *work)
{
	auto_close int own = work->fd < 0 ? open_plain(work, O_WRONLY, 0) : -1;

	if (work->fd < 0 && own < 0)
		return own;
	return result_of(ftruncate(work->fd < 0 ? own : work->fd, (off_t)work->head->size));
}

static int change_by_handle(const struct vm_call *head, int fd)
{
	if ((head->flags & VM_CHANGE_OWNER && fchown(fd, head->uid, head->gid) < 0) ||
	    (head->flags & VM_CHANGE_MODE && fchmod(fd, head->mode & ALLPERMS) < 0) ||
	    (head->flags & VM_CHANGE_TIMES && futimens(fd, head->times) < 0))
		return -errno;
	return 0;
}

static int change_by_name(const struct vm_call *head, int dir_fd, const char *name)
{
	if ((head->flags & VM_CHANGE_OWNER &&
	     fchownat(dir_fd, name, head->uid, head->gid, AT_SYMLINK_NOFOLLOW) < 0) ||
	    (head->flags & VM_CHANGE_MODE &&
	     fchmodat(dir_fd, name, head->mode & ALLPERMS, 0) < 0) ||
	    (head->flags & VM_CHANGE_TIMES &&
	     utimensat(dir_fd, name, head->times, AT_SYMLINK_NOFOLLOW) < 0))
		return -errno;
	return 0;
}

static int do_change(struct work *work)
{
	int ret = do_stat(work);

	if (!ret && work->head->flags & VM_CHANGE_MODE && S_ISLNK(work->st->st_mode))
		return -EOPNOTSUPP;
	if (!ret && work->head->flags & VM_CHANGE_SIZE)
		ret = change_size(work);
	if (!ret && work->fd >= 0)
		ret = change_by_handle(work->head, work->fd);
	else if (!ret)
		ret = change_by_name(work->head, work->entry.dir_fd, work->entry.name);
	return ret ?: do_stat(work);
}

static bool is_settled(const struct stat *st)
{
	return st->st_ctim.tv_sec * 1000000ULL + st->st_ctim.tv_nsec / 1000 + SETTLING_US <
	       clock_wall_us();
}

struct vm_reply file_call_make(const struct file_call *call, int root_fd, int fd,
			       struct buffer *out)
{
	enum {
		BY_PATH = 1,
		BY_HANDLE = 2
	};
	static const struct {
		int (*run)(struct work *work);
		unsigned int ways;
	} ops[VM_OPS] = {
		[VM_STAT] = { do_stat, BY_PATH | BY_HANDLE },
		[VM_STATFS] = { do_statfs, BY_PATH },
		[VM_ACCESS] = { do_access, BY_PATH },
		[VM_READLINK] = { do_read, BY_PATH },
		[VM_READ] = { do_read, BY_HANDLE },
		[VM_WRITE] = { do_write, BY_HANDLE },
		[VM_LIST] = { do_read, BY_HANDLE },
		[VM_SYNC] = { do_sync, BY_HANDLE },
		[VM_ALLOCATE] = { do_allocate, BY_HANDLE },
		[VM_OPEN] = { do_open, BY_PATH },
		[VM_MAKE] = { do_make, BY_PATH },
		[VM_LINK] = { do_move, BY_PATH },
		[VM_REMOVE] = { do_remove, BY_PATH },
		[VM_RENAME] = { do_move, BY_PATH },
		[VM_CHANGE] = { do_change, BY_PATH | BY_HANDLE },
	};
	struct vm_reply reply = { -EBADF };
	struct work work = { call->head, call, root_fd, fd, { -1 }, &reply.st, out };

	if (!(ops[call->head->op].ways & (fd < 0 ? BY_PATH : BY_HANDLE)))
		return reply;
	reply.result = fd < 0 ? entry_find(&work.entry, root_fd, call->path) : 0;
	reply.result = reply.result ?: ops[call->head->op].run(&work);
	reply.settled = is_settled(&reply.st);
	entry_done(&work.entry);
	return reply;
}
