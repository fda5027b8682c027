// SPDX-License-Identifier: MIT
#include "workspace/overlay/journal.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "protocol/spec.h"
#include "workspace/inventory.h"

#define FILE_MAX (1U << 30)
#define MAGIC "sbxl"
#define NS_PER_SECOND 1000000000LL

/* In host order. Each record follows up to its path member, and then its path with a NUL. */
struct header {
	char magic[4];
	uint32_t version;
	int64_t start_ns;
	uint64_t token;
	uint64_t count;
};
#define RECORD_SIZE offsetof(struct record, path)
_Static_assert(sizeof(struct header) == 32 && RECORD_SIZE == 88, "stored");

/* A sandbox can set any time, so this wraps. */
int64_t time_ns(struct statx_timestamp time)
{
	return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec);
}

struct stamp stamp_from(const struct statx *st)
{
	return (struct stamp){
		st->stx_ino,  st->stx_size, time_ns(st->stx_mtime), time_ns(st->stx_ctime),
		st->stx_mode, st->stx_nlink
	};
}

int stamp_look(struct dir_cursor *base, const char *path, struct stamp *stamp)
{
	const char *name;
	struct statx st;
	int fd = dir_cursor_seek(base, path, &name);
	int ret = fd < 0 ? fd : entry_look(fd, name, &st);

	*stamp = ret ? (struct stamp){ 0 } : stamp_from(&st);
	return ret == -ENOENT || ret == -ENOTDIR || ret == -ELOOP ? 0 : ret;
}

bool stamp_matches(const struct stamp *was, const struct stamp *now)
{
	if (was->inode != now->inode || (was->mode ^ now->mode) & S_IFMT)
		return false;
	return S_ISDIR(was->mode) || (was->mode == now->mode && was->size == now->size &&
				      was->mtime_ns == now->mtime_ns &&
				      (!was->ctime_ns || was->ctime_ns == now->ctime_ns));
}

int records_add(struct records *records, const struct record *record)
{
	size_t count = records->count;

	if (!(count & (count - 1))) {
		struct record *grown = reallocarray(records->items, 2 * count + 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		records->items = grown;
	}
	records->items[count] = *record;
	records->items[count].number = count;
	records->items[count].path = strdup(record->path);
	if (!records->items[count].path)
		return -ENOMEM;
	records->count++;
	return 0;
}

static int compare_records(const void *a, const void *b)
{
	const struct record *left = a, *right = b;

	return strcmp(left->path, right->path)
		       ?: (left->number > right->number) - (left->number < right->number);
}

void records_sort(struct records *records)
{
	struct record *items = records->items;
	size_t kept = 0;

	if (records->count)
		qsort(items, records->count, sizeof(*items), compare_records);
	for (size_t i = 0; i < records->count; i++) {
		if (kept && !strcmp(items[kept - 1].path, items[i].path))
			free(items[--kept].path);
		items[kept] = items[i];
		items[kept].number = kept;
		kept++;
	}
	records->count = kept;
}

static size_t first_from(const struct records *records, const char *path)
{
	size_t low = 0, high = records->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(records->items[middle].path, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct record *records_find(const struct records *records, const char *path)
{
	size_t at = first_from(records, path);

	return at < records->count && !strcmp(records->items[at].path, path) ? &records->items[at]
									     : NULL;
}

void records_names(const struct records *records, const char *folder, struct buffer *names)
{
	char prefix[PATH_MAX + 1];
	size_t size = snprintf(prefix, sizeof(prefix), "%s%s", folder, *folder ? "/" : "");

	for (size_t i = first_from(records, prefix); i < records->count; i++) {
		const struct record *record = &records->items[i];

		if (strncmp(record->path, prefix, size) != 0)
			break;
		if (record->base.mode && !strchr(record->path + size, '/') &&
		    strcmp(record->path, ".") != 0)
			buffer_add_string(names, record->path + size);
	}
}

void records_done(struct records *records)
{
	for (size_t i = 0; i < records->count; i++)
		free(records->items[i].path);
	free(records->items);
	*records = (struct records){ 0 };
}

static int parse(const struct buffer *text, struct records *out)
{
	struct header header;
	size_t at = sizeof(header);
	int ret = 0;

	if (text->size < at || memcmp(text->data, MAGIC, sizeof(header.magic)) != 0)
		return -EBADMSG;
	memcpy(&header, text->data, at);
	if (header.version != JOURNAL_VERSION)
		return -EPROTO;
	out->start_ns = header.start_ns;
	out->token = header.token;
	while (!ret && at + RECORD_SIZE < text->size) {
		struct record record = { .path = text->data + at + RECORD_SIZE };

		memcpy(&record, text->data + at, RECORD_SIZE);
		at += RECORD_SIZE + strlen(record.path) + 1;
		ret = *record.path ? records_add(out, &record) : -EBADMSG;
	}
	if (ret)
		return ret;
	return at == text->size && out->count == header.count ? 0 : -EBADMSG;
}

int journal_read(int layer_fd, const char *file, struct records *out, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(layer_fd, file, FILE_MAX, &text) ?: parse(&text, out);

	if (ret == -EPROTO || ret == -EBADMSG)
		return error_set(err, SBX_ERR_INVALID, "the workspace's %s is %s", file,
				 ret == -EPROTO ? "from another version of sbx" : "damaged");
	return ret ? error_system(err, ret, "cannot read the workspace's %s", file) : 0;
}

static int serialise(const struct records *records, struct buffer *text)
{
	struct header header = { "", JOURNAL_VERSION, records->start_ns, records->token,
				 records->count };

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	buffer_add(text, &header, sizeof(header));
	for (size_t i = 0; i < records->count; i++) {
		buffer_add(text, &records->items[i], RECORD_SIZE);
		buffer_add_string(text, records->items[i].path);
	}
	if (text->failed)
		return -ENOMEM;
	return text->size > FILE_MAX ? -EFBIG : 0;
}

int journal_write(int layer_fd, const char *file, const struct records *records,
		  struct sbx_error *err)
{
	auto_close int fd = openat(layer_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_buffer struct buffer text = { 0 };
	int ret = fd < 0 ? -errno : serialise(records, &text);

	ret = ret ?: file_replace(fd, file, text.data, text.size, 0600);
	if (ret || fsync(fd) < 0)
		return error_system(err, ret ?: errno, "cannot write the workspace's %s", file);
	return 0;
}

static int fold_record(struct dir_cursor *base, struct record record, struct records *known)
{
	uint32_t flags = record.flags;
	struct stamp now;
	int ret;

	record.flags &= RECORD_OPAQUE;
	if (!(flags & (RECORD_PENDING | RECORD_RESTAMP | RECORD_DISPLACED)))
		return records_add(known, &record);
	ret = stamp_look(base, record.path, &now);
	if (ret)
		return ret;
	if (!(flags & RECORD_PENDING)) {
		if (stamp_matches(&record.base, &now))
			record.base.ctime_ns = now.ctime_ns;
		else if (flags & RECORD_DISPLACED)
			return 0;
		return records_add(known, &record);
	}
	if (!now.mode && flags & RECORD_VACANT)
		return records_add(known, &(struct record){ .path = record.path });
	if (!stamp_matches(&record.base, &now) || record.base.mode != now.mode)
		return 0;
	record.base = now;
	return records_add(known, &record);
}

int journal_fold(int base_fd, const struct records *journal, struct records *known,
		 struct sbx_error *err)
{
	auto_dir_cursor struct dir_cursor base = { base_fd };

	for (size_t i = 0; i < journal->count; i++) {
		int ret = fold_record(&base, journal->items[i], known);

		if (ret)
			return error_system(err, ret, "cannot look at %s", journal->items[i].path);
	}
	records_sort(known);
	return 0;
}

int journal_load(const struct overlay_folders *folders, struct records *known,
		 struct sbx_error *err)
{
	auto_records struct records journal = { 0 };
	/* An apply writes the baseline before it removes the journal. */
	int ret = journal_read(folders->layer_fd, JOURNAL_FILE, &journal, err);

	if (ret == -ENOENT)
		ret = journal_read(folders->layer_fd, COMMITTED_FILE, &journal, err);
	if (ret && ret != -ENOENT)
		return ret;
	return journal_read(folders->layer_fd, BASELINE_FILE, known, err)
		       ?: journal_fold(folders->base_fd, &journal, known, err);
}

static int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/*
 * Files get their times from a clock that lags by up to a tick. Since Linux 6.13, changing a file
 * whose times were just read moves that clock forward, and there is nothing to wait for.
 */
int64_t journal_pass_time(int layer_fd)
{
	int64_t time = now_ns(CLOCK_REALTIME);
	struct statx st;

	for (int tries = 0; now_ns(CLOCK_REALTIME_COARSE) <= time && tries < 200; tries++) {
		if (!entry_look(layer_fd, "", &st) && !utimensat(layer_fd, ".", NULL, 0) &&
		    !entry_look(layer_fd, "", &st) && time_ns(st.stx_ctime) > time)
			break;
		if (tries)
			nanosleep(&(struct timespec){ .tv_nsec = 250000 }, NULL);
	}
	return time;
}

static int create_file(int layer_fd, const char *file, const struct buffer *text)
{
	auto_close int fd = openat(layer_fd, file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return fd < 0 ? -errno : file_write_fd(fd, text->data, text->size);
}

/* The inventory, which follows, waits for the disk. */
int changes_begin(const struct overlay_folders *folders, struct sbx_error *err)
{
	struct record top = { .path = "." };
	struct records baseline = { journal_pass_time(folders->layer_fd), 0, &top, 1 };
	auto_buffer struct buffer text = { 0 };
	struct statx base, upper;
	int ret = entry_look(folders->base_fd, "", &base)
			  ?: entry_look(folders->layer_fd, LAYER_UPPER, &upper);

	if (!ret) {
		top.base = stamp_from(&base);
		top.upper = stamp_from(&upper);
		ret = serialise(&baseline, &text)
			      ?: create_file(folders->layer_fd, BASELINE_FILE, &text);
	}
	return ret ? error_system(err, ret, "cannot write the workspace's " BASELINE_FILE) : 0;
}

static int copy_file(int from_fd, int to_fd, const char *file)
{
	auto_buffer struct buffer text = { 0 };

	return file_read(from_fd, file, FILE_MAX, &text) ?: create_file(to_fd, file, &text);
}

int changes_inherit(int from_fd, int to_fd, struct sbx_error *err)
{
	int ret = copy_file(from_fd, to_fd, JOURNAL_FILE);

	if (ret == -ENOENT)
		ret = unlinkat(to_fd, JOURNAL_FILE, 0) < 0 && errno != ENOENT ? -errno : 0;
	ret = ret ?: copy_file(from_fd, to_fd, BASELINE_FILE);
	if (!ret && linkat(from_fd, INVENTORY_FILE, to_fd, INVENTORY_FILE, 0) < 0 &&
	    errno != ENOENT)
		ret = copy_file(from_fd, to_fd, INVENTORY_FILE);
	ret = ret ?: tree_sync_top(to_fd);
	return ret ? error_system(err, ret, "cannot copy the workspace's " BASELINE_FILE) : 0;
}
