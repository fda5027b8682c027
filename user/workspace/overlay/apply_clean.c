// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>

#include "workspace/overlay/apply_steps.h"

static int set_folder_mode(struct dir_cursor *base, const char *path, mode_t mode)
{
	auto_folder struct folder folder = { .fd = -1 };
	const char *name;
	int ret = dir_cursor_seek(base, path, &name);

	if (ret < 0)
		return ret;
	ret = folder_enter(&folder, ret, name) ?: entry_chmod(folder.fd, mode);
	if (ret)
		return ret;
	folder.widened = false;
	if (!strcmp(path, "."))
		base->folders[0].widened = false;
	/* To other sandboxes, a new ctime alone would look like a rename. */
	futimens(folder.fd, NULL);
	fsync(folder.fd);
	return 0;
}

static int narrow_again(int base_fd, const struct record *record)
{
	auto_dir_cursor struct dir_cursor base = { base_fd };
	mode_t mode = record->base.mode;
	struct stamp now;
	int ret = stamp_look(&base, record->path, &now);

	if (ret || !stamp_matches(&record->base, &now) || now.mode == mode ||
	    (now.mode & ~(S_IRWXU & ~mode)) != mode)
		return ret;
	return set_folder_mode(&base, record->path, mode);
}

struct cleaning {
	struct dir_cursor base;
	const struct records *journal;
	struct buffer *kept;
};

/* Whether the real folder has at RECORD's path what was staged, and nobody has changed that. */
static bool is_as_staged(struct cleaning *cleaning, const struct record *record)
{
	const struct record *end = cleaning->journal->items + cleaning->journal->count,
			    *it = record;
	struct stamp now;

	do {
		if (stamp_look(&cleaning->base, it->path, &now) || !stamp_matches(&it->base, &now))
			return false;
	} while (++it < end && it->base.mode && apply_is_below(it->path, record->path));
	return !S_ISDIR(record->base.mode) ||
	       apply_count(&cleaning->base, record->path) == it - record - 1;
}

/* Keeps the file under another name, because something has since been written at its own. */
static int keep_beside(struct cleaning *cleaning, const struct record *record, int fd,
		       const char *name)
{
	struct temporary temporary = temporary_of(cleaning->journal, record);
	char beside[NAME_MAX + 1];
	int ret;

	snprintf(beside, sizeof(beside), "%.200s.sbx-kept-%u-%x", name, record->number,
		 (uint16_t)cleaning->journal->token);
	ret = apply_rename(fd, temporary.name, beside);
	if (!ret && !cleaning->kept->size)
		buffer_printf(cleaning->kept, "%.*s%s", (int)(name - record->path), record->path,
			      beside);
	return ret;
}

/* Leaves at the temporary name only what was staged. */
static int take_back(struct cleaning *cleaning, const struct record *record)
{
	struct temporary temporary = temporary_of(cleaning->journal, record);
	bool is_ours = record->base.inode && is_as_staged(cleaning, record);
	const char *name;
	struct statx st;
	int fd = apply_seek(&cleaning->base, record->path, &name);
	int ret = fd;

	if (fd >= 0)
		ret = apply_mend_exchange(fd, temporary.name, name)
			      ?: entry_look(fd, temporary.name, &st);
	if (ret == -ENOENT && is_ours && record->flags & RECORD_ADDS)
		return apply_rename(fd, name, temporary.name);
	if (ret || !(record->flags & RECORD_DISPLACES) ||
	    (record->flags & RECORD_STAGED &&
	     (!record->base.inode || record->base.inode == st.stx_ino)))
		return ret;
	ret = is_ours ? apply_exchange(fd, temporary.name, name)
		      : apply_rename(fd, temporary.name, name);
	return ret == -EEXIST ? keep_beside(cleaning, record, fd, name) : ret;
}

static int clean_name(struct cleaning *cleaning, const struct record *record, bool committed)
{
	struct temporary temporary = temporary_of(cleaning->journal, record);
	int ret = committed ? 0 : take_back(cleaning, record);
	const char *name;
	int fd = ret ?: apply_seek(&cleaning->base, record->path, &name);

	/* If the folder is gone or not writable, the apply cannot have left anything in it. */
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP || fd == -EACCES || fd == -EROFS)
		return 0;
	return fd < 0 ? fd : tree_remove(fd, temporary.name, NULL);
}

static int set_mode(int base_fd, const struct record *record)
{
	auto_dir_cursor struct dir_cursor base = { base_fd };
	struct stamp now;
	int ret = stamp_look(&base, record->path, &now);

	if (ret || !stamp_matches(&record->base, &now))
		return ret;
	return set_folder_mode(&base, record->path, record->base.mode);
}

static int clean_step(struct cleaning *cleaning, const struct record *record, uint32_t step,
		      bool committed)
{
	if (step == RECORD_NARROW)
		return narrow_again(cleaning->base.root_fd, record);
	if (step == RECORD_SETS_MODE)
		return committed ? set_mode(cleaning->base.root_fd, record) : 0;
	return clean_name(cleaning, record, committed);
}

int apply_clean(int base_fd, const struct records *journal, bool committed, struct buffer *kept,
		struct sbx_error *err)
{
	static const uint32_t steps[] = { RECORD_STAGED | RECORD_DISPLACES, RECORD_NARROW,
					  RECORD_SETS_MODE };
	struct cleaning cleaning = { { base_fd }, journal, kept };
	int ret = 0;

	for (size_t step = 0; !ret && step < ARRAY_SIZE(steps); step++) {
		/* Backwards, so that a folder comes after what it holds. */
		for (size_t i = journal->count; !ret && i--;) {
			const struct record *record = &journal->items[i];

			if (record->flags & steps[step])
				ret = clean_step(&cleaning, record, steps[step], committed);
			if (ret)
				ret = error_system(err, ret, "cannot clear up after an apply at %s",
						   record->path);
		}
		dir_cursor_done(&cleaning.base);
	}
	/* What was taken back reaches the disk before the journal goes. */
	if (!ret && !committed)
		tree_sync_all(base_fd);
	return ret;
}
