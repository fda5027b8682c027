// SPDX-License-Identifier: MIT
/* Pulling, listing and removing images. */
#include "base/field.h"
#include "base/jsonc.h"
#include "base/text.h"
#include "image/collect.h"
#include "image/pull.h"
#include "lib/listing.h"
#include "lib/options.h"
#include "policy/image_name.h"

/* A store that is not there has an empty list. */
static int list_images(struct image_store *store, bool locks, struct json_object **list,
		       struct sbx_error *err)
{
	int ret = image_store_open(store, false, err);

	if (ret == -ENOENT) {
		*list = json_object_new_array();
		return *list ? 0 : error_memory(err);
	}
	if (!ret && locks)
		ret = image_store_lock(store, err);
	return ret ?: collect_list(store, list, err);
}

static int find_item(struct json_object *list, const char *name, struct json_object **item,
		     struct sbx_error *err)
{
	auto_buffer struct buffer escaped = { 0 };
	int ret;

	text_escape(&escaped, name, strlen(name));
	for (size_t i = 0; escaped.data && i < jsonc_count(list); i++) {
		*item = jsonc_item(list, i);
		if (!strcmp(field_text(*item, "name") ?: "", escaped.data))
			return 0;
	}
	ret = error_set(err, SBX_ERR_NOT_FOUND, "there is no image %.300s", name);
	error_hint(err, "`sbxctl image list` shows yours");
	return ret;
}

int sbx_image_pull(const char *given, const struct sbx_image_opts *given_opts, char **json,
		   struct sbx_error *err)
{
	auto_image_store struct image_store store = IMAGE_STORE_CLOSED;
	auto_json struct json_object *list = NULL;
	struct sbx_image_opts opts = { 0 };
	struct json_object *item = NULL;
	auto_free char *name = NULL;
	int ret = options_take(&opts, given_opts, 0, err);

	ret = ret ?: image_name_complete(given ?: "", NULL, &name, err);
	ret = ret ?: image_pull(&(struct pull){ name, true, (int)opts.progress_fd }, err);
	ret = ret ?: list_images(&store, false, &list, err);
	ret = ret ?: find_item(list, name, &item, err);
	return ret ?: listing_give(item, json, err);
}

int sbx_image_list(char **json, struct sbx_error *err)
{
	auto_image_store struct image_store store = IMAGE_STORE_CLOSED;
	auto_json struct json_object *list = NULL;

	return list_images(&store, false, &list, err) ?: listing_give(list, json, err);
}

int sbx_image_remove(const char *given, char **json, struct sbx_error *err)
{
	auto_image_store struct image_store store = IMAGE_STORE_CLOSED;
	auto_json struct json_object *list = NULL;
	struct json_object *item = NULL;
	auto_free char *name = NULL;
	int ret = image_name_complete(given ?: "", NULL, &name, err);

	ret = ret ?: list_images(&store, true, &list, err);
	ret = ret ?: find_item(list, name, &item, err);
	ret = ret ?: collect_image(&store, item, err);
	ret = ret ?: collect_parts(&store, err);
	return ret ?: listing_give(item, json, err);
}

int sbx_image_prune(bool all, char **json, struct sbx_error *err)
{
	auto_image_store struct image_store store = IMAGE_STORE_CLOSED;
	auto_json struct json_object *list = NULL, *chosen = json_object_new_array();
	int ret = chosen ? list_images(&store, true, &list, err) : error_memory(err);

	for (size_t i = 0; !ret && i < jsonc_count(list); i++) {
		struct json_object *item = jsonc_item(list, i);

		if (field_text(item, "name") && (!all || field_text(item, "used_by")))
			continue;
		ret = collect_image(&store, item, err);
		json_object_array_add(chosen, json_object_get(item));
	}
	if (!ret && store.fd >= 0) {
		collect_spilled(store.path);
		ret = collect_parts(&store, err);
	}
	return ret ?: listing_give(chosen, json, err);
}
