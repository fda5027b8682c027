// SPDX-License-Identifier: MIT
#include "policy/implied/image_store.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/field.h"
#include "base/path.h"
#include "policy/image_name.h"
#include "policy/implied/storage.h"

#define RECORD_DEPTH 4

bool image_is_id(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == IMAGE_ID_SIZE - 1 &&
	       !text[IMAGE_ID_SIZE - 1];
}

const char *image_name_key(const char *name, char key[IMAGE_ID_SIZE])
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, strlen(name), (const uint8_t *)name);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(key, sizeof(digest), digest);
	key[IMAGE_ID_SIZE - 1] = '\0';
	return key;
}

void image_source_stamp(const char *name, char stamp[IMAGE_STAMP_SIZE])
{
	char file[PATH_MAX];
	struct stat st;

	*stamp = '\0';
	if (image_name_file(name, file) && !stat(file, &st))
		snprintf(stamp, IMAGE_STAMP_SIZE, "%ju %jd %jd.%ld", (uintmax_t)st.st_ino,
			 (intmax_t)st.st_size, (intmax_t)st.st_mtim.tv_sec, st.st_mtim.tv_nsec);
}

struct json_object *image_record_parse(const struct buffer *text)
{
	auto_json struct json_object *record = NULL;

	if (!text->size || json_parse(text->data, text->size, RECORD_DEPTH, &record, NULL))
		return NULL;
	return field_number(record, "version") == IMAGE_STORE_VERSION ? take_ptr(&record) : NULL;
}

static struct json_object *read_record(struct view *view, const char *folder, const char *name)
{
	auto_free char *path = folder ? path_join(folder, name) : NULL;
	const struct buffer *text;

	return !path || view_read(view, path, IMAGE_RECORD_MAX, &text) ? NULL
								       : image_record_parse(text);
}

/* What was pulled from a file that has since gone is still good. */
static bool has_new_source(struct view *view, const char *name, struct json_object *record)
{
	char file[PATH_MAX], stamp[IMAGE_STAMP_SIZE];
	auto_free char *real = image_name_file(name, file) ? view_resolve(view, file) : NULL;
	/* So that the view notices the next change. */
	auto_close int fd = real ? view_open(view, real) : -1;

	image_source_stamp(name, stamp);
	return *stamp && strcmp(stamp, field_text(record, "source") ?: "") != 0;
}

int image_store_find(struct view *view, const char *name, const char *id, struct policy_root *root,
		     struct sbx_error *err)
{
	auto_json struct json_object *named = NULL;
	auto_free char *top = NULL, *names = NULL;
	struct sbx_error failure;
	char key[IMAGE_ID_SIZE];
	int ret = storage_find(&top, &failure);

	if (ret && failure.code != SBX_ERR_NOT_FOUND && err)
		*err = failure;
	if (ret)
		return failure.code == SBX_ERR_NOT_FOUND ? 0 : ret;
	root->store = path_join(top, STORAGE_IMAGES);
	names = root->store ? path_join(root->store, IMAGES_NAMES) : NULL;
	if (!names)
		return error_memory(err);
	named = id ? NULL : read_record(view, names, image_name_key(name, key));
	if (named && !has_new_source(view, name, named))
		id = field_text(named, "id");
	if (!image_is_id(id))
		return 0;
	if (asprintf(&root->folder, "%s/" IMAGES_IMAGES "/%s", root->store, id) < 0) {
		root->folder = NULL;
		return error_memory(err);
	}
	root->record = read_record(view, root->folder, IMAGE_RECORD);
	if (root->record && !view_lstat(view, root->folder, &root->status))
		memcpy(root->id, id, IMAGE_ID_SIZE);
	return 0;
}
