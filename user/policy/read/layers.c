// SPDX-License-Identifier: MIT
#include "policy/read/layers.h"

#include <string.h>

#include "base/install.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/text.h"
#include "policy/image_name.h"
#include "policy/pattern.h"
#include "policy/read/schema.h"
#include "policy/rule.h"
#include "policy/view.h"

struct loader {
	struct layers *layers;
	struct view *view;
	const struct policy_request *request;
	const char *presets;
	/* The files whose `extends` is being followed, outermost first. */
	const char *open[POLICY_EXTENDS_DEPTH_MAX + 1];
	size_t depth;
	bool placed; /* the error names a file and a line already */
	struct sbx_error *err;
};

static bool has_json_suffix(const char *text)
{
	size_t size = strlen(text);

	return size >= 5 && !strcmp(text + size - 5, ".json");
}

bool policy_is_file(const char *reference)
{
	return *reference != '{' && (strchr(reference, '/') || has_json_suffix(reference));
}

struct json_object *layer_get(const struct layer *layer, const char *section, const char *key)
{
	return jsonc_get(section ? jsonc_get(layer->root, section) : layer->root, key);
}

struct json_object *layers_get(const struct layers *layers, const char *section, const char *key,
			       const struct layer **from)
{
	for (size_t i = layers->count; i-- > 0;) {
		struct json_object *value = layer_get(&layers->items[i], section, key);

		if (value && from)
			*from = &layers->items[i];
		if (value)
			return value;
	}
	return NULL;
}

int layers_image(const struct layers *layers, const char *folder, char **name,
		 struct sbx_error *err)
{
	const struct layer *from = NULL;
	struct json_object *value = layers_get(layers, NULL, "image", &from);
	auto_free char *own = value && from->real ? path_parent(from->real) : NULL;
	int ret;

	if (!value)
		return 0;
	if (from->real && !own)
		return error_memory(err);
	ret = image_name_complete(json_object_get_string(value), own ?: folder, name, err);
	if (ret)
		error_prefix(err, "%s:%u: image", from->label, jsonc_line(value));
	return ret;
}

void written_rule_blame(const struct written_rule *rule, struct sbx_error *err)
{
	const struct rule_info *info = &rule_infos[rule->kind];

	error_prefix(err, "%s:%u: %s%s%s", rule->layer->label, jsonc_line(rule->item),
		     info->section ?: "", info->section ? "." : "", info->key);
}

static void layer_done(struct layer *layer)
{
	free(layer->label);
	free(layer->real);
	json_object_put(layer->root);
}

void layers_done(struct layers *layers)
{
	for (size_t i = 0; i < layers->count; i++)
		layer_done(&layers->items[i]);
	free(layers->rules);
	free(layers->name);
	buffer_done(&layers->files);
}

static int load_file(struct loader *loader, const char *path, const struct layer *model,
		     uint64_t *ancestors);

static int load_preset(struct loader *loader, const char *name, uint64_t *ancestors)
{
	const struct layer model = { .label = (char *)name, .preset = true, .by_name = true };
	auto_free char *folder =
		loader->presets ? path_absolute(loader->presets) : install_find(INSTALL_PRESETS);
	auto_buffer struct buffer path = { 0 };

	if (!folder)
		return error_set(loader->err, SBX_ERR_NOT_FOUND,
				 "cannot find the presets: %s is not installed", INSTALL_PRESETS);
	buffer_printf(&path, "%s/%s.json", folder, name);
	return path.failed ? error_memory(loader->err)
			   : load_file(loader, path.data, &model, ancestors);
}

static int unknown_name(const char *name, struct sbx_error *err)
{
	struct spelling spelling = { name };
	int ret = error_set(err, SBX_ERR_NOT_FOUND,
			    "there is no preset or loaded policy named \"%.80s\"", name);

	for (const char *const *preset = policy_presets; *preset; preset++)
		spelling_offer(&spelling, *preset);
	error_hint(err, "the nearest preset is \"%s\"; a file's name has a slash or ends in .json",
		   spelling.nearest);
	return ret;
}

char *layer_locate(const struct layer *layer, const char *reference, struct view *view)
{
	const char *rest = reference;
	const char *home =
		pattern_take_anchor(&rest) == ANCHOR_HOME ? view_getenv(view, "HOME") : NULL;
	auto_free char *folder = NULL;

	if (home && home[0] == '/')
		return path_join(home, rest + strspn(rest, "/"));
	if (!layer->real)
		return path_absolute(reference);
	folder = path_parent(layer->real);
	return folder ? path_join(folder, reference) : NULL;
}

static int load_named(struct loader *loader, const char *name, uint64_t *ancestors);

/* A name that the agent does not know is more likely a misspelt preset's. */
static int load_loaded_parent(struct loader *loader, struct layer *child, const char *name)
{
	int ret = load_named(loader, name, &child->ancestors);

	if (ret && !loader->placed && loader->err && loader->err->code == SBX_ERR_NOT_FOUND)
		return unknown_name(name, loader->err);
	return ret;
}

static int load_parent(struct loader *loader, struct layer *child, const char *reference)
{
	struct layer model = { .preset = child->preset };
	auto_free char *path = NULL;

	if (child->is_given && !policy_is_file(reference))
		return load_named(loader, reference, &child->ancestors);
	if (policy_is_preset(reference))
		return load_preset(loader, reference, &child->ancestors);
	if (child->loaded)
		return error_set(loader->err, SBX_ERR_INVALID,
				 "a loaded policy can extend presets only");
	if (!policy_is_file(reference))
		return load_loaded_parent(loader, child, reference);
	if (!child->real && !child->is_given)
		return error_set(loader->err, SBX_ERR_INVALID,
				 "a policy that is written into \"within\" cannot extend a file");
	path = layer_locate(child, reference, loader->view);
	model.label = path;
	return path ? load_file(loader, path, &model, &child->ancestors)
		    : error_memory(loader->err);
}

static int load_parents(struct loader *loader, struct layer *layer)
{
	struct json_object *list = jsonc_get(layer->root, "extends");

	for (size_t i = 0; i < jsonc_count(list); i++) {
		struct json_object *item = jsonc_item(list, i);
		int ret = load_parent(loader, layer, json_object_get_string(item));

		if (!ret)
			continue;
		if (!loader->placed && !layer->is_given)
			error_prefix(loader->err, "%s:%u: extends", layer->label, jsonc_line(item));
		loader->placed = true;
		return ret;
	}
	return 0;
}

/* Adds the layer that MODEL describes, after those that it extends. */
static int load_text(struct loader *loader, const struct layer *model, const char *real,
		     const struct buffer *text, uint64_t *ancestors)
{
	auto_cleanup(layer_done) struct layer layer = *model;
	struct layers *layers = loader->layers;
	int ret;

	layer.label = strdup(model->label);
	layer.real = real ? strdup(real) : NULL;
	if (!layer.label || (real && !layer.real))
		return error_memory(loader->err);
	if (loader->depth > POLICY_EXTENDS_DEPTH_MAX)
		return error_set(loader->err, SBX_ERR_LIMIT,
				 "files extend each other more than %d deep",
				 POLICY_EXTENDS_DEPTH_MAX);
	ret = jsonc_parse(layer.label, text->data, text->size, schema_policy, &layer.root,
			  loader->err);
	loader->placed = ret;
	if (ret)
		return ret;
	loader->open[loader->depth++] = real ?: "";
	ret = load_parents(loader, &layer);
	loader->depth--;
	if (ret)
		return ret;
	if (layers->count == POLICY_FILES_MAX)
		return error_set(loader->err, SBX_ERR_LIMIT, "a policy has more than %d files",
				 POLICY_FILES_MAX);
	*ancestors |= layer.ancestors | 1ULL << layers->count;
	layers->items[layers->count++] = layer;
	layer = (struct layer){ 0 };
	return 0;
}

static int unreadable(const char *label, int error, struct sbx_error *err)
{
	if (error == -EFBIG)
		return error_set(err, SBX_ERR_LIMIT, "%s: a policy file is larger than %u MiB",
				 label, POLICY_FILE_MAX >> 20);
	if (error == -EBADFD)
		return error_set(err, SBX_ERR_INVALID, "%s: a policy must be a regular file",
				 label);
	if (error == -ENOENT)
		return error_set(err, SBX_ERR_NOT_FOUND, "%s: no such policy file", label);
	return error_system(err, error, "cannot read %s", label);
}

static void note_file(struct buffer *files, const char *path)
{
	for (size_t at = 0; at < files->size; at += strlen(files->data + at) + 1)
		if (!strcmp(files->data + at, path))
			return;
	buffer_add_string(files, path);
}

static int load_file(struct loader *loader, const char *path, const struct layer *model,
		     uint64_t *ancestors)
{
	auto_trace struct view_trace trace = { 0 };
	struct layers *layers = loader->layers;
	const struct buffer *text;
	int ret;

	if (view_trace(loader->view, path, &trace))
		return view_check(loader->view, loader->err);
	note_file(&layers->files, trace.link_count ? path : trace.real);
	if (layers->files.size > POLICY_FILE_MAX / 16)
		return error_set(loader->err, SBX_ERR_LIMIT, "files are named in too many ways");
	for (size_t i = 0; i < loader->depth; i++)
		if (!strcmp(loader->open[i], trace.real))
			return error_set(loader->err, SBX_ERR_INVALID,
					 "%s extends itself: the files form a cycle", trace.real);
	for (size_t i = 0; i < layers->count; i++) {
		if (!strcmp(layers->items[i].real ?: "", trace.real)) {
			*ancestors |= layers->items[i].ancestors | 1ULL << i;
			return 0;
		}
	}
	ret = view_read(loader->view, trace.real, POLICY_FILE_MAX, &text);
	if (ret)
		return unreadable(model->preset ? path : model->label, ret, loader->err);
	return load_text(loader, model, trace.real, text, ancestors);
}

/* Returns whether that policy has been reached before. */
static bool reuse_loaded(const struct layers *layers, const char *name, uint64_t *ancestors)
{
	for (size_t i = 0; i < layers->count; i++) {
		if (layers->items[i].loaded && !strcmp(layers->items[i].label, name)) {
			*ancestors |= layers->items[i].ancestors | 1ULL << i;
			return true;
		}
	}
	return false;
}

/* A preset, or a loaded policy. One that was loaded before a preset got its name comes first. */
static int load_named(struct loader *loader, const char *name, uint64_t *ancestors)
{
	const struct policy_request *request = loader->request;
	const struct layer model = { .label = (char *)name, .loaded = true };
	auto_buffer struct buffer text = { 0 };
	struct sbx_error failure = { .code = SBX_ERR_NOT_FOUND };
	bool can_fetch = request->fetch && !policy_name_check(name, NULL);
	int ret;

	if (reuse_loaded(loader->layers, name, ancestors))
		return 0;
	ret = can_fetch ? request->fetch(request->context, name, &text, &failure) : -ENOENT;
	if (ret && failure.code == SBX_ERR_NOT_FOUND && policy_is_preset(name))
		return load_preset(loader, name, ancestors);
	if (!can_fetch)
		return unknown_name(name, loader->err);
	if (ret && loader->err)
		*loader->err = failure;
	if (ret)
		return ret;
	if (text.failed || text.size > POLICY_FILE_MAX)
		return unreadable(model.label, text.failed ? -ENOMEM : -EFBIG, loader->err);
	return load_text(loader, &model, NULL, &text, ancestors);
}

static int load_given(struct loader *loader, const char *text)
{
	const struct layer model = { .label = "policy", .is_given = true };
	const struct buffer whole = { (char *)text, strlen(text) };
	uint64_t ancestors = 0;

	if (whole.size > POLICY_FILE_MAX)
		return unreadable(model.label, -EFBIG, loader->err);
	return load_text(loader, &model, NULL, &whole, &ancestors);
}

/* Gives the default base to a policy whose presets are all toolchains. */
static int add_base(struct loader *loader)
{
	struct layers *layers = loader->layers;
	struct layer *layer, *own = &layers->items[layers->count - 1];
	uint64_t presets = 0, ancestors = 0;
	struct layer base;
	int ret;

	for (layer = layers->items; layer <= own; layer++) {
		if (layer->by_name && policy_is_base(layer->label))
			return 0;
		presets |= (uint64_t)layer->by_name << (layer - layers->items);
	}
	if (!presets)
		return 0;
	for (layer = layers->items; layer < own; layer++) {
		if (layer->preset || layer->ancestors & presets || !layer_get(layer, "fs", "read"))
			continue;
		ret = error_set(
			loader->err, SBX_ERR_INVALID,
			"%s: extends: a toolchain preset would bring \"%s\", which reads more than %s",
			own->label, SBX_DEFAULT_POLICY, layer->label);
		error_hint(loader->err, "also extend \"workspace\", \"read-only\" or \"strict\"");
		return ret;
	}
	ret = load_preset(loader, SBX_DEFAULT_POLICY, &ancestors);
	if (ret)
		return ret;
	/* The policy's own file stays last. Neither of the two is any layer's ancestor. */
	base = layers->items[layers->count - 1];
	layers->items[layers->count - 1] = *own;
	*own = base;
	return 0;
}

static struct json_object *rules_of(const struct layers *layers, const struct layer *layer,
				    enum rule_kind kind)
{
	struct json_object *mode = layers_get(layers, "net", "mode", NULL);
	const struct rule_info *info = &rule_infos[kind];

	/* The presets list names, which mean nothing on the host's network. */
	if (kind == RULE_NET_ALLOW && layer->preset && mode &&
	    !strcmp(json_object_get_string(mode), "host"))
		return NULL;
	return info->key ? layer_get(layer, info->section, info->key) : NULL;
}

static int list_rules(struct layers *layers, struct sbx_error *err)
{
	auto_buffer struct buffer rules = { 0 };
	size_t own = 0;

	for (const struct layer *layer = layers->items; layer < layers->items + layers->count;
	     layer++) {
		struct json_object *set = layer_get(layer, "env", "set");

		for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
			struct json_object *list = rules_of(layers, layer, kind);

			own += layer->preset ? 0 : jsonc_count(list);
			if (own > POLICY_RULES_MAX)
				return error_set(err, SBX_ERR_LIMIT,
						 "%s: a policy has more than %d rules",
						 layer->label, POLICY_RULES_MAX);
			for (size_t i = 0; i < jsonc_count(list); i++) {
				struct written_rule rule = { kind, layer, jsonc_item(list, i) };

				buffer_add(&rules, &rule, sizeof(rule));
			}
		}
		layers->variable_count += jsonc_count(layer_get(layer, "env", "pass")) +
					  (set ? json_object_object_length(set) : 0);
		if (layers->variable_count > POLICY_ENV_MAX)
			return error_set(err, SBX_ERR_LIMIT, "%s: env has more than %d entries",
					 layer->label, POLICY_ENV_MAX);
	}
	layers->rule_count = rules.size / sizeof(*layers->rules);
	layers->rules = (struct written_rule *)buffer_take(&rules);
	return layers->rules ? 0 : error_memory(err);
}

static bool inherits_deny(const struct layers *layers, const struct layer *layer,
			  const struct written_rule *rule)
{
	return (rule_infos[rule->kind].denies || rule->kind == RULE_SECRET) &&
	       layer->ancestors >> (rule->layer - layers->items) & 1;
}

static int drop(struct layers *layers, const struct layer *layer, struct json_object *item,
		struct sbx_error *err)
{
	struct written_rule *rule, *end = layers->rules + layers->rule_count;
	struct spelling spelling = { json_object_get_string(item) };
	bool found = false;
	int ret;

	for (rule = layers->rules; rule < end; rule++)
		if (inherits_deny(layers, layer, rule) &&
		    !strcmp(schema_rule_text(rule->item), spelling.word))
			found = rule->dropped = true;
	if (found)
		return 0;
	for (rule = layers->rules; rule < end; rule++)
		if (inherits_deny(layers, layer, rule))
			spelling_offer(&spelling, schema_rule_text(rule->item));
	ret = error_set(err, SBX_ERR_INVALID,
			"%s:%u: drop: no inherited deny rule reads \"%.200s\"", layer->label,
			jsonc_line(item), spelling.word);
	if (spelling.nearest)
		error_hint(err, "the nearest is \"%.200s\"", spelling.nearest);
	return ret;
}

static int apply_drops(struct layers *layers, struct sbx_error *err)
{
	size_t total = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < layers->count; i++) {
		const struct layer *layer = &layers->items[i];
		struct json_object *list = jsonc_get(layer->root, "drop");

		total += jsonc_count(list);
		if (total > POLICY_DROPS_MAX)
			return error_set(err, SBX_ERR_LIMIT, "%s: drop has more than %d entries",
					 layer->label, POLICY_DROPS_MAX);
		for (size_t j = 0; !ret && j < jsonc_count(list); j++)
			ret = drop(layers, layer, jsonc_item(list, j), err);
	}
	return ret;
}

static char *file_policy_name(const struct layer *layer)
{
	struct json_object *own = jsonc_get(layer->root, "name");
	const char *name = basename(layer->label);
	size_t size = strlen(name);

	if (own)
		return strdup(json_object_get_string(own));
	if (size > 5 && has_json_suffix(name))
		size -= 5;
	return strndup(name, utf8_cut(name, size < POLICY_NAME_MAX ? size : POLICY_NAME_MAX));
}

static int finish(struct loader *loader)
{
	struct layers *layers = loader->layers;
	int ret = add_base(loader);

	if (!ret && (!layers->name || layers->files.failed))
		return error_memory(loader->err);
	ret = ret ?: list_rules(layers, loader->err);
	return ret ?: apply_drops(layers, loader->err);
}

int layers_load_file(struct layers *layers, const struct policy_request *request, struct view *view,
		     struct sbx_error *err)
{
	struct loader loader = { layers, view, request, request->presets, .err = err };
	const struct layer model = { .label = (char *)request->reference };
	auto_free char *path = path_absolute(request->reference);
	uint64_t ancestors = 0;
	int ret;

	if (!path)
		return error_system(err, errno, "cannot locate %s", request->reference);
	ret = load_file(&loader, path, &model, &ancestors);
	if (ret)
		return ret;
	layers->name = file_policy_name(&layers->items[layers->count - 1]);
	return finish(&loader);
}

int layers_load_object(struct layers *layers, const struct policy_request *request,
		       struct json_object *object, struct view *view, struct sbx_error *err)
{
	struct loader loader = { layers, view, request, request->presets, .err = err };
	const struct layer model = { .label = (char *)request->reference };
	auto_buffer struct buffer text = { 0 };
	uint64_t ancestors = 0;
	int ret;

	buffer_add_text(&text, json_object_to_json_string(object) ?: "");
	ret = load_text(&loader, &model, NULL, &text, &ancestors);
	if (ret)
		return ret;
	layers->name = file_policy_name(&layers->items[layers->count - 1]);
	return finish(&loader);
}

int layers_load(struct layers *layers, const struct policy_request *request, struct view *view,
		struct sbx_error *err)
{
	struct loader loader = { layers, view, request, request->presets, .err = err };
	const char *name = request->reference;
	uint64_t ancestors = 0;
	int ret;

	if (policy_is_file(name))
		return layers_load_file(layers, request, view, err);
	ret = *name == '{' ? load_given(&loader, name) : load_named(&loader, name, &ancestors);
	if (ret)
		return ret;
	layers->name =
		*name == '{' ? file_policy_name(&layers->items[layers->count - 1]) : strdup(name);
	return finish(&loader);
}
