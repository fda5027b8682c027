// SPDX-License-Identifier: MIT
/* Writing a policy's own files as one, for the agent to keep. */
#include <string.h>

#include "policy/read/layers.h"
#include "policy/read/schema.h"
#include "policy/read/tools.h"
#include "policy/rule.h"
#include "policy/view.h"

/* What a policy's fold shares with those of its "within" files. */
struct folding {
	struct policy_request request;
	struct view *view;
	size_t parents;
	struct sbx_error *err;
};

struct folder {
	const struct layers *layers;
	struct json_object *root;
	struct folding *folding;
	bool failed; /* memory was short */
};

/* Takes VALUE over, and returns it. */
static struct json_object *put(struct folder *folder, struct json_object *object, const char *key,
			       struct json_object *value)
{
	if (object && value && !json_object_object_add(object, key, value))
		return value;
	json_object_put(value);
	folder->failed = true;
	return NULL;
}

static struct json_object *object_at(struct folder *folder, struct json_object *object,
				     const char *key)
{
	if (!key)
		return object;
	return jsonc_get(object, key) ?: put(folder, object, key, json_object_new_object());
}

static struct json_object *list_at(struct folder *folder, const char *section, const char *key)
{
	struct json_object *object = object_at(folder, folder->root, section);

	return jsonc_get(object, key) ?: put(folder, object, key, json_object_new_array());
}

static void append(struct folder *folder, struct json_object *list, struct json_object *value)
{
	if (list && value && !json_object_array_add(list, value))
		return;
	json_object_put(value);
	folder->failed = true;
}

/* A value that a later preset overrides is left out, since the folded file comes after all. */
static void fold_scalars(struct folder *folder, const char *section,
			 const struct jsonc_field *fields)
{
	for (const struct jsonc_field *field = fields; field->key; field++) {
		const struct layer *from = NULL;
		struct json_object *value = layers_get(folder->layers, section, field->key, &from);

		if (!value || field->types & JSONC_LIST || field->key[0] == '$' ||
		    !strcmp(field->key, "name"))
			continue;
		if (field->types == JSONC_OBJECT && !section)
			fold_scalars(folder, field->key, field->fields);
		else if (field->types != JSONC_OBJECT && !from->preset)
			put(folder, object_at(folder, folder->root, section), field->key,
			    json_object_get(value));
	}
}

static void fold_environment(struct folder *folder, const struct layer *layer)
{
	struct json_object *pass = layer->preset ? NULL : layer_get(layer, "env", "pass");
	struct json_object *set = layer_get(layer, "env", "set");

	for (size_t i = 0; i < jsonc_count(pass); i++)
		append(folder, list_at(folder, "env", "pass"),
		       json_object_get(jsonc_item(pass, i)));
	if (!set)
		return;
	json_object_object_foreach(set, key, value) {
		struct json_object *folded = jsonc_get(jsonc_get(folder->root, "env"), "set");

		if (!layer->preset)
			put(folder,
			    object_at(folder, object_at(folder, folder->root, "env"), "set"), key,
			    json_object_get(value));
		else if (folded)
			json_object_object_del(folded, key);
	}
}

static void fold_tools(struct folder *folder, const struct layer *layer)
{
	for (const struct jsonc_field *field = tools_fields + TOOLS_CAPS; field->key; field++) {
		struct json_object *list = layer_get(layer, "tools", field->key);

		for (size_t i = 0; !layer->preset && i < jsonc_count(list); i++)
			append(folder, list_at(folder, "tools", field->key),
			       json_object_get(jsonc_item(list, i)));
	}
}

static void fold_rule(struct folder *folder, const struct written_rule *rule)
{
	const struct rule_info *info = &rule_infos[rule->kind];

	if (rule->layer->preset && rule->dropped)
		append(folder, list_at(folder, NULL, "drop"),
		       json_object_new_string(schema_rule_text(rule->item)));
	else if (!rule->layer->preset && !rule->dropped)
		append(folder, list_at(folder, info->section, info->key),
		       json_object_get(rule->item));
}

static int fold(const struct layers *layers, struct folding *folding, struct buffer *text);

static int fold_parent(struct folder *folder, const struct layer *layer, struct json_object *item)
{
	const char *reference =
		json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
	struct folding *folding = folder->folding;
	struct policy_request request = folding->request;
	auto_layers struct layers layers = { 0 };
	auto_buffer struct buffer text = { 0 };
	auto_free char *path = NULL;
	int ret;

	if (!policy_is_file(reference)) {
		append(folder, list_at(folder, NULL, "within"), json_object_get(item));
		return 0;
	}
	if (++folding->parents > POLICY_PARENTS_MAX)
		return error_set(folding->err, SBX_ERR_LIMIT,
				 "%s: within: more than %d policies, or a cycle", layer->label,
				 POLICY_PARENTS_MAX);
	path = layer_locate(layer, reference, folding->view);
	request.reference = path;
	ret = path ? layers_load_file(&layers, &request, folding->view, folding->err)
		   : error_memory(folding->err);
	ret = ret ?: fold(&layers, folding, &text);
	if (!ret)
		append(folder, list_at(folder, NULL, "within"), json_tokener_parse(text.data));
	return ret;
}

static int fold_parents(struct folder *folder)
{
	int ret = 0;

	for (size_t i = 0; i < folder->layers->count; i++) {
		const struct layer *layer = &folder->layers->items[i];
		struct json_object *list = layer_get(layer, NULL, "within");

		for (size_t j = 0; !ret && j < jsonc_count(list); j++)
			ret = fold_parent(folder, layer, jsonc_item(list, j));
	}
	return ret;
}

static int fold(const struct layers *layers, struct folding *folding, struct buffer *text)
{
	struct sbx_error *err = folding->err;
	auto_json struct json_object *root = json_object_new_object();
	const struct layer *layer, *end = layers->items + layers->count;
	struct folder folder = { layers, root, folding };
	auto_free char *image = NULL;
	const char *json;
	int ret;

	put(&folder, root, "name", json_object_new_string(layers->name));
	for (layer = layers->items; layer < end; layer++)
		if (layer->by_name)
			append(&folder, list_at(&folder, NULL, "extends"),
			       json_object_new_string(layer->label));
	ret = fold_parents(&folder) ?: layers_image(layers, NULL, &image, err);
	if (ret)
		return ret;
	for (size_t i = 0; i < layers->rule_count; i++)
		fold_rule(&folder, &layers->rules[i]);
	fold_scalars(&folder, NULL, schema_policy);
	if (image)
		put(&folder, root, "image", json_object_new_string(image));
	for (layer = layers->items; layer < end; layer++) {
		/* An empty list counts here: it allows no program. */
		if (!layer->preset && layer_get(layer, "exec", "allow"))
			list_at(&folder, "exec", "allow");
		fold_environment(&folder, layer);
		fold_tools(&folder, layer);
	}
	json = json_object_to_json_string_ext(root, JSON_C_TO_STRING_PRETTY |
							    JSON_C_TO_STRING_SPACED |
							    JSON_C_TO_STRING_NOSLASHESCAPE);
	if (json && strlen(json) >= POLICY_FILE_MAX)
		json = json_object_to_json_string_ext(root, JSON_C_TO_STRING_NOSLASHESCAPE);
	if (!json || folder.failed)
		return error_memory(err);
	if (strlen(json) >= POLICY_FILE_MAX)
		return error_set(err, SBX_ERR_LIMIT,
				 "%s: with the files that it extends, it is larger than %u MiB",
				 end[-1].label, POLICY_FILE_MAX >> 20);
	buffer_printf(text, "%s\n", json);
	return text->failed ? error_memory(err) : 0;
}

DEFINE_CLEANUP(struct view *, view_free)

int policy_fold_request(const struct policy_request *request, struct buffer *text, char **name,
			struct sbx_error *err)
{
	auto_cleanup(view_free_ptr) struct view *view = view_new();
	auto_layers struct layers layers = { 0 };
	int ret = view ? layers_load_file(&layers, request, view, err) : error_memory(err);

	if (ret)
		return ret;
	ret = name ? policy_name_check(layers.name, err) : 0;
	if (ret) {
		error_prefix(err, "%s", request->reference);
		error_hint(err, "give the policy another \"name\"");
		return ret;
	}
	ret = fold(&layers, &(struct folding){ *request, view, .err = err }, text);
	if (!ret && name)
		*name = take_ptr(&layers.name);
	return ret;
}

int policy_fold(const char *path, const char *presets, struct buffer *text, char **name,
		struct sbx_error *err)
{
	return policy_fold_request(&(struct policy_request){ path, NULL, presets }, text, name,
				   err);
}
