// SPDX-License-Identifier: MIT
#include "image/layer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/install.h"
#include "image/child.h"
#include "image/limits.h"
#include "image/manifest.h"

#define BLOCK_SIZE (256 << 10)

static int cut_short(struct sbx_error *err)
{
	return error_set(err, SBX_ERR_INVALID, "it is damaged or cut short");
}

static bool read_text(FILE *stream, uint32_t size, char text[PATH_MAX])
{
	if (size >= PATH_MAX || fread(text, 1, size, stream) != size)
		return false;
	text[size] = '\0';
	return strlen(text) == size;
}

/* Drops empty names and ".", in place. */
static int tidy_path(char *path, struct sbx_error *err)
{
	char given[PATH_MAX], *rest = given, *end = path;
	unsigned int depth = 0;

	memcpy(given, path, strlen(path) + 1);
	for (const char *name = path; *name; name += strcspn(name, "/")) {
		name += strspn(name, "/");
		if (strcspn(name, "/") == 2 && !strncmp(name, "..", 2))
			return error_set(err, SBX_ERR_INVALID,
					 "the path \"%.200s\" has \"..\" in it", path);
	}
	*end = '\0';
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (!*name || !strcmp(name, "."))
			continue;
		if (depth++)
			*end++ = '/';
		end = stpcpy(end, name);
	}
	if (depth > IMAGE_DEPTH_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a path in it is more than %d folders deep",
				 IMAGE_DEPTH_MAX);
	return 0;
}

int layer_next(FILE *stream, struct layer_entry *entry, struct sbx_error *err)
{
	const struct entry_header *header = &entry->header;
	int ret;

	if (fread(&entry->header, sizeof(*header), 1, stream) != 1 || header->kind >= ENTRY_KINDS ||
	    (header->size && header->kind != ENTRY_FILE) ||
	    !read_text(stream, header->path_size, entry->path) ||
	    !read_text(stream, header->link_size, entry->link))
		return cut_short(err);
	if (header->kind == ENTRY_ERROR)
		return error_set(err, SBX_ERR_INVALID, "%.300s", entry->path);
	ret = tidy_path(entry->path, err);
	if (!ret && header->kind == ENTRY_HARD_LINK)
		ret = tidy_path(entry->link, err);
	return ret ?: header->kind != ENTRY_END;
}

int layer_count(struct layer_usage *usage, uint64_t size, struct sbx_error *err)
{
	if (size > IMAGE_UNPACKED_MAX - usage->bytes)
		return error_set(err, SBX_ERR_LIMIT, "the image's files have more than %llu GiB",
				 IMAGE_UNPACKED_MAX >> 30);
	if (++usage->entries > IMAGE_ENTRIES_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the image has more than %d entries",
				 IMAGE_ENTRIES_MAX);
	usage->bytes += size;
	return 0;
}

const char *layer_file_name(uint64_t number, char name[LAYER_FILE_NAME_SIZE])
{
	snprintf(name, LAYER_FILE_NAME_SIZE, "%" PRIu64, number);
	return name;
}

char *layer_find_program(struct sbx_error *err)
{
	char *path = install_find(INSTALL_UNPACK);

	if (path)
		return path;
	error_set(err, SBX_ERR_UNAVAILABLE, "images are unpacked by sbx-unpack, which is missing");
	error_hint(err,
		   "install the package sbx-images, or run `scripts/deps image` and build again");
	return NULL;
}

struct unpacking {
	const struct image_store *store;
	const char *digest;
	int fd;
	struct layer_usage *usage;
	struct progress *progress;
	int blob_fd; /* shares its offset with the child's stdin */
	uint64_t blob_size;
	FILE *input, *index;
	struct layer_entry entry;
	char block[BLOCK_SIZE];
};

static void show_progress(const struct unpacking *job)
{
	if (job->progress->has_bars)
		progress_draw(job->progress, job->digest,
			      MIN((uint64_t)lseek(job->blob_fd, 0, SEEK_CUR), job->blob_size - 1),
			      job->blob_size);
}

static int cannot_write(const struct unpacking *job, int errnum, struct sbx_error *err)
{
	return error_system(err, errnum, "cannot write to %s", job->store->path);
}

/* Root could read and write it whatever its mode, and here has no capability for that. */
static int store_file(struct unpacking *job, uint64_t number, struct sbx_error *err)
{
	const struct entry_header *header = &job->entry.header;
	const struct timespec times[2] = { { header->time_s }, { header->time_s } };
	char name[LAYER_FILE_NAME_SIZE];
	auto_close int fd = openat(job->fd, layer_file_name(number, name),
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int ret = fd < 0 ? -errno : 0;

	for (uint64_t left = header->size, size; !ret && left; left -= size) {
		size = MIN(left, sizeof(job->block));
		if (fread(job->block, size, 1, job->input) != 1)
			return cut_short(err);
		ret = file_write_fd(fd, job->block, size);
		show_progress(job);
	}
	if (!ret && (fchmod(fd, (header->mode & ACCESSPERMS) | 0600) || futimens(fd, times)))
		ret = -errno;
	return ret ? cannot_write(job, ret, err) : 0;
}

static void add_to_index(struct unpacking *job)
{
	struct layer_entry *entry = &job->entry;

	entry->header.path_size = strlen(entry->path);
	entry->header.link_size = strlen(entry->link);
	fwrite(&entry->header, sizeof(entry->header), 1, job->index);
	fputs(entry->path, job->index);
	fputs(entry->link, job->index);
}

static int store_entries(struct unpacking *job, struct sbx_error *err)
{
	const struct entry_header *header = &job->entry.header;
	int ret;

	for (uint64_t number = 0; (ret = layer_next(job->input, &job->entry, err)) > 0; number++) {
		ret = layer_count(job->usage, header->size, err);
		ret = ret ?: image_store_check_room(job->store, header->size, err);
		if (!ret && header->kind == ENTRY_FILE)
			ret = store_file(job, number, err);
		if (ret)
			return ret;
		add_to_index(job);
	}
	if (ret)
		return ret;
	add_to_index(job);
	progress_draw(job->progress, job->digest, 1, 1);
	return fflush(job->index) || ferror(job->index) ? cannot_write(job, errno, err) : 0;
}

/* Takes *FD on success. */
static FILE *open_stream(int *fd, const char *mode)
{
	FILE *stream = *fd < 0 ? NULL : fdopen(*fd, mode);

	if (stream)
		take_fd(fd);
	return stream;
}

static int run_helper(struct unpacking *job, const char *program, struct sbx_error *err)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	auto_close int index_fd =
		openat(job->fd, LAYER_INDEX, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	auto_fclose FILE *index = open_stream(&index_fd, "w");
	auto_fclose FILE *input =
		!index || pipe2(ends, O_CLOEXEC) < 0 ? NULL : open_stream(&ends[0], "r");
	auto_cleanup(image_child_done) struct image_child child = {
		(const char *[]){ program, NULL },
		(char *[]){ NULL },
		{ job->blob_fd, ends[1], -1 },
		job->fd,
	};
	int ret = input ? image_child_start(&child) : -errno;

	if (ret)
		return error_system(err, ret, "cannot start sbx-unpack");
	close_fd(&ends[1]);
	job->index = index;
	job->input = input;
	return store_entries(job, err);
}

int layer_unpack(const struct image_store *store, const char *digest, int fd,
		 struct layer_usage *usage, struct progress *progress, struct sbx_error *err)
{
	auto_free char *program = layer_find_program(err);
	auto_close int blob_fd = program ? manifest_open_blob(store, digest, err) : -ECHILD;
	auto_free struct unpacking *job = calloc(1, sizeof(*job));
	struct stat st;
	int ret;

	if (blob_fd < 0)
		return blob_fd;
	if (!job || fstat(blob_fd, &st) < 0)
		return error_system(err, errno, "cannot read blob %.12s", digest);
	job->store = store;
	job->digest = digest;
	job->fd = fd;
	job->usage = usage;
	job->progress = progress;
	job->blob_fd = blob_fd;
	job->blob_size = st.st_size;
	ret = run_helper(job, program, err);
	progress_end_bar(progress);
	return ret;
}
