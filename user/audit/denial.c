// SPDX-License-Identifier: MIT
#include "audit/denial.h"

#include <string.h>
#include <time.h>

#include <sbx_table.h>

#include "protocol/message.h"

size_t denial_size(const struct denial *denial)
{
	if (!denial->op)
		return sizeof(*denial);
	return sizeof(*denial) + strlen(denial->comm) + strlen(denial->target) +
	       strlen(denial->rule) + 3;
}

static const char *append(char **end, const char *text)
{
	const char *start = *end;

	*end = stpcpy(*end, text) + 1;
	return start;
}

struct denial *denial_copy(const struct denial *denial)
{
	struct denial *copy = malloc(denial_size(denial));
	char *end;

	if (!copy)
		return NULL;
	*copy = *denial;
	end = (char *)(copy + 1);
	if (denial->op) {
		copy->comm = append(&end, denial->comm);
		copy->target = append(&end, denial->target);
		copy->rule = append(&end, denial->rule);
	}
	return copy;
}

bool denial_repeats(const struct denial *a, const struct denial *b)
{
	if (!a->op || !b->op)
		return a->op == b->op;
	return a->allowed == b->allowed && !strcmp(a->target, b->target) && !strcmp(a->op, b->op) &&
	       !strcmp(a->rule, b->rule) && !strcmp(a->comm, b->comm);
}

static void set_time(struct json_object *json, uint64_t time_us)
{
	time_t seconds = (time_t)(time_us / 1000000);
	char text[48];
	struct tm tm;
	size_t size = strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &tm));

	snprintf(text + size, sizeof(text) - size, ".%06uZ", (unsigned int)(time_us % 1000000));
	field_set_text(json, "time", text);
}

struct json_object *denial_json(const struct denial *denial, const struct subject *subject)
{
	struct json_object *json = json_object_new_object();

	field_set_number(json, "seq", denial->seq);
	set_time(json, denial->time_us);
	field_set_text(json, "sandbox", subject->sandbox);
	field_set_text(json, "policy", subject->policy);
	field_set_number(json, "uid", subject->uid);
	if (denial->op) {
		field_set_number(json, "pid", denial->pid);
		field_set_text(json, "comm", denial->comm);
		field_set_text(json, "op", denial->op);
		field_set_text(json, "target", denial->target);
		field_set_text(json, "rule", denial->rule);
		field_set_text(json, "verdict", denial->allowed ? "would_deny" : "deny");
	} else {
		field_set_text(json, "op", "lost");
	}
	field_set_number(json, "count", denial->count);
	return json;
}

const char *denial_missing_grant(unsigned int rights)
{
	if (rights & SBX_RIGHT_WRITE)
		return "no grant: fs.write";
	if (rights & SBX_RIGHT_READ)
		return "no grant: fs.read";
	return rights & SBX_RIGHT_UNIX ? "no grant: net.unix" : "no grant: exec.allow";
}
