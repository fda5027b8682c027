// SPDX-License-Identifier: MIT
#include "author/lesson.h"

#include <string.h>

#include "author/compose.h"
#include "base/field.h"
#include "base/jsonc.h"
#include "base/text.h"

#define WITHHELD_SHOWN 20

void lesson_done(struct lesson *lesson)
{
	needs_done(&lesson->needs);
	policy_free(lesson->guard);
	free(lesson->home);
}

int lesson_init(struct lesson *lesson, const char *workspace, bool broad, struct sbx_error *err)
{
	int ret = policy_resolve(&(struct policy_request){ LESSON_BASE, workspace }, &lesson->guard,
				 err);

	lesson->home = realpath(getenv("HOME") ?: "", NULL);
	lesson->needs = (struct needs){ lesson->guard, lesson->home, broad };
	return ret;
}

void lesson_add(struct lesson *lesson, struct json_object *denial)
{
	auto_buffer struct buffer target = { 0 };
	const char *op = field_text(denial, "op") ?: "";

	if (!strcmp(op, "lost")) {
		lesson->lost += field_number(denial, "count");
		return;
	}
	text_unescape(&target, field_text(denial, "target") ?: "");
	needs_add(&lesson->needs, op, target.data ?: "", field_text(denial, "rule") ?: "");
}

static void say_withheld(const struct lesson *lesson)
{
	int left = lesson->needs.withheld ? json_object_object_length(lesson->needs.withheld) : 0;
	int room = WITHHELD_SHOWN;

	if (lesson->lost)
		notes_add(&lesson->notes,
			  "%ju accesses were not recorded, so the policy may lack something",
			  (uintmax_t)lesson->lost);
	if (!left)
		return;
	json_object_object_foreach(lesson->needs.withheld, access, why) {
		if (!room--)
			break;
		left--;
		notes_add(&lesson->notes, "not granted: %s (%s)", access,
			  json_object_get_string(why));
	}
	if (left)
		notes_add(&lesson->notes, "not granted: %d more", left);
	notes_add(&lesson->notes,
		  "hint: lifting a deny rule is your decision: \"drop\" removes an inherited one");
}

static int add_grants(const struct lesson *lesson, struct json_object *policy, const char *section,
		      struct json_object *lists)
{
	json_object_object_foreach(lists, key, list) {
		for (size_t i = 0; i < jsonc_count(list); i++) {
			if (!lesson->needs.broad)
				notes_add(&lesson->notes, "added %s.%s: %s", section, key,
					  json_object_get_string(jsonc_item(list, i)));
			if (!compose_append(policy, section, key,
					    json_object_get(jsonc_item(list, i))))
				return -ENOMEM;
		}
	}
	return 0;
}

int lesson_conclude(struct lesson *lesson, struct json_object *policy, char **text,
		    struct sbx_error *err)
{
	static const char *const sections[] = { "fs", "exec", "net" };
	int ret = needs_conclude(&lesson->needs, err);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(sections); i++) {
		struct json_object *lists = jsonc_get(lesson->needs.grants, sections[i]);

		if (lists && add_grants(lesson, policy, sections[i], lists))
			ret = error_memory(err);
	}
	if (ret)
		return ret;
	if (!lesson->needs.grants)
		notes_add(&lesson->notes, "there is nothing to add");
	say_withheld(lesson);
	return compose_text(policy, text, err);
}
