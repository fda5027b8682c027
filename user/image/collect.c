// SPDX-License-Identifier: MIT
#include "image/collect.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/field.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "protocol/spec.h"
#include "workspace/store.h"
#include "workspace/tree.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define for_each_name(name, names)                                                               \
	for (const char *name = (names)->data; (name) && (name) < (names)->data + (names)->size; \
	     (name) += strlen(name) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

static int list_folder(int dir_fd, const char *folder, struct buffer *names, struct sbx_error *err)
{
	auto_closedir DIR *dir = file_list(dir_fd, folder);

	if (!dir)
		return errno == ENOENT ? 0 : error_system(err, errno, "cannot list the %s", folder);
	for (const struct dirent *entry; (entry = file_list_next(dir));)
		buffer_add_string(names, entry->d_name);
	return names->failed ? error_memory(err) : 0;
}

static bool has_id(struct json_object *record, const char *key, const char *id)
{
	return !strcmp(field_text(record, key) ?: "", id);
}

static int is_made_in(const char *entry, struct json_object *record, void *id)
{
	return has_id(record, "image_id", id);
}

/*
 * What keeps the image, or NULL. *FD then holds the lock that keeps a sandbox from starting in it.
 * A failure to look counts as a use.
 */
static const char *find_user(const struct image_store *store, const char *id, int *fd)
{
	*fd = image_store_open_in(store, IMAGES_IMAGES, id, OPEN_FOLDER);
	if (*fd != -ENOENT && (*fd < 0 || flock(*fd, LOCK_EX | LOCK_NB) < 0))
		return "sandbox";
	if (store_dir_visit(STORE_DIR_WORKSPACES, is_made_in, (void *)id, NULL))
		return "workspace";
	if (store_dir_visit(STORE_DIR_SNAPSHOTS, is_made_in, (void *)id, NULL))
		return "snapshot";
	return NULL;
}

static void set_text_or_null(struct json_object *object, const char *key, const char *text)
{
	field_set(object, key, text ? json_object_new_string(text) : NULL);
}

static void add_item(const struct image_store *store, const char *id, struct json_object *named,
		     struct json_object *list)
{
	auto_json struct json_object *record = image_store_read_image(store, id);
	struct json_object *item = json_object_new_object();
	auto_close int fd = -1;

	set_text_or_null(item, "name", field_text(named, "name"));
	field_set_text(item, "id", id);
	field_set_number(item, "bytes", field_number(record, "bytes"));
	field_set(item, "time_us", json_object_get(field_get(named, "time_us", json_type_int)));
	set_text_or_null(item, "used_by", find_user(store, id, &fd));
	json_object_array_add(list, item);
}

/* The records of all names, which the caller puts. */
static int read_names(const struct image_store *store, struct json_object **out,
		      struct sbx_error *err)
{
	auto_buffer struct buffer keys = { 0 };
	int ret = list_folder(store->fd, IMAGES_NAMES, &keys, err);

	*out = json_object_new_array();
	if (ret || !*out)
		return ret ?: error_memory(err);
	for_each_name(key, &keys) {
		auto_json struct json_object *record =
			image_is_id(key) ? image_store_read_name(store, key) : NULL;

		if (image_is_id(field_text(record, "id")) &&
		    json_object_array_add(*out, take_ptr(&record)))
			return error_memory(err);
	}
	return 0;
}

static bool is_named(struct json_object *names, const char *id)
{
	for (size_t i = 0; i < jsonc_count(names); i++)
		if (has_id(jsonc_item(names, i), "id", id))
			return true;
	return false;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(field_text(*(struct json_object *const *)a, "name") ?: "",
		      field_text(*(struct json_object *const *)b, "name") ?: "");
}

int collect_list(const struct image_store *store, struct json_object **list, struct sbx_error *err)
{
	auto_json struct json_object *items = json_object_new_array(), *names = NULL;
	auto_buffer struct buffer ids = { 0 };
	int ret =
		read_names(store, &names, err) ?: list_folder(store->fd, IMAGES_IMAGES, &ids, err);

	if (ret || !items)
		return ret ?: error_memory(err);
	json_object_array_sort(names, compare_names);
	for (size_t i = 0; i < jsonc_count(names); i++)
		add_item(store, field_text(jsonc_item(names, i), "id"), jsonc_item(names, i),
			 items);
	for_each_name(id, &ids)
		if (image_is_id(id) && !is_named(names, id))
			add_item(store, id, NULL, items);
	*list = take_ptr(&items);
	return 0;
}

static int remove_name(const struct image_store *store, const char *escaped, struct sbx_error *err)
{
	auto_buffer struct buffer name = { 0 };
	char key[IMAGE_ID_SIZE];

	text_unescape(&name, escaped);
	if (!name.data || name.failed)
		return error_memory(err);
	return image_store_discard(store, IMAGES_NAMES, image_name_key(name.data, key), err);
}

int collect_image(const struct image_store *store, struct json_object *item, struct sbx_error *err)
{
	const char *name = field_text(item, "name"), *id = field_text(item, "id"), *user;
	auto_json struct json_object *names = NULL;
	int ret = name ? remove_name(store, name, err) : 0;
	auto_close int fd = -1;
	bool goes;

	ret = ret ?: read_names(store, &names, err);
	if (ret || !id)
		return ret ?: error_memory(err);
	user = find_user(store, id, &fd);
	goes = !user && !is_named(names, id);
	json_object_object_del(item, "used_by");
	set_text_or_null(item, "used_by", user);
	field_set_flag(item, "removed", goes);
	return goes ? image_store_discard(store, IMAGES_IMAGES, id, err) : 0;
}

/* Makes each digest that an image needs a key of NEEDED. */
static int note_parts(const struct image_store *store, struct json_object *needed,
		      struct sbx_error *err)
{
	auto_buffer struct buffer ids = { 0 };
	int ret = list_folder(store->fd, IMAGES_IMAGES, &ids, err);
	bool failed = false;

	for_each_name(id, &ids) {
		auto_json struct json_object *record = image_store_read_image(store, id);
		auto_free const char **layers = field_texts(record, "layers");

		failed |= json_object_object_add(needed, id, NULL) ||
			  json_object_object_add(needed, field_text(record, "config") ?: "", NULL);
		for (const char **layer = layers; layer && *layer; layer++)
			failed |= json_object_object_add(needed, *layer, NULL) != 0;
	}
	return !ret && failed ? error_memory(err) : ret;
}

int collect_parts(const struct image_store *store, struct sbx_error *err)
{
	static const char *const folders[] = { IMAGES_BLOBS, IMAGES_LAYERS };
	auto_json struct json_object *needed = json_object_new_object();
	int ret = needed ? note_parts(store, needed, err) : error_memory(err);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(folders); i++) {
		auto_buffer struct buffer digests = { 0 };

		ret = list_folder(store->fd, folders[i], &digests, err);
		for_each_name(digest, &digests)
			if (!ret && !json_object_object_get_ex(needed, digest, NULL))
				ret = image_store_discard(store, folders[i], digest, err);
	}
	return ret;
}

/* A sandbox that starts holds the folder's lock until it has its own. */
static bool is_abandoned(int spill_fd, const char *name)
{
	auto_close int fd = -1, upper_fd = -1;
	bool abandoned;

	if (flock(spill_fd, LOCK_EX | LOCK_NB) < 0)
		return false;
	fd = open_exact(spill_fd, name);
	upper_fd = openat(fd, LAYER_UPPER, OPEN_FOLDER);
	abandoned = upper_fd < 0 ? errno == ENOENT : !flock(upper_fd, LOCK_EX | LOCK_NB);
	flock(spill_fd, LOCK_UN);
	return abandoned;
}

void collect_spilled(const char *store)
{
	auto_free char *path = path_join(store, IMAGES_SPILL);
	auto_close int fd = path ? open(path, OPEN_FOLDER) : -1;
	auto_buffer struct buffer names = { 0 };

	if (fd < 0 || list_folder(fd, ".", &names, NULL))
		return;
	for_each_name(name, &names)
		if (is_abandoned(fd, name))
			tree_remove(fd, name, NULL);
}
