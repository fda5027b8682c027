// SPDX-License-Identifier: MIT
/*
 * Walks the upper folder, and the real one only where the sandbox wrote or deleted. A path with a
 * record is judged against that, and any other against the inventory. Where that has no list, all
 * that is known is when the sandbox started.
 */
#include "workspace/overlay/changes_scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "protocol/spec.h"
#include "workspace/inventory.h"

/* Of all the paths together. */
#define PATH_BYTES_MAX (256U << 20)
/* The coarsest times that a file system keeps. */
#define COARSE_SECONDS 2

struct scan {
	struct inventory inventory;
	struct records known;
	struct records opened; /* real folders that had to be opened up */
	struct records *agreed;
	struct changes *changes;
	struct buffer path;
	size_t visits;
	size_t path_bytes;
};

/* A folder, which either side may lack. */
struct level {
	struct folder upper;
	struct folder base;
	int depth;
	bool hides;		  /* nothing of the real folder shows through */
	bool touched;		  /* the real folder's entries changed since the start */
	bool touched_since_apply; /* and since the last apply */
	const char *inherited;	  /* the conflict of all below that has no record */
	struct inventory_match at_start;
};

/* One name in it. */
struct pair {
	const struct level *level;
	const char *name;
	const struct record *record;
	struct inventory_match at_start;
	struct statx upper_st, base_st;
	struct stamp upper, base;
	bool whiteout;
};

static bool is_since_start(const struct scan *scan, struct statx_timestamp time)
{
	time.tv_sec += time.tv_nsec ? 0 : COARSE_SECONDS;
	return time_ns(time) > scan->known.start_ns;
}

static bool is_new(const struct scan *scan, const struct statx *st)
{
	return st->stx_mask & STATX_BTIME && is_since_start(scan, st->stx_btime);
}

/*
 * Whether an older folder was moved here, whose files all look untouched. A change of its entries
 * sets both of a folder's times, and a rename only the ctime.
 */
static bool is_moved_in(const struct scan *scan, const struct pair *pair)
{
	if (pair->level->depth && (pair->at_start.listed || is_new(scan, &pair->base_st)))
		return false;
	if (pair->record)
		return !stamp_matches(&pair->record->base, &pair->base);
	return pair->level->touched && is_since_start(scan, pair->base_st.stx_ctime) &&
	       pair->base.ctime_ns != pair->base.mtime_ns;
}

static const char *conflict_of(const struct scan *scan, const struct pair *pair)
{
	struct stamp was = pair->record ? pair->record->base : inventory_stamp(pair->at_start);

	if (pair->record || (pair->at_start.listed && !pair->level->inherited))
		return stamp_matches(&was, &pair->base) ? NULL
							: changes_name_conflict(&was, &pair->base);
	if (pair->level->inherited || !pair->base.mode)
		return pair->level->inherited;
	if (S_ISDIR(pair->base.mode))
		return is_new(scan, &pair->base_st) || is_moved_in(scan, pair) ? CONFLICT_CHANGED
									       : NULL;
	return is_since_start(scan, pair->base_st.stx_ctime) ? CONFLICT_CHANGED : NULL;
}

static char *path_of(const struct scan *scan)
{
	return scan->path.size ? scan->path.data : ".";
}

static int add_change(struct scan *scan, const struct pair *pair, enum change_kind kind,
		      const char *conflict)
{
	struct changes *changes = scan->changes;
	struct change change = { NULL, kind, pair->base, pair->upper, conflict };

	if (!(changes->count & (changes->count - 1))) {
		struct change *grown =
			reallocarray(changes->items, 2 * changes->count + 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		changes->items = grown;
	}
	change.path = strdup(path_of(scan));
	if (!change.path)
		return -ENOMEM;
	changes->items[changes->count++] = change;
	return 0;
}

static int agree(struct scan *scan, struct stamp base, struct stamp upper, uint32_t flags)
{
	const struct record record = { base, upper, flags, .path = path_of(scan) };

	return scan->agreed ? records_add(scan->agreed, &record) : 0;
}

/* For a path that only the outside changed since the last apply. */
static int keep_record(struct scan *scan, const struct pair *pair, uint32_t flags)
{
	const struct record *record = pair->record;

	return record ? agree(scan, record->base, record->upper, record->flags | flags) : 0;
}

static void level_done(struct level *level)
{
	folder_leave(&level->upper);
	folder_leave(&level->base);
}

static int level_init(struct scan *scan, const struct pair *pair, struct level *level)
{
	const struct level *up = pair->level;
	char opaque = 0;
	int ret = 0;

	*level = (struct level){ { -1 },
				 { -1 },
				 up->depth + 1,
				 .inherited = up->inherited,
				 .at_start = pair->at_start };
	/* What it held at the start has been replaced since. */
	if (level->at_start.listed && pair->record &&
	    (!S_ISDIR(pair->record->base.mode) || pair->record->flags & RECORD_OPAQUE))
		level->at_start.entry = NULL;
	if (up->depth > TREE_DEPTH_MAX)
		return -E2BIG;
	if (S_ISDIR(pair->upper.mode)) {
		ret = folder_enter(&level->upper, up->upper.fd, pair->name);
		if (!ret &&
		    fgetxattr(level->upper.fd, OVERLAY_ATTRIBUTE "opaque", &opaque, 1) < 0 &&
		    errno != ENODATA && errno != EOPNOTSUPP)
			ret = -errno;
	}
	level->hides = up->hides || level->upper.fd < 0 || opaque == 'y';
	if (ret || !S_ISDIR(pair->base.mode))
		return ret;
	level->touched = is_since_start(scan, pair->base_st.stx_ctime);
	level->touched_since_apply =
		level->touched &&
		(!pair->record || pair->record->base.ctime_ns != pair->base.ctime_ns);
	if (is_moved_in(scan, pair))
		level->inherited = CONFLICT_FOLDER_REPLACED;
	ret = folder_enter(&level->base, up->base.fd, pair->name);
	if (ret || !level->base.widened || pair->record || level->touched || level->inherited)
		return ret;
	return records_add(&scan->opened,
			   &(struct record){ pair->base, pair->base, .path = path_of(scan) });
}

static int visit(struct scan *scan, const struct level *level, const char *name);

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* After a failure, the scan's path names the entry. */
static int visit_names(struct scan *scan, const struct level *level, const struct buffer *names)
{
	auto_free const char **sorted = NULL;
	size_t count = 0, end = scan->path.size;

	for (const char *name = NULL; (name = names_next(names, name));)
		count++;
	sorted = (const char **)calloc(count + 1, sizeof(*sorted));
	if (!sorted || names->failed)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		sorted[i] = names_next(names, i ? sorted[i - 1] : NULL);
	qsort((void *)sorted, count, sizeof(*sorted), compare_names);
	for (size_t i = 0; i < count; i++) {
		int ret;

		if (i && !strcmp(sorted[i - 1], sorted[i]))
			continue;
		buffer_printf(&scan->path, "%s%s", end ? "/" : "", sorted[i]);
		ret = scan->path.failed ? -ENOMEM : visit(scan, level, sorted[i]);
		if (ret)
			return ret;
		buffer_resize(&scan->path, end);
	}
	return 0;
}

/*
 * A live overlay does not notice that a folder which it made now exists below it too, and leaves
 * no whiteouts there. So what was applied and is no longer in the upper folder was deleted.
 */
static int visit_level(struct scan *scan, const struct pair *pair, const struct level *level)
{
	bool emptied = level->upper.fd >= 0 && pair->record && pair->record->flags & RECORD_OPAQUE;
	auto_buffer struct buffer names = { 0 };
	int ret = level->upper.fd < 0 ? 0 : folder_names(level->upper.fd, &names);

	if (!ret && level->base.fd >= 0) {
		if (level->hides && !emptied)
			ret = folder_names(level->base.fd, &names);
		else
			records_names(&scan->known, scan->path.size ? scan->path.data : "", &names);
	}
	return ret ?: visit_names(scan, level, &names);
}

/* Lists a change that takes away what the real folder has, with all below that. */
static int add_replacement(struct scan *scan, const struct pair *pair, enum change_kind kind)
{
	auto_cleanup(level_done) struct level level = { { -1 }, { -1 } };
	int ret = add_change(scan, pair, kind, conflict_of(scan, pair));

	if (ret || !S_ISDIR(pair->base.mode))
		return ret;
	return level_init(scan, pair, &level) ?: visit_level(scan, pair, &level);
}

static int visit_deleted(struct scan *scan, const struct pair *pair)
{
	if (!pair->base.mode)
		return pair->whiteout ? agree(scan, pair->base, pair->upper, 0) : 0;
	if (pair->whiteout && pair->record && !pair->record->upper.mode)
		return keep_record(scan, pair, 0);
	return add_replacement(scan, pair, CHANGE_DELETED);
}

/* Does not compare inode or ctime, which a snapshot does not keep. */
static bool is_as_applied(const struct pair *pair)
{
	const struct stamp *was = pair->record ? &pair->record->upper : NULL;

	return was && was->mode == pair->upper.mode && was->size == pair->upper.size &&
	       was->mtime_ns == pair->upper.mtime_ns;
}

static bool is_copied_up(const struct pair *pair)
{
	return changes_has_mark(pair->level->upper.fd, pair->name, "origin");
}

static int visit_added(struct scan *scan, const struct pair *pair)
{
	const char *conflict = conflict_of(scan, pair);

	if (!conflict && !pair->record && !pair->at_start.listed &&
	    pair->level->touched_since_apply && S_ISREG(pair->upper.mode) &&
	    pair->upper.links == 1 && is_copied_up(pair))
		conflict = CONFLICT_DELETED;
	return add_change(scan, pair, CHANGE_ADDED, conflict);
}

static int visit_file(struct scan *scan, const struct pair *pair)
{
	const struct level *level = pair->level;
	int same = 0;

	if (is_as_applied(pair) && conflict_of(scan, pair))
		return keep_record(scan, pair, 0);
	if (!pair->base.mode)
		return visit_added(scan, pair);
	if ((pair->base.mode ^ pair->upper.mode) & S_IFMT)
		return add_replacement(scan, pair, CHANGE_TYPE);
	if (pair->base.size == pair->upper.size)
		same = changes_same_content(level->upper.fd, level->base.fd, pair->name,
					    pair->base.mode);
	if (same == -EACCES)
		same = is_as_applied(pair);
	if (same < 0)
		return same;
	if (same &&
	    (pair->base.mode == pair->upper.mode || pair->base.mode == pair->upper_st.stx_mode))
		return agree(scan, pair->base, pair->upper, 0);
	return add_replacement(scan, pair, same ? CHANGE_MODE : CHANGE_MODIFIED);
}

static bool was_real_folder(const struct pair *pair)
{
	if (pair->record)
		return S_ISDIR(pair->record->upper.mode);
	return pair->at_start.listed ? S_ISDIR(inventory_stamp(pair->at_start).mode)
				     : is_copied_up(pair);
}

/* A folder that the outside took away is a change only if there is work in it. */
static int visit_new_folder(struct scan *scan, const struct pair *pair, struct level *level)
{
	bool lost = was_real_folder(pair);
	struct changes *changes = scan->changes;
	size_t at = changes->count;
	int ret = add_change(scan, pair, pair->base.mode ? CHANGE_TYPE : CHANGE_ADDED,
			     lost ? CONFLICT_DELETED : conflict_of(scan, pair));

	if (ret)
		return ret;
	changes->items[at].opaque = level->hides;
	if (lost)
		level->inherited = CONFLICT_FOLDER_DELETED;
	ret = visit_level(scan, pair, level);
	if (ret || !lost || changes->count > at + 1)
		return ret;
	free(changes->items[--changes->count].path);
	return keep_record(scan, pair, 0);
}

static int compare_folder_modes(struct scan *scan, const struct pair *pair,
				const struct level *level)
{
	const struct record *record = pair->record;
	uint32_t flags = level->hides ? RECORD_OPAQUE_NEXT | (record ? record->flags : 0) : 0;
	mode_t was = inventory_stamp(pair->at_start).mode;
	bool outside = level->touched;
	int ret = 0;

	if (record && S_ISDIR(record->upper.mode) && pair->upper.mode == record->upper.mode &&
	    pair->base.mode != pair->upper.mode)
		return keep_record(scan, pair, flags);
	if (!record && was == pair->upper.mode && was != pair->base.mode && !level->inherited)
		return agree(scan, pair->base, pair->upper, flags);
	if (record || pair->at_start.listed)
		outside = pair->base.mode != (record ? record->base.mode : was);
	else if (pair->upper_st.stx_mask & STATX_BTIME && !level->hides && is_copied_up(pair))
		outside &= pair->base.ctime_ns >= time_ns(pair->upper_st.stx_btime);
	if (pair->base.mode != pair->upper.mode) {
		const char *conflict = outside ? CONFLICT_CHANGED : NULL;

		ret = add_change(scan, pair, CHANGE_MODE, level->inherited ?: conflict);
	}
	if (ret || level->inherited)
		return ret ?: keep_record(scan, pair, 0);
	if (pair->base.mode != pair->upper.mode)
		scan->changes->items[scan->changes->count - 1].opaque = level->hides;
	return agree(scan, pair->base, pair->base, flags);
}

static int visit_folder(struct scan *scan, const struct pair *pair)
{
	auto_cleanup(level_done) struct level level;
	int ret = level_init(scan, pair, &level);

	if (ret || level.base.fd < 0)
		return ret ?: visit_new_folder(scan, pair, &level);
	return compare_folder_modes(scan, pair, &level) ?: visit_level(scan, pair, &level);
}

static int look(int dir_fd, const char *name, struct statx *st, struct stamp *stamp)
{
	int ret = dir_fd < 0 ? -ENOENT : entry_look(dir_fd, name, st);

	if (!ret)
		*stamp = stamp_from(st);
	return ret == -ENOENT ? 0 : ret;
}

/* Sockets and devices are not applied, so they only hide what was there. */
static bool is_whiteout(const struct pair *pair)
{
	mode_t mode = pair->upper.mode;

	if (S_ISREG(mode))
		return !pair->upper.size &&
		       changes_has_mark(pair->level->upper.fd, pair->name, "whiteout");
	return S_ISCHR(mode) || S_ISBLK(mode) || S_ISSOCK(mode);
}

static int visit(struct scan *scan, const struct level *level, const char *name)
{
	struct pair pair = { level, name, records_find(&scan->known, path_of(scan)),
			     *name ? inventory_find(&scan->inventory, level->at_start, name)
				   : inventory_top(&scan->inventory) };
	int ret = look(level->upper.fd, name, &pair.upper_st, &pair.upper)
			  ?: look(level->base.fd, name, &pair.base_st, &pair.base);

	scan->path_bytes += scan->path.size;
	if (scan->visits++ > CHANGES_MAX || scan->path_bytes > PATH_BYTES_MAX ||
	    scan->path.size >= PATH_MAX)
		return -E2BIG;
	if (ret || (S_ISSOCK(pair.upper.mode) && S_ISSOCK(pair.base.mode)))
		return ret;
	if (S_ISDIR(pair.upper.mode))
		return visit_folder(scan, &pair);
	pair.upper.mode &= ~(S_ISUID | S_ISGID);
	pair.whiteout = is_whiteout(&pair);
	if (pair.whiteout)
		pair.upper = (struct stamp){ 0 };
	return pair.upper.mode ? visit_file(scan, &pair) : visit_deleted(scan, &pair);
}

static int explain(const struct scan *scan, int ret, struct sbx_error *err)
{
	if (ret != -E2BIG)
		return error_system(err, ret, "cannot compare %s", path_of(scan));
	if (scan->visits > CHANGES_MAX || scan->path_bytes > PATH_BYTES_MAX)
		ret = error_set(err, SBX_ERR_LIMIT,
				"the changes have more than %d paths, or %u MiB of them",
				CHANGES_MAX, PATH_BYTES_MAX >> 20);
	else
		ret = error_set(err, SBX_ERR_LIMIT,
				"a path is more than %d folders deep or %d bytes long: %.200s",
				TREE_DEPTH_MAX, PATH_MAX - 1, path_of(scan));
	error_hint(err, "remove what is not needed in the sandbox");
	return ret;
}

int changes_open_upper(int layer_fd, struct sbx_error *err)
{
	int fd = openat(layer_fd, LAYER_UPPER, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? error_system(err, errno, "cannot open the workspace's changes") : fd;
}

/* Their ctime is new now, which would be a conflict the next time. Failing here risks only that. */
static void remember_opened(struct scan *scan, int layer_fd)
{
	for (size_t i = 0; i < scan->opened.count; i++)
		records_add(&scan->known, &scan->opened.items[i]);
	if (scan->opened.count)
		journal_write(layer_fd, BASELINE_FILE, &scan->known, NULL);
}

static void scan_done(struct scan *scan)
{
	inventory_close(&scan->inventory);
	records_done(&scan->opened);
	records_done(&scan->known);
	buffer_done(&scan->path);
}

int changes_scan(const struct overlay_folders *folders, struct changes *out, struct records *agreed,
		 struct sbx_error *err)
{
	auto_changes struct changes changes = { 0 };
	auto_cleanup(scan_done) struct scan scan = { .agreed = agreed, .changes = &changes };
	auto_close int upper_fd = changes_open_upper(folders->layer_fd, err);
	int ret = upper_fd < 0 ? upper_fd : journal_load(folders, &scan.known, err);

	ret = ret ?: inventory_open(folders->layer_fd, &scan.inventory, err);
	if (ret)
		return ret;
	if (agreed)
		agreed->start_ns = scan.known.start_ns;
	/*
	 * Keeps the records of absent paths. The scan may not reach them, and without them the
	 * outdated inventory would count again.
	 */
	for (size_t i = 0; !ret && agreed && i < scan.known.count; i++)
		ret = scan.known.items[i].base.mode ? 0 : records_add(agreed, &scan.known.items[i]);
	ret = ret ?: visit(&scan, &(struct level){ { upper_fd }, { folders->base_fd } }, "");
	remember_opened(&scan, folders->layer_fd);
	if (ret)
		return explain(&scan, ret, err);
	for (size_t i = 0; i < changes.count; i++)
		changes.conflict_count += !!changes.items[i].conflict;
	*out = changes;
	changes = (struct changes){ 0 };
	return 0;
}

int changes_list(const struct overlay_folders *folders, struct changes *out, struct sbx_error *err)
{
	return changes_scan(folders, out, NULL, err);
}

void changes_done(struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++)
		free(changes->items[i].path);
	free(changes->items);
	*changes = (struct changes){ 0 };
}

const char *changes_name_conflict(const struct stamp *was, const struct stamp *now)
{
	if (!was->mode)
		return CONFLICT_CREATED;
	return now->mode ? CONFLICT_CHANGED : CONFLICT_DELETED;
}

const char *change_kind_name(enum change_kind kind)
{
	static const char *const names[] = {
		[CHANGE_ADDED] = "added",     [CHANGE_MODIFIED] = "modified",
		[CHANGE_DELETED] = "deleted", [CHANGE_TYPE] = "type",
		[CHANGE_MODE] = "mode",
	};

	return names[kind];
}
