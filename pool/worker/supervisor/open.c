// SPDX-License-Identifier: MIT
/* Opening a file, or making one, and handing the caller the descriptor. */
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/landlock_abi.h"
#include "pool/worker/supervisor/handlers.h"

/* How often to retry when a name appears between the look-up and the creation. */
#define ATTEMPTS_MAX 64
#define HOW_SIZE_MAX 4096
/* All up to O_TMPFILE. */
#define KNOWN_FLAGS ((__O_TMPFILE & ~O_DIRECTORY) * 2 - 1)
#define CONTROLLING_TERMINAL makedev(5, 0)
#define PTS_MAJOR 136

struct opening {
	struct call *call;
	struct place *place;
	int flags;
	mode_t mode;
	uint64_t resolve;
	bool flags_are_fixed; /* they came in a register, where no other thread can change them */
};

static bool is_tmpfile(int flags)
{
	return (flags & O_TMPFILE) == O_TMPFILE;
}

/* Mode 3 opens for ioctls only, and the kernel asks for both permissions too. */
static unsigned int rights_for(int flags)
{
	int mode = flags & O_ACCMODE;

	return (mode != O_WRONLY ? SBX_RIGHT_READ : 0) |
	       (mode != O_RDONLY || flags & O_TRUNC ? SBX_RIGHT_WRITE : 0);
}

static enum sbx_op op_for(int flags)
{
	return rights_for(flags) & SBX_RIGHT_WRITE ? SBX_OP_WRITE : SBX_OP_READ;
}

/* No terminal may become the worker's own. */
static long open_own(const struct opening *opening, int dir_fd, const char *name, int flags)
{
	return result_of(openat(dir_fd, name, flags | O_NOCTTY | O_CLOEXEC, opening->mode));
}

static long create(const struct opening *opening)
{
	struct place *place = opening->place;
	int ret;

	if (place_has_slash(place))
		return -EISDIR;
	ret = judge_creation(opening->call, place, S_IFREG);
	ret = ret ?: caller_adopt_umask(&opening->call->caller);
	return ret ?: open_own(opening, place->dir_fd, place->name, opening->flags | O_EXCL);
}

/* It is judged as a name in the folder, like the one that the kernel makes up for it. */
static long create_unnamed(const struct opening *opening)
{
	struct place *place = opening->place;
	int ret;

	close_fd(&place->dir_fd);
	place->dir_fd = take_fd(&place->fd);
	place->st.stx_mode = 0;
	strcpy(place->name, "#0");
	ret = judge_creation(opening->call, place, S_IFREG);
	ret = ret ?: caller_adopt_umask(&opening->call->caller);
	return ret ?: open_own(opening, place->dir_fd, ".", opening->flags);
}

static long reopen(void *context)
{
	const struct opening *opening = context;
	char name[FD_NAME_SIZE];

	return open_own(opening, opening->call->fds_fd, fd_name(name, opening->place->fd),
			opening->flags & ~(O_CREAT | O_EXCL | O_NOFOLLOW));
}

/* Opens the caller's terminal: /dev/tty would give the supervisor's own. */
static long open_terminal(const struct opening *opening)
{
	dev_t terminal = caller_terminal(&opening->call->caller);
	char path[32];

	if (major(terminal) != PTS_MAJOR)
		return -ENXIO;
	snprintf(path, sizeof(path), "/dev/pts/%u", minor(terminal));
	return open_own(opening, AT_FDCWD, path, opening->flags & ~(O_CREAT | O_EXCL));
}

/*
 * Output may go to a file that Landlock keeps the supervisor from opening. Then the caller gets a
 * duplicate of its own descriptor.
 */
static long share_held(const struct opening *opening)
{
	auto_close int fd =
		judge_find_held(opening->call, opening->place, rights_for(opening->flags));
	bool regular = place_type(opening->place) == S_IFREG;

	if (fd < 0)
		return -EACCES;
	if (regular && opening->flags & O_TRUNC && ftruncate(fd, 0) < 0)
		return -errno;
	if (regular && opening->flags & (O_TRUNC | O_APPEND))
		lseek(fd, 0, SEEK_END);
	return take_fd(&fd);
}

/* What the kernel would answer before it asks a security module. */
static int check_type(const struct place *place, int flags)
{
	mode_t type = place_type(place);

	if (flags & O_CREAT && flags & O_EXCL)
		return -EEXIST;
	if (flags & O_DIRECTORY && type != S_IFDIR)
		return -ENOTDIR;
	if (type == S_IFLNK)
		return -ELOOP;
	if (type == S_IFDIR && !is_tmpfile(flags) &&
	    (flags & O_CREAT || rights_for(flags) & SBX_RIGHT_WRITE))
		return -EISDIR;
	if (flags & O_CREAT && (type == S_IFREG || type == S_IFIFO) && place_is_planted(place))
		return -EACCES;
	return 0;
}

static long open_existing(struct opening *opening)
{
	struct place *place = opening->place;
	int flags = opening->flags, mode = flags & O_ACCMODE;
	mode_t type = place_type(place);
	long ret = check_type(place, flags);

	if (ret || is_tmpfile(flags))
		return ret ?: create_unnamed(opening);
	/* These devices are all that the command's own domain lets it open for writing. */
	if (judge_is_own_device(place) && opening->flags_are_fixed &&
	    (mode == O_WRONLY || mode == O_RDWR))
		return CALL_CONTINUE;
	if (type == S_IFCHR && place_device_number(place) == CONTROLLING_TERMINAL)
		return open_terminal(opening);
	ret = judge(opening->call, place, op_for(flags),
		    rights_for(flags) | (op_for(flags) == SBX_OP_WRITE ? SBX_RIGHT_FILL : 0),
		    USE_CONTENT);
	if (ret)
		return ret;
	if (judge_is_own_device(place))
		return reopen(opening);
	ret = type == S_IFIFO || type == S_IFCHR ? call_wait(opening->call, reopen, opening)
						 : reopen(opening);
	return ret == -EACCES && place->failure ? share_held(opening) : ret;
}

static long open_once(struct opening *opening, int dir, const char *path)
{
	int flags = opening->flags;
	bool exclusive = flags & O_CREAT && flags & O_EXCL;
	enum find how = exclusive || flags & O_NOFOLLOW ? FIND_NOFOLLOW : FIND_FOLLOW;
	long ret;

	place_done(opening->place);
	opening->place->needs_folder = flags & O_CREAT;
	/* The kernel refuses that before it looks the last name up. */
	if (flags & O_CREAT && *path && path[strlen(path) - 1] == '/' && !opening->resolve)
		return find_path(opening->call, opening->place, dir, path, FIND_NAME, SBX_OP_WRITE)
			       ?: exclusive && place_is_dots(opening->place) ? -EEXIST
									     : -EISDIR;
	if (opening->resolve)
		ret = place_find(opening->call, opening->place, dir, path, how, opening->resolve);
	else
		ret = find_path(opening->call, opening->place, dir, path, how,
				flags & O_CREAT ? SBX_OP_WRITE : op_for(flags));
	if (ret || (opening->resolve && !call_is_pending(opening->call)))
		return ret ?: -ESRCH;
	if (review_takes_open(opening->call, opening->place, flags))
		return review_open(opening->call, opening->place, flags, opening->mode);
	if (opening->place->fd >= 0)
		return open_existing(opening);
	if (!(flags & O_CREAT))
		return -ENOENT;
	ret = create(opening);
	return ret == -EEXIST && !exclusive ? -EAGAIN : ret;
}

/* Whether Landlock alone refuses all that swapped arguments could ask for and must not get. */
static bool is_left_to_landlock(const struct opening *opening)
{
	return !(supervisor.flags & SPEC_SUPERVISE_READS) &&
	       op_for(opening->flags) == SBX_OP_READ && !(opening->flags & O_CREAT) &&
	       (opening->flags_are_fixed ||
		supervisor.setting.landlock_abi >= LANDLOCK_ABI_TRUNCATE);
}

/* Whether, by its last name, PATH could be a folder above an OMIT_UNLISTED, which has no rule. */
static bool may_be_unlisted(const char *path)
{
	const struct spec *spec = supervisor.setting.spec;
	size_t end = strlen(path), size;
	const char *name;

	while (end && path[end - 1] == '/')
		end--;
	for (size = 0; size < end && path[end - size - 1] != '/';)
		size++;
	name = path + end - size;
	if (strspn(name, ".") >= size)
		return true;
	for (const struct step *step = spec_find_step(spec, STEP_OMIT);
	     step && step->kind == STEP_OMIT && step->flags & OMIT_UNLISTED;
	     step = spec_next_step(spec, step))
		if (memmem(step->path, strrchr(step->path, '/') - step->path, name, size))
			return true;
	return false;
}

static long open_for_caller(struct opening *opening)
{
	struct call *call = opening->call;
	unsigned int position = call->shape->at[0].dir;
	int dir = position ? (int)call_argument(call, position) : AT_FDCWD;
	char path[PATH_MAX];
	long ret = caller_read_text(&call->caller, call_argument(call, call->shape->at[0].path),
				    path, sizeof(path));

	if (ret)
		return ret;
	if (is_left_to_landlock(opening) &&
	    !(opening->flags & O_DIRECTORY && may_be_unlisted(path)))
		return CALL_CONTINUE;
	ret = -EAGAIN;
	for (int attempt = 0; ret == -EAGAIN && attempt < ATTEMPTS_MAX; attempt++)
		ret = open_once(opening, dir, path);
	/* First, since the caller may go on to remove the file, and count on its being gone. */
	place_done(opening->place);
	return ret < 0 ? ret : call_give_fd(call, (int)ret, opening->flags);
}

long serve_open(struct call *call)
{
	PLACE(place);
	struct opening opening = { call, &place, call_flags(call), (mode_t)call_rest(call, 0),
				   .flags_are_fixed = true };

	return open_for_caller(&opening);
}

long serve_openat2(struct call *call)
{
	PLACE(place);
	union {
		struct open_how how;
		char bytes[HOW_SIZE_MAX];
	} given;
	uint64_t size = call_rest(call, 1);
	struct opening opening = { call, &place };
	int ret;

	if (size < sizeof(given.how) || size > sizeof(given))
		return size > sizeof(given) ? -E2BIG : -EINVAL;
	ret = caller_read(&call->caller, call_rest(call, 0), &given, size);
	if (ret)
		return ret;
	/* Newer flags look unknown. The kernel checks the rest before it looks at the path. */
	if (given.how.flags & ~(uint64_t)KNOWN_FLAGS)
		return -EINVAL;
	if (syscall(SYS_openat2, AT_FDCWD, "", &given, size) < 0 && errno != ENOENT)
		return -errno;
	opening.flags = (int)given.how.flags;
	opening.mode = given.how.mode;
	opening.resolve = given.how.resolve;
	/* An O_PATH descriptor cannot be handed over. Programs fall back to openat(). */
	if (opening.flags & O_PATH)
		return is_left_to_landlock(&opening) ? CALL_CONTINUE : -ENOSYS;
	return open_for_caller(&opening);
}
