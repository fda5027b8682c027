// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "workspace/overlay/apply_steps.h"
#include "workspace/overlay/changes_scan.h"

static int mark(struct apply *apply, struct change *change, const char *conflict)
{
	apply->changes->conflict_count += !change->conflict;
	change->conflict = conflict;
	return 1;
}

/*
 * Returns a lease on the file at PATH, which keeps writers waiting, or -EAGAIN if one has it open.
 * Another's file, and some file systems, give none.
 */
static int take_lease(struct dir_cursor *base, const char *path)
{
	const char *name;
	struct statx st;
	int folder = dir_cursor_seek(base, path, &name);
	auto_close int fd = folder < 0 ? folder : entry_open_as_is(folder, name, &st);

	/* The usual signal for a writer's arrival would end this process. */
	if (fd >= 0 && (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0))
		return -errno;
	return take_fd(&fd);
}

/* Closing is not enough if another thread has forked meanwhile. */
static void drop_lease(int *fd)
{
	if (*fd >= 0)
		fcntl(*fd, F_SETLEASE, F_UNLCK);
	close_fd(fd);
}
#define auto_lease auto_cleanup(drop_lease)

static int lease_for(struct apply *apply, const struct change *change, const char *path)
{
	return S_ISREG(change->before.mode) ? take_lease(&apply->base, path) : -EBADFD;
}

/* Returns 1 for a conflict. Renaming one name of a file changes the ctime of them all. */
static int compare(struct apply *apply, struct change *change, const char *path, int lease,
		   bool renamed)
{
	struct stamp was = change->before, now;
	int ret = stamp_look(&apply->base, path, &now);

	was.ctime_ns = renamed ? 0 : was.ctime_ns;
	if (ret)
		return ret;
	if (!stamp_matches(&was, &now))
		return mark(apply, change, changes_name_conflict(&was, &now));
	if (lease == -EAGAIN || (lease >= 0 && fcntl(lease, F_GETLEASE) != F_RDLCK))
		return mark(apply, change, CONFLICT_OPEN);
	return 0;
}

static int verify(struct apply *apply, struct change *change, const char *path, bool renamed)
{
	auto_lease int lease = lease_for(apply, change, path);

	return compare(apply, change, path, lease, renamed);
}

int apply_verify(struct apply *apply)
{
	for (size_t i = 0; i < apply->changes->count; i++) {
		struct change *change = &apply->changes->items[i];
		int ret = verify(apply, change, change->path, false);

		if (ret < 0)
			return apply_fail(apply, ret, i);
	}
	return 0;
}

static int move(struct apply *apply, const struct record *record, bool back)
{
	struct temporary temporary = temporary_of(&apply->journal, record);
	const char *name;
	int fd = apply_seek(&apply->base, record->path, &name);

	if (fd < 0)
		return fd;
	if (record->flags & RECORD_STAGED && record->flags & RECORD_DISPLACES)
		return apply_exchange(fd, temporary.name, name);
	return back == !(record->flags & RECORD_STAGED) ? apply_rename(fd, temporary.name, name)
							: apply_rename(fd, name, temporary.name);
}

/* A writer that comes meanwhile waits for the lease, and by then has its file back in place. */
static int swap(struct apply *apply, size_t index)
{
	struct change *change = &apply->changes->items[index];
	const struct record *record = apply_record(apply, index);
	auto_lease int lease = lease_for(apply, change, change->path);
	int ret = compare(apply, change, change->path, lease, change->before.links > 1)
			  ?: move(apply, record, false);
	struct moved old;

	if (ret == -EEXIST || ret == -ENOENT)
		return mark(apply, change, ret == -EEXIST ? CONFLICT_CREATED : CONFLICT_DELETED);
	if (ret || !(record->flags & RECORD_DISPLACES))
		return ret;
	apply_locate(&apply->journal, record, record->path, &old);
	ret = compare(apply, change, old.path, lease, true);
	if (ret)
		move(apply, record, true);
	return ret;
}

/* For a writer that had found the file before it moved, and for what was done inside a folder. */
static int verify_displaced(struct apply *apply, size_t top)
{
	struct changes *changes = apply->changes;
	const struct record *record = apply_record(apply, top);
	size_t end = top;
	struct moved old;
	long ret;

	do {
		struct change *change = &changes->items[end];

		apply_locate(&apply->journal, record, change->path, &old);
		ret = verify(apply, change, old.path, end == top || change->before.links > 1);
	} while (!ret && ++end < changes->count && changes->items[end].before.mode &&
		 apply_is_below(changes->items[end].path, record->path));
	if (ret || !S_ISDIR(changes->items[top].before.mode))
		return (int)ret;
	apply_locate(&apply->journal, record, record->path, &old);
	ret = apply_count(&apply->base, old.path);
	if (ret < 0)
		return (int)ret;
	return (size_t)ret < end - top ? 0 : mark(apply, &changes->items[top], CONFLICT_CHANGED);
}

static int sync_folders(struct apply *apply)
{
	int ret = apply->changes->count > SYNC_EACH_MAX ? tree_sync_all(apply->base.root_fd) : 0;

	for (size_t i = 0;
	     !ret && apply->changes->count <= SYNC_EACH_MAX && i < apply->changes->count; i++) {
		const char *name;
		int fd = dir_cursor_seek(&apply->base, apply->changes->items[i].path, &name);

		ret = fd >= 0 && fsync(fd) < 0 && errno != EINVAL ? -errno : 0;
	}
	return ret ? error_system(apply->err, ret, "cannot write the changes to disk") : 0;
}

/* Takes STEP for each record with one of FLAGS. Returns 1 at a conflict. */
static int for_each(struct apply *apply, uint32_t flags,
		    int (*step)(struct apply *apply, size_t index))
{
	for (size_t i = 0; i < apply->changes->count; i++) {
		int ret = apply_record(apply, i)->flags & flags ? step(apply, i) : 0;

		if (ret)
			return ret < 0 ? apply_fail(apply, ret, i) : ret;
	}
	return 0;
}

int apply_swap(struct apply *apply)
{
	int ret = for_each(apply, RECORD_ADDS | RECORD_DISPLACES, swap);

	ret = ret ?: sync_folders(apply);
	ret = ret ?: for_each(apply, RECORD_DISPLACES, verify_displaced);
	return ret < 0 ? ret : 0;
}
