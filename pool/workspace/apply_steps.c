// SPDX-License-Identifier: MIT
#include "pool/workspace/apply_steps.h"

#include <fcntl.h>
#include <string.h>

#include "pool/workspace/changes_scan.h"

/* With more changes, syncing the whole file system once is quicker than syncing each. */
#define SYNC_EACH_MAX 64

struct temporary {
	char name[40];
};

static struct temporary temporary_of(const struct records *journal, const struct record *record)
{
	struct temporary temporary;

	snprintf(temporary.name, sizeof(temporary.name), ".sbx-%016llx-%u",
		 (unsigned long long)journal->token, record->number);
	return temporary;
}

static struct record *record_of(const struct apply *apply, size_t index)
{
	return &apply->journal.items[apply->journal.count - apply->changes->count + index];
}

static bool is_below(const char *path, const char *folder)
{
	size_t size = strlen(folder);

	return !strncmp(path, folder, size) && path[size] == '/';
}

static bool is_folder_mode(const struct change *change)
{
	return change->kind == CHANGE_MODE && S_ISDIR(change->after.mode);
}

static int check(int result)
{
	return result < 0 ? -errno : 0;
}

static int fail(const struct apply *apply, int ret, size_t index)
{
	const struct change *change = &apply->changes->items[index];

	return error_system(apply->err, ret, "cannot %s %s",
			    change->after.mode ? "write" : "delete", change->path);
}

/* Returns the folder that holds PATH, which its owner may write until the trail leaves it. */
static int seek_writable(struct trail *base, const char *path, const char **name)
{
	int fd = trail_seek(base, path, name);

	if (fd < 0 || !faccessat(fd, ".", W_OK, AT_EACCESS))
		return fd;
	return folder_widen(&base->folders[base->depth - 1], S_IWUSR)
		       ?: check(faccessat(fd, ".", W_OK, AT_EACCESS)) ?: fd;
}

/* Emptying a folder changes its times, which must not look like another's work afterwards. */
static int plan_folders(struct apply *apply)
{
	struct records *journal = &apply->journal;
	int ret = 0;

	for (size_t i = 0; !ret && i < apply->changes->count; i++) {
		const struct change *change = &apply->changes->items[i];

		if (S_ISDIR(change->before.mode) && !S_ISDIR(change->after.mode))
			ret = records_add(journal, &(struct record){ change->before, change->before,
								     .path = change->path });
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
	const char *staged = NULL;
	int ret = plan_folders(apply);

	for (size_t i = 0; !ret && i < apply->changes->count; i++) {
		const struct change *change = &apply->changes->items[i];
		struct record record = { { .mode = change->after.mode },
					 change->after,
					 RECORD_PENDING,
					 .path = change->path };

		if (is_folder_mode(change)) {
			record.base.inode = change->before.inode;
		} else if (change->after.mode && !(staged && is_below(change->path, staged))) {
			staged = change->path;
			record.flags |= RECORD_STAGED;
		}
		/* A rename cannot put a folder in a file's place, nor the reverse. */
		if (!change->before.mode ||
		    S_ISDIR(change->before.mode) != S_ISDIR(change->after.mode))
			record.flags |= RECORD_VACANT;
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
	return entry_copy_attributes(from, to, false) ?: check(fchmod(to, mode & ALLPERMS));
}

static int stage_file(int from_fd, const char *from_name, int to_fd, const char *to_name,
		      const struct change *change, bool sync)
{
	struct statx st;
	auto_close int from = entry_open(from_fd, from_name, &st);
	auto_close int to = -1;
	uint64_t used = 0;

	if (from < 0)
		return from;
	to = openat(to_fd, to_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return -errno;
	return entry_copy_data(from, to, st.stx_size, &used, UINT64_MAX)
		       ?: copy_metadata(from, to, &st, change->after.mode)
		       ?: entry_set_times(to, "", &st) ?: sync ? check(fsync(to)) : 0;
}

static int stage_special(int from_fd, const char *from_name, int to_fd, const char *to_name,
			 mode_t mode)
{
	char target[PATH_MAX];

	if (S_ISDIR(mode))
		return check(mkdirat(to_fd, to_name, 0700));
	if (S_ISLNK(mode))
		return entry_read_link(from_fd, from_name, target)
			       ?: check(symlinkat(target, to_fd, to_name));
	return check(mkfifoat(to_fd, to_name, 0600))
		       ?: check(fchmodat(to_fd, to_name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW));
}

/* Where the change INDEX is made, which is the change TOP or lies below it. */
struct place {
	char path[PATH_MAX + sizeof(struct temporary)];
	int from_fd, to_fd;
	const char *from_name, *to_name;
};

static int find_place(struct apply *apply, size_t top, size_t index, struct place *place)
{
	const char *top_path = apply->changes->items[top].path;
	const char *path = apply->changes->items[index].path;
	const char *slash = strrchr(top_path, '/');
	struct temporary temporary = temporary_of(&apply->journal, record_of(apply, top));

	snprintf(place->path, sizeof(place->path), "%.*s%s%s",
		 slash ? (int)(slash + 1 - top_path) : 0, top_path, temporary.name,
		 path + strlen(top_path));
	place->from_fd = trail_seek(&apply->upper, path, &place->from_name);
	if (place->from_fd < 0)
		return place->from_fd;
	place->to_fd = seek_writable(&apply->base, place->path, &place->to_name);
	return place->to_fd < 0 ? place->to_fd : 0;
}

static int stage_entry(struct apply *apply, size_t top, size_t index)
{
	const struct change *change = &apply->changes->items[index];
	struct place at;
	int ret = find_place(apply, top, index, &at);

	if (ret)
		return ret;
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
	struct record *record = record_of(apply, index);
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
			return fail(apply, ret, end);
	} while (++end < changes->count && changes->items[end].after.mode &&
		 is_below(changes->items[end].path, changes->items[top].path));
	while (end-- > top) {
		ret = finish_entry(apply, top, end);
		if (ret)
			return fail(apply, ret, end);
	}
	return 0;
}

static int sync_all(struct apply *apply)
{
	const char *name;
	int fd = trail_seek(&apply->base, ".", &name);
	int ret = fd < 0 ? fd : check(syncfs(fd));

	return ret ? error_system(apply->err, ret, "cannot write the changes to disk") : 0;
}

int apply_stage(struct apply *apply)
{
	for (size_t i = 0; i < apply->changes->count; i++) {
		const struct change *change = &apply->changes->items[i];
		const char *name;
		int ret = change->after.mode ? 0 : seek_writable(&apply->base, change->path, &name);

		if (ret < 0)
			return fail(apply, ret, i);
		ret = record_of(apply, i)->flags & RECORD_STAGED ? stage_tree(apply, i) : 0;
		if (ret)
			return ret;
	}
	return apply->changes->count > SYNC_EACH_MAX ? sync_all(apply) : 0;
}

/* Returns 1 for a conflict. Replacing one name of a file changes the ctime of its others. */
static int verify(struct apply *apply, struct change *change, bool under_way)
{
	struct stamp was = change->before, now;
	int ret = stamp_look(&apply->base, change->path, &now);

	if (under_way && was.links > 1)
		was.ctime_ns = 0;
	if (ret || stamp_matches(&was, &now))
		return ret;
	change->conflict = !was.mode  ? CONFLICT_CREATED
			   : now.mode ? CONFLICT_CHANGED
				      : CONFLICT_DELETED;
	apply->changes->conflict_count++;
	return 1;
}

int apply_verify(struct apply *apply)
{
	for (size_t i = 0; i < apply->changes->count; i++) {
		int ret = verify(apply, &apply->changes->items[i], false);

		if (ret < 0)
			return fail(apply, ret, i);
	}
	return 0;
}

static int rename_to_free_name(int fd, const char *from, const char *to)
{
	int ret = check(renameat2(fd, from, fd, to, RENAME_NOREPLACE));
	struct statx st;

	/* NFS lacks the flag. */
	if (ret == -EINVAL)
		ret = entry_look(fd, to, &st) == -ENOENT ? check(renameat(fd, from, fd, to))
							 : -EEXIST;
	return ret;
}

static int move_addition(struct apply *apply, size_t index, bool back)
{
	const struct record *record = record_of(apply, index);
	struct temporary temporary;
	const char *name;
	int fd;

	if (apply->changes->items[index].kind != CHANGE_ADDED || !(record->flags & RECORD_STAGED))
		return 0;
	temporary = temporary_of(&apply->journal, record);
	fd = seek_writable(&apply->base, record->path, &name);
	return fd < 0 ? fd
		      : rename_to_free_name(fd, back ? name : temporary.name,
					    back ? temporary.name : name);
}

/* Only new names need room, so they go first, while all can still be taken back. */
static int commit_additions(struct apply *apply)
{
	for (size_t i = 0; i < apply->changes->count; i++) {
		int ret = move_addition(apply, i, false);

		if (!ret)
			continue;
		for (size_t done = i; done--;)
			apply->partial |= move_addition(apply, done, true) < 0;
		if (ret == -EEXIST && verify(apply, &apply->changes->items[i], true) > 0)
			return 0;
		return fail(apply, ret, i);
	}
	return 0;
}

static int set_folder_mode(struct trail *base, const char *path, mode_t mode)
{
	auto_folder struct folder folder = { .fd = -1 };
	const char *name;
	int ret = trail_seek(base, path, &name);

	ret = ret < 0 ? ret : folder_enter(&folder, ret, name) ?: entry_chmod(folder.fd, mode);
	if (ret)
		return ret;
	folder.widened = false;
	if (!strcmp(path, "."))
		base->folders[0].widened = false;
	/* To other sandboxes, a new ctime alone would look like a rename. */
	futimens(folder.fd, NULL);
	return 0;
}

static int commit_change(struct apply *apply, size_t index)
{
	const struct change *change = &apply->changes->items[index];
	const struct record *record = record_of(apply, index);
	struct temporary temporary = temporary_of(&apply->journal, record);
	const char *name;
	int fd, ret = 0;

	if (is_folder_mode(change))
		return set_folder_mode(&apply->base, change->path, change->after.mode);
	fd = seek_writable(&apply->base, change->path, &name);
	if (fd < 0)
		return fd;
	if (!change->after.mode || record->flags & RECORD_VACANT)
		ret = check(unlinkat(fd, name, S_ISDIR(change->before.mode) ? AT_REMOVEDIR : 0));
	return ret || !change->after.mode ? ret : check(renameat(fd, temporary.name, fd, name));
}

/* The baseline must not reach the disk before what it describes. */
static int sync_folders(struct apply *apply)
{
	if (apply->changes->count > SYNC_EACH_MAX)
		return sync_all(apply);
	for (size_t i = 0; i < apply->changes->count; i++) {
		const char *name;
		int fd = trail_seek(&apply->base, apply->changes->items[i].path, &name);

		if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
			return fail(apply, errno, i);
	}
	return 0;
}

/* Backwards, so that a folder comes after what it holds. */
int apply_commit(struct apply *apply)
{
	struct changes *changes = apply->changes;
	int ret = commit_additions(apply);

	if (ret || changes->conflict_count)
		return ret;
	apply->partial = true;
	for (size_t i = changes->count; i--;) {
		if (changes->items[i].kind == CHANGE_ADDED)
			continue;
		ret = verify(apply, &changes->items[i], true) ?: commit_change(apply, i);
		if (ret)
			return ret < 0 ? fail(apply, ret, i) : 0;
	}
	return sync_folders(apply);
}

static int remove_temporary(struct trail *base, const struct records *journal,
			    const struct record *record)
{
	struct temporary temporary = temporary_of(journal, record);
	const char *name;
	struct statx st;
	int fd = trail_seek(base, record->path, &name);

	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ||
	    (fd >= 0 && entry_look(fd, temporary.name, &st) == -ENOENT))
		return 0;
	fd = seek_writable(base, record->path, &name);
	return fd < 0 ? fd : tree_remove(fd, temporary.name, NULL);
}

static int narrow_again(int base_fd, const struct record *record)
{
	auto_trail struct trail base = { base_fd };
	mode_t mode = record->base.mode;
	struct stamp now;
	int ret = stamp_look(&base, record->path, &now);

	if (ret || !stamp_matches(&record->base, &now) || now.mode == mode ||
	    (now.mode & ~(S_IRWXU & ~mode)) != mode)
		return ret;
	return set_folder_mode(&base, record->path, mode);
}

int apply_clean(int base_fd, const struct records *journal, struct sbx_error *err)
{
	auto_trail struct trail base = { base_fd };

	/* The folders' records come first, so they are reached last. */
	for (size_t i = journal->count; i--;) {
		const struct record *record = &journal->items[i];
		int ret = record->flags & RECORD_STAGED ? remove_temporary(&base, journal, record)
							: 0;

		if (record->flags & RECORD_NARROW) {
			trail_done(&base);
			ret = narrow_again(base_fd, record);
		}
		if (ret)
			return error_system(err, ret, "cannot clear up an unfinished apply at %s",
					    record->path);
	}
	return 0;
}
