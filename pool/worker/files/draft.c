// SPDX-License-Identifier: MIT
#include "pool/worker/files/draft.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/xattr.h>

#include "pool/worker/files/place.h"
#include "pool/worker/files/refusal.h"
#include "pool/worker/files/regular.h"

#define ANY_GROUP ((gid_t)-1)
#define CREATE (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC)

void draft_done(struct draft *draft)
{
	close_fd(&draft->fd);
	free(draft->path);
	free(draft->folder);
}

static int open_nameless(const char *folder, mode_t mode)
{
	int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);

	return fd < 0 ? -errno : fd;
}

/* Whether another method of writing may still work after this error. None does on a full disk. */
static bool is_barred(int ret)
{
	return ret == -EACCES || ret == -EPERM || ret == -EROFS || ret == -EXDEV || ret == -EBUSY ||
	       ret == -EOPNOTSUPP || ret == -ENAMETOOLONG;
}

static int dress(const struct draft *draft, int fd)
{
	struct stat st;

	if (!draft->has_model)
		return 0;
	if (fstat(fd, &st) < 0)
		return -errno;
	/* An unmapped group reads the same on both files, and fchown() rejects it. */
	if (draft->group != ANY_GROUP && st.st_gid != draft->group) {
		if (fchown(fd, -1, draft->group) < 0)
			return errno == EINVAL ? -EPERM : -errno;
		/* In an image, that only seems to work. */
		if (fstat(fd, &st) < 0 || st.st_gid != draft->group)
			return -EPERM;
	}
	return fchmod(fd, draft->mode) < 0 ? -errno : 0;
}

static void take_model(struct draft *draft, const struct stat *model)
{
	/* As after any write, the setuid and setgid bits go. */
	draft->mode = model->st_mode & 0777;
	draft->group = model->st_gid;
	draft->has_model = true;
}

static int begin(struct operation *op, struct draft *draft)
{
	draft->folder = place_parent(draft->path);
	if (!draft->folder)
		return error_memory(op->err);
	draft->fd = draft->in_place ? -EPERM
				    : open_nameless(draft->folder, draft->has_model ? 0600 : 0666);
	draft->beside = draft->fd >= 0;
	if (is_barred(draft->fd))
		draft->fd = open_nameless("/tmp", 0600);
	return draft->fd < 0 ? error_system(op->err, draft->fd, "cannot write %s", draft->path) : 0;
}

/* No call asks whether a name may be made without making it. */
static int try_name(const char *path)
{
	auto_close int fd = open(path, CREATE, 0600);

	if (fd < 0)
		return errno == EEXIST ? 0 : -errno;
	return unlink(path) < 0 && errno != ENOENT ? -errno : 0;
}

int draft_open(struct operation *op, struct draft *draft, const char *path)
{
	struct stat st;
	auto_close int old = regular_open(AT_FDCWD, path, O_WRONLY, &st);
	int ret;

	if (old < 0 && old != -ENOENT)
		return regular_report(op, old, O_WRONLY, path);
	draft->path = place_follow(path);
	if (!draft->path)
		return error_system(op->err, errno, "cannot write %s", path);
	if (old >= 0) {
		take_model(draft, &st);
		draft->in_place = st.st_uid != geteuid() ||
				  fgetxattr(old, "system.posix_acl_access", NULL, 0) > 0;
	}
	ret = old < 0 ? try_name(draft->path) : 0;
	return ret ? refusal_report(op, ret, USE_NAME, "write", draft->path) : begin(op, draft);
}

int draft_open_like(struct operation *op, struct draft *draft, const char *path,
		    const struct stat *model)
{
	int ret = try_name(path);

	if (ret)
		return refusal_report(op, ret, USE_NAME, "write", path);
	draft->path = strdup(path);
	if (!draft->path)
		return error_memory(op->err);
	take_model(draft, model);
	/* A moved file joins the group that its new folder gives it. */
	draft->group = ANY_GROUP;
	return begin(op, draft);
}

static int copy_range(struct operation *op, int from, int to, off_t start, uint64_t size)
{
	if (lseek(from, start, SEEK_SET) < 0 || lseek(to, start, SEEK_SET) < 0)
		return -errno;
	return regular_copy(op, from, to, &size);
}

/* Some file systems report a full disk only now. */
static int flush(int fd)
{
	return fdatasync(fd) < 0 && errno != EINVAL ? -errno : 0;
}

static int create_copy(struct operation *op, const struct draft *draft, const char *path)
{
	auto_close int fd = open(path, CREATE, draft->has_model ? 0600 : 0666);
	int ret;

	if (fd < 0)
		return -errno;
	ret = dress(draft, fd) ?: copy_range(op, draft->fd, fd, 0, UINT64_MAX);
	ret = ret ?: flush(fd);
	if (ret)
		unlink(path);
	return ret;
}

static int link_draft(const struct draft *draft, const char *path)
{
	char source[32];

	snprintf(source, sizeof(source), "/proc/self/fd/%d", draft->fd);
	return linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
}

/* The temporary name shares nothing with the real one, so no rule for that matches it. */
static int replace(struct operation *op, const struct draft *draft)
{
	auto_free char *passing = NULL;
	uint64_t number;
	int ret;

	if (draft->beside) {
		ret = dress(draft, draft->fd) ?: flush(draft->fd);
		ret = ret ?: link_draft(draft, draft->path);
		if (ret != -EEXIST)
			return ret;
	}
	if (getrandom(&number, sizeof(number), 0) < 0 ||
	    asprintf(&passing, "%s/.sbx-%016" PRIx64, draft->folder, number) < 0) {
		passing = NULL;
		return -errno;
	}
	ret = draft->beside ? link_draft(draft, passing) : create_copy(op, draft, passing);
	if (!ret && rename(passing, draft->path) < 0) {
		ret = -errno;
		unlink(passing);
	}
	return ret;
}

/* The part that needs new space goes first, while the old content is still untouched. */
static int overwrite(struct operation *op, int from, int to, off_t old_size)
{
	off_t size = lseek(from, 0, SEEK_END);
	int ret = size < 0 ? -errno : copy_range(op, from, to, old_size, UINT64_MAX);

	ret = ret ?: copy_range(op, from, to, 0, old_size);
	if (!ret && ftruncate(to, size) < 0)
		return -errno;
	return ret ?: flush(to);
}

/* For a file that may be written where no other may be made, or that must stay the same file. */
static int write_in_place(struct operation *op, const struct draft *draft)
{
	struct stat st;
	auto_close int fd = regular_open(AT_FDCWD, draft->path, O_RDWR | O_NOFOLLOW, &st);
	auto_close int backup = -1;
	int ret;

	if (fd < 0)
		return fd == -ENOENT ? create_copy(op, draft, draft->path) : fd;
	backup = open_nameless("/tmp", 0600);
	ret = backup < 0 ? backup : copy_range(op, fd, backup, 0, UINT64_MAX);
	if (ret)
		return ret;
	ret = overwrite(op, draft->fd, fd, st.st_size);
	if (ret)
		overwrite(op, backup, fd, st.st_size);
	return ret;
}

int draft_commit(struct operation *op, struct draft *draft)
{
	int ret = draft->in_place ? -EPERM : replace(op, draft);

	if (is_barred(ret))
		ret = write_in_place(op, draft);
	return ret ? regular_report(op, ret, O_WRONLY, draft->path) : 0;
}
