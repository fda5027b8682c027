// SPDX-License-Identifier: MIT
#include "workspace/inventory.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/system.h"
#include "workspace/overlay/journal.h"

#define MAGIC "sbxi"
#define VERSION 1
#define UNLISTED UINT32_MAX
#define THREADS_MAX 8
/* Fewer are not worth starting a thread for. */
#define SHARED_SUBFOLDERS 4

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

/* Entries and their names: of one folder, or of all. */
struct listing {
	struct buffer entries, names;
};

struct inventory_job {
	struct overlay_folders folders;
	pthread_t thread;
	atomic_int spare_threads, result;
	atomic_bool is_full;
	pthread_mutex_t lock; /* of the next */
	struct listing all;
};

/* A folder whose subfolders are being listed, by one thread or by two. */
struct visit {
	struct inventory_job *job;
	const struct visit *up;
	const char *name;
	int depth, fd;
	struct listing listing;
	uint32_t first; /* of its entries, in the job's */
	atomic_uint next;
};

static uint32_t count_of(const struct listing *listing)
{
	return listing->entries.size / sizeof(struct inventory_entry);
}

static struct inventory_entry *entry_at(const struct listing *listing, uint32_t index)
{
	return (struct inventory_entry *)listing->entries.data + index;
}

static void listing_done(struct listing *listing)
{
	buffer_done(&listing->entries);
	buffer_done(&listing->names);
}

static int add_entry(struct listing *listing, int fd, const char *name)
{
	struct statx st;
	int ret = entry_look(fd, name, &st);

	if (ret)
		return ret == -ENOENT ? 0 : ret;
	buffer_add(&listing->entries,
		   &(struct inventory_entry){ st.stx_ino, st.stx_size, time_ns(st.stx_mtime),
					      time_ns(st.stx_ctime), st.stx_mode,
					      listing->names.size, 0,
					      S_ISDIR(st.stx_mode) ? UNLISTED : 0 },
		   sizeof(struct inventory_entry));
	buffer_add_string(&listing->names, name);
	return listing->entries.failed || listing->names.failed ? -ENOMEM : 0;
}

static int compare_entries(const void *a, const void *b, void *names)
{
	return strcmp((char *)names + ((const struct inventory_entry *)a)->name,
		      (char *)names + ((const struct inventory_entry *)b)->name);
}

static int list(DIR *dir, struct listing *listing)
{
	const struct dirent *item;
	int ret = 0;

	while (!ret && (errno = 0, item = file_list_next(dir)))
		ret = add_entry(listing, dirfd(dir), item->d_name);
	if (ret || errno)
		return ret ?: -errno;
	if (count_of(listing))
		qsort_r(listing->entries.data, count_of(listing), sizeof(struct inventory_entry),
			compare_entries, listing->names.data);
	return 0;
}

/* Makes the folder's entries those of the job's entry INDEX. */
static void keep(struct visit *folder, uint32_t index)
{
	struct inventory_job *job = folder->job;
	const struct listing *listing = &folder->listing;

	pthread_mutex_lock(&job->lock);
	folder->first = count_of(&job->all);
	entry_at(&job->all, index)->first = folder->first;
	entry_at(&job->all, index)->count = count_of(listing);
	for (uint32_t i = 0; i < count_of(listing); i++) {
		struct inventory_entry entry = *entry_at(listing, i);

		entry.name += job->all.names.size;
		buffer_add(&job->all.entries, &entry, sizeof(entry));
	}
	buffer_add(&job->all.names, listing->names.data, listing->names.size);
	if (job->all.entries.failed || job->all.names.failed)
		job->result = -ENOMEM;
	job->is_full = count_of(&job->all) >= INVENTORY_MAX;
	pthread_mutex_unlock(&job->lock);
}

/* `.git/objects/ab`. An object's name says what it holds, so there is nothing to note. */
static bool holds_loose_objects(const struct visit *folder)
{
	return folder->depth >= 3 && strlen(folder->name) == 2 &&
	       !strcmp(folder->up->name, "objects") && !strcmp(folder->up->up->name, ".git");
}

static void add_folder(struct visit *folder, int parent_fd, uint32_t index);

static void *add_subfolders(void *context)
{
	struct visit *folder = context;
	uint32_t i;

	while (!folder->job->result && !folder->job->is_full &&
	       (i = folder->next++) < count_of(&folder->listing)) {
		const struct inventory_entry *entry = entry_at(&folder->listing, i);
		struct visit below = { folder->job, folder,
				       folder->listing.names.data + entry->name,
				       folder->depth + 1 };

		if (S_ISDIR(entry->mode) && !holds_loose_objects(&below))
			add_folder(&below, folder->fd, folder->first + i);
	}
	return NULL;
}

static void *help(void *context)
{
	struct visit *folder = context;

	add_subfolders(folder);
	folder->job->spare_threads++;
	return NULL;
}

static bool start_helper(struct visit *folder, pthread_t *thread)
{
	unsigned int subfolders = 0;

	for (uint32_t i = 0; i < count_of(&folder->listing); i++)
		subfolders += S_ISDIR(entry_at(&folder->listing, i)->mode);
	if (subfolders < SHARED_SUBFOLDERS)
		return false;
	if (folder->job->spare_threads-- > 0 && !pthread_create(thread, NULL, help, folder))
		return true;
	folder->job->spare_threads++;
	return false;
}

/* A folder that cannot be read stays unlisted. */
static void add_folder(struct visit *folder, int parent_fd, uint32_t index)
{
	auto_closedir DIR *dir = file_list(parent_fd, folder->name);
	int ret = dir ? list(dir, &folder->listing) : -errno;

	if (ret == -ENOMEM)
		folder->job->result = ret;
	if (!ret)
		keep(folder, index);
	if (dir && !ret && folder->depth < TREE_DEPTH_MAX) {
		pthread_t helper;
		bool helped;

		folder->fd = dirfd(dir);
		helped = start_helper(folder, &helper);
		add_subfolders(folder);
		if (helped)
			pthread_join(helper, NULL);
	}
	listing_done(&folder->listing);
}

static int save(const struct inventory_job *job)
{
	struct header header = { "", VERSION, count_of(&job->all), job->all.names.size };
	auto_close int fd = openat(job->folders.layer_fd, INVENTORY_FILE,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	int ret;

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	ret = fd < 0 ? -errno : file_write_fd(fd, &header, sizeof(header));
	ret = ret ?: file_write_fd(fd, job->all.entries.data, job->all.entries.size);
	ret = ret ?: file_write_fd(fd, job->all.names.data, job->all.names.size);
	return ret ?: tree_sync_top(job->folders.layer_fd);
}

static void *take(void *context)
{
	struct inventory_job *job = context;

	job->spare_threads = (int)usable_cpus(THREADS_MAX) - 1;
	job->result = add_entry(&job->all, job->folders.base_fd, "");
	if (!job->result && count_of(&job->all))
		add_folder(&(struct visit){ job, NULL, "." }, job->folders.base_fd, 0);
	if (!job->result)
		job->result = save(job);
	journal_pass_time(job->folders.layer_fd);
	return NULL;
}

static void job_free(struct inventory_job *job)
{
	close_fd(&job->folders.base_fd);
	close_fd(&job->folders.layer_fd);
	listing_done(&job->all);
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
	pthread_mutex_init(&job->lock, NULL);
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
