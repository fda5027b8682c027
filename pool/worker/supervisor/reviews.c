// SPDX-License-Identifier: MIT
/*
 * Git's settings and pointers. No command writes one: it writes another file, and the supervisor
 * installs what git/review.h makes of that.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/file.h"
#include "pool/worker/supervisor/handlers.h"
#include "pool/worker/supervisor/reports.h"
#include "pool/worker/supervisor/threads.h"
#include "rules/floor.h"
#include "rules/git/review.h"

#define DRAFTS_MAX 32

struct texts {
	char before[GIT_CONFIG_MAX + 1], after[GIT_CONFIG_MAX + 1];
	char out[GIT_REVIEW_ROOM(GIT_CONFIG_MAX)];
	char path[PATH_MAX];
};

/*
 * An unnamed file that a command writes in place of one of git's. The serving thread holds `busy`
 * until the file is reviewed.
 */
static struct draft {
	pthread_mutex_t busy;
	atomic_int tid, fd; /* 0 if it is free */
} drafts[DRAFTS_MAX] = { [0 ... DRAFTS_MAX - 1] = { PTHREAD_MUTEX_INITIALIZER } };
static atomic_uint draft_count;

static unsigned int rights_at(const void *unused, const char *path)
{
	return judge_rights_at(path);
}

static int refuse(const struct reporter *reporter, const char *path, const char *why)
{
	reports_add_by(reporter, &(struct denial){ .op = denial_op_name(SBX_OP_WRITE),
						   .target = path,
						   .rule = why });
	return -EACCES;
}

/* Returns the size, or -errno. */
static ssize_t read_whole(int fd, char text[GIT_CONFIG_MAX + 1], mode_t *mode)
{
	struct stat st;
	ssize_t size;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	size = S_ISREG(st.st_mode) ? result_of(pread(fd, text, GIT_CONFIG_MAX + 1, 0)) : -EACCES;
	*mode = st.st_mode & 0666;
	return size > (ssize_t)GIT_CONFIG_MAX ? -EFBIG : size;
}

static int open_name(const struct place *place, const char *name)
{
	return openat(place->dir_fd, name,
		      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool is_lock(const struct place *place)
{
	return git_file_kind(place->name) == GIT_FILE_LOCK;
}

/* Returns the new file, open for writing, or -errno. */
static int install(const struct place *place, const char *text, size_t size, mode_t mode,
		   unsigned int flags)
{
	char name[sizeof(GIT_REVIEW_DRAFT) + 16];
	auto_close int fd = -1;
	uint32_t number = 0;
	int ret;

	if (getrandom(&number, sizeof(number), 0) < 0)
		return -errno;
	snprintf(name, sizeof(name), GIT_REVIEW_DRAFT "-%08x", number);
	fd = openat(place->dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	ret = file_write_fd(fd, text, size) ?: (int)result_of(fchmod(fd, mode));
	if (!ret && renameat2(place->dir_fd, name, place->dir_fd, place->name, flags) < 0)
		ret = -errno;
	if (ret)
		unlinkat(place->dir_fd, name, 0);
	return ret ?: take_fd(&fd);
}

static int refill(int fd, const char *text, size_t size)
{
	if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -errno;
	return file_write_fd(fd, text, size);
}

static int close_installed(int fd)
{
	return fd < 0 ? fd : close(fd);
}

/* New text for a lock file is compared with the settings file that it locks. */
static int review_in(struct texts *texts, const struct reporter *reporter,
		     const struct place *place, int fd, int lock_fd)
{
	struct git_review review = { texts->path, texts->before, texts->after, .rights = rights_at,
				     .out = { texts->out, sizeof(texts->out) } };
	int kept = (int)(strlen(place->path) - (is_lock(place) ? strlen(GIT_LOCK) : 0));
	auto_close int old_fd = -1;
	ssize_t before, after;
	mode_t mode = 0600;
	struct stat st;

	snprintf(texts->path, sizeof(texts->path), "%.*s", kept, place->path);
	old_fd = open_name(place, basename(texts->path));
	before = old_fd < 0 && errno == ENOENT ? 0 : read_whole(old_fd, texts->before, &mode);
	if (fd < 0 && before >= 0)
		return install(place, texts->before, before, mode, RENAME_NOREPLACE);
	after = read_whole(fd, texts->after, &mode);
	if (before < 0 || after < 0)
		return refuse(reporter, texts->path,
			      "git settings: only a plain file of up to 1 MiB can be reviewed");
	review.before_size = before;
	review.after_size = after;
	if (!git_review(&review))
		return refuse(reporter, texts->path, review.why);
	if (lock_fd >= 0)
		return refill(lock_fd, review.out.data, review.out.size);
	if (is_lock(place) && before && !fstat(old_fd, &st))
		mode = st.st_mode & 0666;
	return close_installed(install(place, review.out.data, review.out.size, mode, 0));
}

/*
 * FD has the new text for PLACE. If FD is -1, a new lock file gets the current settings, and is
 * returned. Given back as LOCK_FD, it is filled in place, so that a lock which the command has
 * removed meanwhile stays removed.
 */
static int review(const struct reporter *reporter, const struct place *place, int fd, int lock_fd)
{
	struct texts *texts = mmap(NULL, sizeof(*texts), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int ret;

	if (texts == MAP_FAILED)
		return -errno;
	madvise(texts, sizeof(*texts), MADV_NOHUGEPAGE);
	ret = review_in(texts, reporter, place, fd, lock_fd);
	munmap(texts, sizeof(*texts));
	return ret;
}

bool review_takes_rename(struct call *call, const struct place *old, struct place *new,
			 unsigned int flags)
{
	return git_file_kind(new->name) != GIT_FILE_OTHER && place_type(old) == S_IFREG &&
	       (!flags || (flags == RENAME_NOREPLACE && !place_type(new))) &&
	       judge_is_guarded(call, new);
}

long review_rename(struct call *call, struct place *old, struct place *new)
{
	const struct reporter reporter = reporter_of(call);
	auto_close int fd = -1;
	int ret;

	/* The review stands in for the user's yes. */
	call->asking.is_required = false;
	ret = judge(call, old, SBX_OP_WRITE, SBX_RIGHT_READ | SBX_RIGHT_WRITE | SBX_RIGHT_NAME,
		    USE_NAME);
	if (ret)
		return ret;
	fd = open_name(old, old->name);
	ret = fd < 0 ? -errno : review(&reporter, new, fd, -1);
	return ret ?: result_of(unlinkat(old->dir_fd, old->name, 0));
}

/* Settings that exist change only by a rename, whose refusal reaches the program. */
bool review_takes_open(struct call *call, struct place *place, int flags)
{
	enum git_file kind = place->dir_fd < 0 ? GIT_FILE_OTHER : git_file_kind(place->name);
	bool replaces = kind >= GIT_FILE_POINTER && place_type(place) == S_IFREG &&
			(flags & (O_TRUNC | O_EXCL)) == O_TRUNC;

	if (!kind || !(flags & O_CREAT) || !(flags & O_ACCMODE) ||
	    (place_type(place) && !replaces) || !judge_is_guarded(call, place))
		return false;
	return kind != GIT_FILE_COMMON ||
	       git_may_share(&(struct git_review){ place->path, .rights = rights_at });
}

/* The command's open file description holds a flock until its last descriptor is closed. */
static int open_draft(struct call *call, int flags, mode_t mode, int *own_fd)
{
	auto_close int fd = -1;
	char name[FD_NAME_SIZE];
	int ret = caller_adopt_umask(&call->caller);

	if (ret)
		return ret;
	*own_fd = open(floor_folders[SBX_FS_TMP], O_TMPFILE | O_RDWR | O_CLOEXEC,
		       mode | S_IRUSR | S_IWUSR);
	if (*own_fd >= 0)
		fd = openat(call->fds_fd, fd_name(name, *own_fd),
			    (flags & (O_ACCMODE | O_APPEND)) | O_CLOEXEC);
	return fd < 0 || flock(fd, LOCK_EX) < 0 ? -errno : take_fd(&fd);
}

/* Programs read these back before they make another call. */
static int make_placeholder(const struct reporter *reporter, const struct place *place, int own_fd,
			    int *lock_fd)
{
	enum git_file kind = git_file_kind(place->name);
	const char *text = kind == GIT_FILE_COMMON ? GIT_COMMON_FOLDER : "";
	struct stat st;

	if (kind == GIT_FILE_POINTER || place_type(place))
		return 0;
	if (kind == GIT_FILE_LOCK) {
		*lock_fd = review(reporter, place, -1, -1);
		return *lock_fd < 0 ? *lock_fd : 0;
	}
	if (fstat(own_fd, &st) < 0)
		return -errno;
	return close_installed(
		install(place, text, strlen(text), st.st_mode & 0666, RENAME_NOREPLACE));
}

static long serve_draft(struct call *call, struct place *place, int flags, mode_t mode,
			struct draft *draft)
{
	const struct reporter reporter = reporter_of(call);
	auto_close int own_fd = -1;
	auto_close int lock_fd = -1;
	auto_close int fd = open_draft(call, flags, mode, &own_fd);
	long ret = fd < 0 ? fd : make_placeholder(&reporter, place, own_fd, &lock_fd);

	if (ret)
		return ret;
	draft->fd = own_fd;
	draft->tid = gettid();
	ret = call_give_fd(call, take_fd(&fd), flags);
	/* A refused lock file is made unreadable, so its rename fails and git sees the error. */
	if (ret == CALL_ANSWERED && !TEMP_FAILURE_RETRY(flock(own_fd, LOCK_SH)) &&
	    review(&reporter, place, own_fd, lock_fd) && lock_fd >= 0)
		fchmod(lock_fd, 0);
	draft->tid = 0;
	return ret;
}

long review_open(struct call *call, struct place *place, int flags, mode_t mode)
{
	bool can_wait = threads_can_spare(++supervisor.waits);
	long ret = -ENFILE;

	draft_count++;
	for (struct draft *draft = drafts; can_wait && draft < drafts + DRAFTS_MAX; draft++) {
		if (pthread_mutex_trylock(&draft->busy))
			continue;
		ret = serve_draft(call, place, flags, mode, draft);
		pthread_mutex_unlock(&draft->busy);
		break;
	}
	draft_count--;
	supervisor.waits--;
	return ret;
}

static bool is_closed(const struct draft *draft, pid_t tid)
{
	auto_close int fd = -1;
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/task/%d/fd/%d", tid, draft->fd);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && !flock(fd, LOCK_SH | LOCK_NB);
}

void supervisor_finish_reviews(void)
{
	for (struct draft *draft = drafts; draft_count && draft < drafts + DRAFTS_MAX; draft++) {
		pid_t tid = draft->tid;

		if (tid)
			call_continue_after_handovers(NULL);
		/* Poll: the next draft could hold `busy` for as long as a command likes. */
		while (tid && draft->tid == tid && is_closed(draft, tid))
			usleep(50);
	}
}

long serve_after_reviews(struct call *call)
{
	return CALL_CONTINUE;
}

/* Resolves the path only if its last name is that of such a file. */
bool review_find(struct call *call, struct place *place, int index, enum find how)
{
	unsigned int dir = call->shape->at[index].dir;
	char path[PATH_MAX];

	place->needs_folder = true;
	return !caller_read_text(&call->caller, call_argument(call, call->shape->at[index].path),
				 path, sizeof(path)) &&
	       git_file_kind(path) != GIT_FILE_OTHER &&
	       !place_find(call, place, dir ? (int)call_argument(call, dir) : AT_FDCWD, path, how,
			   0) &&
	       call_is_pending(call);
}

long serve_reviewed_open(struct call *call)
{
	PLACE(place);
	int flags = call_flags(call);

	return review_find(call, &place, 0, FIND_NOFOLLOW) && review_takes_open(call, &place, flags)
		       ? review_open(call, &place, flags, (mode_t)call_rest(call, 0))
		       : CALL_CONTINUE;
}
