// SPDX-License-Identifier: MIT
#include "image/pull.h"

#include <fcntl.h>

#include "base/field.h"
#include "base/file.h"
#include "base/system.h"
#include "image/assemble.h"
#include "image/collect.h"
#include "image/fetch.h"
#include "image/manifest.h"
#include "policy/image_name.h"
#include "workspace/tree.h"

/* In the scratch folder, beside the new layers, which have their digests for names. */
#define NEW_IMAGE "image"

struct build {
	struct assembly assembly;
	struct layer_usage unpacked;
	struct progress *progress;
};

int image_check_programs(struct sbx_error *err)
{
	auto_free char *program = layer_find_program(err);

	/* In this order, since the way to get the first also brings the second. */
	return program && fetch_find_program(err) ? 0 : -ECHILD;
}

static int make_folder(int dir_fd, const char *name, struct sbx_error *err)
{
	int fd = mkdirat(dir_fd, name, 0700) < 0 ? -1 : openat(dir_fd, name, OPEN_FOLDER);

	return fd < 0 ? error_system(err, errno, "cannot make a folder in the store") : fd;
}

static int add_layer(struct build *build, const char *digest, struct sbx_error *err)
{
	const struct image_store *store = build->assembly.store;
	auto_close int fd = image_store_open_in(store, IMAGES_LAYERS, digest, OPEN_FOLDER);
	int ret = 0;

	/* An image can have the same layer twice. */
	if (fd < 0)
		fd = openat(store->scratch_fd, digest, OPEN_FOLDER);
	if (fd < 0) {
		fd = make_folder(store->scratch_fd, digest, err);
		ret = fd < 0 ? fd
			     : layer_unpack(store, digest, fd, &build->unpacked, build->progress,
					    err);
	}
	ret = ret ?: assemble_layer(&build->assembly, fd, err);
	if (ret)
		error_prefix(err, "layer %.12s", digest);
	return ret;
}

static int write_record(int dir_fd, const char *name, struct json_object *record)
{
	const char *text = json_text(record);

	return text ? file_replace(dir_fd, name, text, strlen(text), 0600) : -ENOMEM;
}

static int move_in(const struct image_store *store, const char *made, const char *folder,
		   const char *name)
{
	auto_close int fd = openat(store->fd, folder, OPEN_FOLDER);

	return fd < 0 || renameat(store->scratch_fd, made, fd, name) < 0 ? -errno : 0;
}

/* Nothing gets its name before all of it is on disk. */
static int commit(const struct image_store *store, const char *id, const char **layers)
{
	int ret = tree_sync_all(store->scratch_fd);

	for (; !ret && *layers; layers++)
		if (!faccessat(store->scratch_fd, *layers, F_OK, 0))
			ret = move_in(store, *layers, IMAGES_LAYERS, *layers);
	return ret ?: move_in(store, NEW_IMAGE, IMAGES_IMAGES, id);
}

static int build_image(const struct image_store *store, const char *id, struct json_object *record,
		       struct progress *progress, struct sbx_error *err)
{
	auto_free const char **layers = field_texts(record, "layers");
	auto_close int fd = make_folder(store->scratch_fd, NEW_IMAGE, err);
	auto_close int root_fd = fd < 0 ? fd : make_folder(fd, IMAGE_TREE, err);
	struct build build = { { store, root_fd }, .progress = progress };
	int ret = 0;

	if (root_fd < 0 || !layers)
		return root_fd < 0 ? root_fd : error_memory(err);
	for (const char **digest = layers; !ret && *digest; digest++)
		ret = add_layer(&build, *digest, err);
	ret = ret ?: assemble_finish(&build.assembly, err);
	/* One that has lost its record. */
	ret = ret ?: image_store_discard(store, IMAGES_IMAGES, id, err);
	if (ret)
		return ret;
	field_set_number(record, "bytes", build.assembly.usage.bytes);
	ret = write_record(fd, IMAGE_RECORD, record) ?: commit(store, id, layers);
	return ret ? error_system(err, ret, "cannot write to %s", store->path) : 0;
}

static int give_name(const struct image_store *store, const struct pull *pull, const char *stamp,
		     struct sbx_error *err)
{
	auto_json struct json_object *record = json_object_new_object();
	auto_close int fd = openat(store->fd, IMAGES_NAMES, OPEN_FOLDER);
	char key[IMAGE_ID_SIZE];
	int ret = fd < 0 ? -errno : 0;

	field_set_number(record, "version", IMAGE_STORE_VERSION);
	field_set_escaped(record, "name", pull->name);
	field_set_text(record, "id", pull->id);
	field_set_text(record, "source", stamp);
	field_set_number(record, "time_us", clock_wall_us());
	ret = ret ?: write_record(fd, image_name_key(pull->name, key), record);
	return ret ? error_system(err, ret, "cannot write to %s", store->path) : 0;
}

static bool has_image(const struct image_store *store, const char *id)
{
	auto_json struct json_object *record = image_store_read_image(store, id);

	return record;
}

/* Another process may have pulled it while this one waited for the lock. */
static bool take_present(const struct image_store *store, struct pull *pull, const char *stamp)
{
	char key[IMAGE_ID_SIZE];
	auto_json struct json_object *record =
		image_store_read_name(store, image_name_key(pull->name, key));
	const char *id = field_text(record, "id");

	if (!image_is_id(id) || !has_image(store, id) ||
	    strcmp(stamp, field_text(record, "source") ?: "") != 0)
		return false;
	memcpy(pull->id, id, IMAGE_ID_SIZE);
	return true;
}

static int pull_into(const struct image_store *store, struct pull *pull, struct sbx_error *err)
{
	auto_json struct json_object *record = NULL;
	char stamp[IMAGE_STAMP_SIZE];
	struct progress progress;
	int ret;

	image_source_stamp(pull->name, stamp);
	if (!pull->asked && take_present(store, pull, stamp))
		return 0;
	progress_start(&progress, pull->progress_fd, pull->name);
	ret = fetch_image(store, pull->name, &progress, err);
	ret = ret ?: manifest_read(store, pull->id, &record, err);
	if (!ret && !has_image(store, pull->id))
		ret = build_image(store, pull->id, record, &progress, err);
	ret = ret ?: give_name(store, pull, stamp, err);
	/* The scratch folder goes first, since the disk may be full. */
	if (ret && !tree_empty(store->scratch_fd, NULL))
		collect_parts(store, NULL);
	return ret;
}

int image_pull(struct pull *pull, struct sbx_error *err)
{
	auto_image_store struct image_store store = IMAGE_STORE_CLOSED;
	int ret = image_name_check_registry(pull->name, pull->asked, err);

	ret = ret ?: image_check_programs(err);
	ret = ret ?: image_store_open(&store, true, err);
	ret = ret ?: image_store_lock(&store, err);
	ret = ret ?: pull_into(&store, pull, err);
	if (ret)
		error_prefix(err, "cannot pull %.300s", pull->name);
	return ret;
}
