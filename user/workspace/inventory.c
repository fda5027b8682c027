// SPDX-License-Identifier: MIT
#include "workspace/inventory.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "workspace/overlay/journal.h"

#define MAGIC "sbxi"
#define VERSION 1
#define UNLISTED UINT32_MAX

/* In host order. The entries follow, the first for the folder itself, and then their names. */
struct header {
	char magic[4];
	uint32_t version;
	uint32_t count;
	uint32_t names_size;
};

struct inventory_entry {
	uint64_t inode, size;
	int64_t mtime_ns, ctime_ns;
	uint32_t mode;
	uint32_t name;	       /* an offset */
	uint32_t first, count; /* a folder's entries, sorted by name; or UNLISTED of them */
};
_Static_assert(sizeof(struct header) == 16 && sizeof(struct inventory_entry) == 48, "stored");

struct inventory_job {
	struct overlay_folders folders;
	struct buffer entries, names;
	pthread_t thread;
	int result;
};

static uint32_t count_of(const struct inventory_job *job)
{
	return job->entries.size / sizeof(struct inventory_entry);
}

static struct inventory_entry *entry_at(const struct inventory_job *job, uint32_t index)
{
	return (struct inventory_entry *)job->entries.data + index;
}

static int add_entry(struct inventory_job *job, int fd, const char *name)
{
	struct statx st;
	int ret = entry_look(fd, name, &st);

	if (ret)
		return ret == -ENOENT ? 0 : ret;
	buffer_add(&job->entries,
		   &(struct inventory_entry){ st.stx_ino, st.stx_size, time_ns(st.stx_mtime),
					      time_ns(st.stx_ctime), st.stx_mode, job->names.size,
					      0, S_ISDIR(st.stx_mode) ? UNLISTED : 0 },
		   sizeof(struct inventory_entry));
	buffer_add_string(&job->names, name);
	return job->entries.failed || job->names.failed ? -ENOMEM : 0;
}

static int compare_entries(const void *a, const void *b, void *names)
{
	return strcmp((char *)names + ((const struct inventory_entry *)a)->name,
		      (char *)names + ((const struct inventory_entry *)b)->name);
}

static const char *name_at(const struct inventory_job *job, uint32_t index)
{
	return job->names.data + entry_at(job, index)->name;
}

/* The way to a folder, as indices of entries. */
struct ancestry {
	uint32_t index;
	const struct ancestry *up;
	int depth;
};

/* `.git/objects/ab`. An object's name says what it holds, so there is nothing to note. */
static bool holds_loose_objects(const struct inventory_job *job, const struct ancestry *folder)
{
	return folder->depth >= 3 && strlen(name_at(job, folder->index)) == 2 &&
	       !strcmp(name_at(job, folder->up->index), "objects") &&
	       !strcmp(name_at(job, folder->up->up->index), ".git");
}

/* A folder that cannot be read stays unlisted. */
static int add_folder(struct inventory_job *job, int parent_fd, const struct ancestry *folder)
{
	auto_closedir DIR *dir =
		file_list(parent_fd, folder->up ? name_at(job, folder->index) : ".");
	uint32_t first = count_of(job), end;
	const struct dirent *item;
	int ret = 0;

	if (!dir)
		return errno == ENOMEM ? -ENOMEM : 0;
	while (!ret && (errno = 0, item = file_list_next(dir)))
		ret = add_entry(job, dirfd(dir), item->d_name);
	if (ret || errno) {
		buffer_resize(&job->entries, first * sizeof(struct inventory_entry));
		return ret == -ENOMEM ? ret : 0;
	}
	end = count_of(job);
	qsort_r(entry_at(job, first), end - first, sizeof(struct inventory_entry), compare_entries,
		job->names.data);
	entry_at(job, folder->index)->first = first;
	entry_at(job, folder->index)->count = end - first;
	if (folder->depth >= TREE_DEPTH_MAX)
		return 0;
	for (uint32_t i = first; !ret && i < end && count_of(job) < INVENTORY_MAX; i++) {
		const struct ancestry below = { i, folder, folder->depth + 1 };

		if (S_ISDIR(entry_at(job, i)->mode) && !holds_loose_objects(job, &below))
			ret = add_folder(job, dirfd(dir), &below);
	}
	return ret;
}

static int save(const struct inventory_job *job)
{
	struct header header = { "", VERSION, count_of(job), job->names.size };
	auto_close int fd = openat(job->folders.layer_fd, INVENTORY_FILE,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	int ret;

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	ret = fd < 0 ? -errno : file_write_fd(fd, &header, sizeof(header));
	ret = ret ?: file_write_fd(fd, job->entries.data, job->entries.size);
	ret = ret ?: file_write_fd(fd, job->names.data, job->names.size);
	return ret ?: tree_sync_top(job->folders.layer_fd);
}

static void *take(void *context)
{
	struct inventory_job *job = context;
	int ret = add_entry(job, job->folders.base_fd, "");

	if (!ret && count_of(job))
		ret = add_folder(job, job->folders.base_fd, &(struct ancestry){ 0 });
	job->result = ret ?: save(job);
	journal_pass_time(job->folders.layer_fd);
	return NULL;
}

static void job_free(struct inventory_job *job)
{
	close_fd(&job->folders.base_fd);
	close_fd(&job->folders.layer_fd);
	buffer_done(&job->entries);
	buffer_done(&job->names);
	free(job);
}

struct inventory_job *inventory_begin(const struct overlay_folders *folders)
{
	struct inventory_job *job = calloc(1, sizeof(*job));
	sigset_t all, before;

	if (!job)
		return NULL;
	job->folders = (struct overlay_folders){ fcntl(folders->base_fd, F_DUPFD_CLOEXEC, 0),
						 fcntl(folders->layer_fd, F_DUPFD_CLOEXEC, 0) };
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&job->thread, NULL, take, job))
		job_free(take_ptr(&job));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return job;
}

int inventory_finish(struct inventory_job *job, struct sbx_error *err)
{
	int ret;

	if (!job)
		return error_memory(err);
	pthread_join(job->thread, NULL);
	ret = job->result;
	job_free(job);
	return ret ? error_system(err, ret, "cannot note what the workspace holds") : 0;
}

static const struct header *header_of(const struct inventory *inventory)
{
	return (const struct header *)inventory->data;
}

static const struct inventory_entry *entries_of(const struct inventory *inventory)
{
	return (const struct inventory_entry *)(header_of(inventory) + 1);
}

static bool is_whole(const struct inventory *inventory)
{
	const struct header *header = header_of(inventory);

	return inventory->size > sizeof(*header) &&
	       !memcmp(header->magic, MAGIC, sizeof(header->magic)) && header->version == VERSION &&
	       header->count && !inventory->data[inventory->size - 1] &&
	       inventory->size == sizeof(*header) + header->count * sizeof(struct inventory_entry) +
					  header->names_size;
}

int inventory_open(int layer_fd, struct inventory *inventory, struct sbx_error *err)
{
	auto_close int fd = openat(layer_fd, INVENTORY_FILE, O_RDONLY | O_CLOEXEC);
	void *data = MAP_FAILED;
	struct stat st;

	if (fd < 0 && errno == ENOENT)
		return 0;
	if (fd >= 0 && !fstat(fd, &st))
		data = mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		return error_system(err, errno, "cannot read the workspace's " INVENTORY_FILE);
	*inventory = (struct inventory){ data, st.st_size };
	return is_whole(inventory) ? 0
				   : error_set(err, SBX_ERR_INVALID,
					       "the workspace's " INVENTORY_FILE
					       " is damaged, or from another version of sbx");
}

void inventory_close(struct inventory *inventory)
{
	if (inventory->data)
		munmap((void *)inventory->data, inventory->size);
	*inventory = (struct inventory){ 0 };
}

struct inventory_match inventory_top(const struct inventory *inventory)
{
	return (struct inventory_match){ inventory->data,
					 inventory->data ? entries_of(inventory) : NULL };
}

struct inventory_match inventory_find(const struct inventory *inventory,
				      struct inventory_match folder, const char *name)
{
	const struct header *header = header_of(inventory);
	uint64_t low, high;

	if (!folder.entry)
		return folder;
	low = folder.entry->first;
	high = low + folder.entry->count;
	if (high > header->count)
		return (struct inventory_match){ false };
	while (low < high) {
		const struct inventory_entry *middle = entries_of(inventory) + (low + high) / 2;
		const char *names = inventory->data + inventory->size - header->names_size;
		int order =
			middle->name < header->names_size ? strcmp(names + middle->name, name) : 1;

		if (!order)
			return (struct inventory_match){ true, middle };
		if (order < 0)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return (struct inventory_match){ true };
}

struct inventory_match inventory_find_path(const struct inventory *inventory, const char *path)
{
	struct inventory_match match = inventory_top(inventory);
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		match = inventory_find(inventory, match, name);
	return match;
}

struct stamp inventory_stamp(struct inventory_match match)
{
	const struct inventory_entry *entry = match.entry;

	return entry ? (struct stamp){ entry->inode, entry->size, entry->mtime_ns, entry->ctime_ns,
				       entry->mode }
		     : (struct stamp){ 0 };
}
