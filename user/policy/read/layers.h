/* SPDX-License-Identifier: MIT */
/* A policy's own file and all that it extends: each once, and each after those it extends. */
#ifndef SBX_POLICY_READ_LAYERS_H
#define SBX_POLICY_READ_LAYERS_H

#include "base/jsonc.h"
#include "policy/limits.h"
#include "policy/policy.h"

struct layer {
	char *label;   /* as errors name it */
	char *real;    /* its canonical path; NULL for a loaded policy */
	bool preset;   /* a preset, or a file that one extends */
	bool by_name;  /* `label` is a preset's name */
	bool is_given; /* passed as text, so it may extend any file that the caller could name */
	bool loaded;   /* `label` is the name under which the agent keeps it */
	uint64_t ancestors;
	struct json_object *root;
};

/* An item of one of the lists of rules. */
struct written_rule {
	enum rule_kind kind;
	const struct layer *layer;
	struct json_object *item;
	bool dropped;
};

struct layers {
	struct layer items[POLICY_FILES_MAX];
	size_t count;
	struct written_rule *rules;
	size_t rule_count;
	size_t variable_count; /* entries of env.pass and env.set */
	struct buffer files;   /* every spelling by which a file was reached, each with its NUL */
	char *name;
};

/* Fills zeroed LAYERS, which need layers_done() after a failure too. */
int layers_load(struct layers *layers, const struct policy_request *request, struct view *view,
		struct sbx_error *err);
/* Likewise, but takes the request's reference for a file whatever it looks like. */
int layers_load_file(struct layers *layers, const struct policy_request *request, struct view *view,
		     struct sbx_error *err);
/* Likewise for a policy that stands inside another. The reference only labels it. */
int layers_load_object(struct layers *layers, const struct policy_request *request,
		       struct json_object *object, struct view *view, struct sbx_error *err);
void layers_done(struct layers *layers);
#define auto_layers auto_cleanup(layers_done)

/* The path of a file that LAYER, itself a file, refers to. The caller frees it. May be NULL. */
char *layer_locate(const struct layer *layer, const char *reference, struct view *view);
/* A null SECTION is the top level. Returns NULL if the key is not there. */
struct json_object *layer_get(const struct layer *layer, const char *section, const char *key);
/* The last layer's value for a key. FROM may be NULL. */
struct json_object *layers_get(const struct layers *layers, const char *section, const char *key,
			       const struct layer **from);
/*
 * The complete name of their image, which the caller frees, or NULL. A relative path starts at the
 * file that has it, or else at FOLDER.
 */
int layers_image(const struct layers *layers, const char *folder, char **name,
		 struct sbx_error *err);
/* Puts the rule's file, line and key before the message. */
void written_rule_blame(const struct written_rule *rule, struct sbx_error *err);

static inline enum rule_origin layer_origin(const struct layer *layer)
{
	return layer->preset ? ORIGIN_PRESET : ORIGIN_USER;
}

#endif
