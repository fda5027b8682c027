// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "workspace/overlay/apply_steps.h"

static bool is_folder_mode(const struct change *change)
{
	return change->kind == CHANGE_MODE && S_ISDIR(change->after.mode);
}

/* The record's size of UINT64_MAX matches no file in the overlay. */
static int plan_file(struct records *journal, const struct change *change)
{
	struct record record = { change->before,
				 { .mode = change->before.mode, .size = UINT64_MAX },
				 RECORD_DISPLACED,
				 .path = change->path };

	record.base.ctime_ns = 0;
	return records_add(journal, &record);
}

/* Moving an entry changes its times, which must not look like another's work afterwards. */
static int plan_displaced(struct apply *apply)
{
	struct records *journal = &apply->journal;
	int ret = 0;

	for (size_t i = 0; !ret && i < apply->changes->count; i++) {
		const struct change *change = &apply->changes->items[i];

		if (S_ISDIR(change->before.mode) && !S_ISDIR(change->after.mode))
			ret = records_add(journal, &(struct record){ change->before, change->before,
								     .path = change->path });
		else if (change->before.mode && !S_ISDIR(change->before.mode))
			ret = plan_file(journal, change);
	}
	for (size_t i = 0; i < journal->count; i++) {
		struct record *record = &journal->items[i];

		if (S_ISDIR(record->base.mode) && (record->base.mode & S_IRWXU) != S_IRWXU)
			record->flags |= RECORD_NARROW;
	}
	return ret;
}

int apply_plan(struct apply *apply)
{
	const char *top = NULL;
	int ret = plan_displaced(apply);

	for (size_t i = 0; !ret && i < apply->changes->count; i++) {
		const struct change *change = &apply->changes->items[i];
		struct record record = { { .mode = change->after.mode },
					 change->after,
					 RECORD_PENDING,
					 .path = change->path };

		if (is_folder_mode(change)) {
			record.base.inode = change->before.inode;
			record.flags |= RECORD_SETS_MODE;
		} else if (!top || !apply_is_below(change->path, top)) {
			top = change->path;
			record.flags |= change->after.mode ? RECORD_STAGED : 0;
			record.flags |= change->before.mode ? RECORD_DISPLACES : RECORD_ADDS;
		}
		if (change->opaque)
			record.flags |= is_folder_mode(change) ? RECORD_OPAQUE_NEXT : RECORD_OPAQUE;
		ret = records_add(&apply->journal, &record);
	}
	return ret ? error_memory(apply->err) : 0;
}

/* A group that the user is not in cannot be given, and the file system may keep none. */
static int copy_metadata(int from, int to, const struct statx *st, mode_t mode)
{
	if (fchown(to, -1, st->stx_gid) < 0 && errno == EDQUOT)
		return -errno;
	return entry_copy_attributes(from, to, false)
		       ?: result_or_errno(fchmod(to, mode & ALLPERMS));
}

static int stage_file(int from_fd, const char *from_name, int to_fd, const char *to_name,
		      const struct change *change, bool sync)
{
	struct statx st;
	auto_close int from = entry_open(from_fd, from_name, &st);
	auto_close int to = -1;
	uint64_t used = 0;
	int ret;

	if (from < 0)
		return from;
	to = openat(to_fd, to_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return -errno;
	ret = entry_copy_data(from, to, st.stx_size, &used, UINT64_MAX);
	ret = ret ?: copy_metadata(from, to, &st, change->after.mode);
	ret = ret ?: entry_set_times(to, "", &st);
	if (ret || !sync)
		return ret;
	return result_or_errno(fsync(to));
}

static int stage_special(int from_fd, const char *from_name, int to_fd, const char *to_name,
			 mode_t mode)
{
	char target[PATH_MAX];

	if (S_ISDIR(mode))
		return result_or_errno(mkdirat(to_fd, to_name, 0700));
	if (S_ISLNK(mode))
		return entry_read_link(from_fd, from_name, target)
			       ?: result_or_errno(symlinkat(target, to_fd, to_name));
	if (mkfifoat(to_fd, to_name, 0600) < 0)
		return -errno;
	return result_or_errno(fchmodat(to_fd, to_name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW));
}

/* Where the change INDEX is made, which is the change TOP or lies below it. */
struct place {
	struct moved to;
	int from_fd, to_fd;
	const char *from_name, *to_name;
};

static int find_place(struct apply *apply, size_t top, size_t index, struct place *place)
{
	const char *path = apply->changes->items[index].path;

	apply_locate(&apply->journal, apply_record(apply, top), path, &place->to);
	place->from_fd = dir_cursor_seek(&apply->upper, path, &place->from_name);
	if (place->from_fd < 0)
		return place->from_fd;
	place->to_fd = apply_seek(&apply->base, place->to.path, &place->to_name);
	return place->to_fd < 0 ? place->to_fd : 0;
}

static int link_file(const struct place *at, mode_t mode)
{
	struct statx st;
	auto_close int fd = entry_open(at->from_fd, at->from_name, &st);

	if (fd < 0)
		return fd;
	fremovexattr(fd, OVERLAY_ATTRIBUTE "origin");
	if (fchmod(fd, mode & ALLPERMS) < 0 || fsync(fd) < 0)
		return -errno;
	return result_or_errno(linkat(at->from_fd, at->from_name, at->to_fd, at->to_name, 0));
}

static int stage_entry(struct apply *apply, size_t top, size_t index)
{
	const struct change *change = &apply->changes->items[index];
	struct place at;
	int ret = find_place(apply, top, index, &at);

	if (ret)
		return ret;
	if (S_ISREG(change->after.mode) && apply->links && !link_file(&at, change->after.mode))
		return 0;
	if (S_ISREG(change->after.mode))
		return stage_file(at.from_fd, at.from_name, at.to_fd, at.to_name, change,
				  apply->changes->count <= SYNC_EACH_MAX);
	return stage_special(at.from_fd, at.from_name, at.to_fd, at.to_name, change->after.mode);
}

static int finish_folder(const struct place *at, mode_t mode)
{
	auto_folder struct folder from = { .fd = -1 };
	auto_folder struct folder to = { .fd = -1 };
	struct statx st;
	int ret = entry_look(at->from_fd, at->from_name, &st)
			  ?: folder_enter(&from, at->from_fd, at->from_name)
			  ?: folder_enter(&to, at->to_fd, at->to_name);

	to.widened = false;
	return ret ?: copy_metadata(from.fd, to.fd, &st, mode);
}

static int finish_entry(struct apply *apply, size_t top, size_t index)
{
	struct record *record = apply_record(apply, index);
	struct place at;
	struct statx st;
	int ret = find_place(apply, top, index, &at);

	if (!ret && S_ISDIR(record->upper.mode))
		ret = finish_folder(&at, record->upper.mode);
	ret = ret ?: entry_look(at.to_fd, at.to_name, &st);
	if (ret)
		return ret;
	record->base = stamp_from(&st);
	record->base.ctime_ns = 0; /* the rename will set it */
	return 0;
}

/* A folder gets its mode once it is filled. */
static int stage_tree(struct apply *apply, size_t top)
{
	const struct changes *changes = apply->changes;
	size_t end = top;
	int ret;

	do {
		ret = stage_entry(apply, top, end);
		if (ret)
			return apply_fail(apply, ret, end);
	} while (++end < changes->count && changes->items[end].after.mode &&
		 apply_is_below(changes->items[end].path, changes->items[top].path));
	while (end-- > top) {
		ret = finish_entry(apply, top, end);
		if (ret)
			return apply_fail(apply, ret, end);
	}
	return 0;
}

int apply_stage(struct apply *apply)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < apply->changes->count; i++)
		ret = apply_record(apply, i)->flags & RECORD_STAGED ? stage_tree(apply, i) : 0;
	if (ret || apply->changes->count <= SYNC_EACH_MAX)
		return ret;
	ret = tree_sync_all(apply->base.root_fd);
	return ret ? error_system(apply->err, ret, "cannot write the changes to disk") : 0;
}
