// SPDX-License-Identifier: MIT
#include "serve/params.h"

#include <limits.h>
#include <string.h>

#include "base/jsonc.h"

static const char *next_entry(const char *entry)
{
	entry += strcspn(entry, " ");
	return entry + strspn(entry, " ");
}

/* Returns the type's letter, or 0. */
static char type_of(const char *shape, const char *name)
{
	size_t size = strlen(name);

	for (const char *entry = shape; *entry; entry = next_entry(entry))
		if (strcspn(entry, ":") == size && !strncmp(entry, name, size))
			return entry[size + 1];
	return 0;
}

bool params_have(const char *shape, const char *name)
{
	return type_of(shape, name);
}

static bool is_list_of_texts(struct json_object *value)
{
	for (size_t i = 0; i < jsonc_count(value); i++)
		if (!json_string_of(jsonc_item(value, i)))
			return false;
	return json_object_is_type(value, json_type_array);
}

/* Returns what VALUE should have been, or NULL. */
static const char *misfit(char type, struct json_object *value)
{
	int64_t number = -1;

	json_whole_number(value, &number);
	switch (type) {
	case 's':
		return json_string_of(value) ? NULL : "a string without a NUL";
	case 't':
		return json_object_is_type(value, json_type_string) ? NULL : "a string";
	case 'n':
		return number >= 0 ? NULL : "a whole number from 0";
	case 'i':
		return number >= 0 && number <= INT_MAX ? NULL
							: "a whole number from 0 to 2147483647";
	case 'b':
		return json_object_is_type(value, json_type_boolean) ? NULL : "true or false";
	case 'd':
		return rpc_is_id(value) ? NULL : "a request's id";
	case 'l':
		return is_list_of_texts(value) ? NULL : "a list of strings without a NUL";
	default:
		return json_is_map_of_texts(value) ? NULL : "an object of strings without a NUL";
	}
}

static int check_given(const char *method, const char *shape, struct json_object *params,
		       struct sbx_error *err)
{
	json_object_object_foreach(params, name, value) {
		char type = type_of(shape, name);
		const char *wanted = type && value ? misfit(type, value) : NULL;

		if (!type)
			return error_set(err, SBX_ERR_INVALID, "%s has no parameter \"%.64s\"",
					 method, name);
		if (wanted)
			return error_set(err, SBX_ERR_INVALID, "\"%s\" must be %s", name, wanted);
	}
	return 0;
}

int params_check(const char *method, const char *shape, struct json_object *params,
		 struct sbx_error *err)
{
	int ret = params ? check_given(method, shape, params, err) : 0;

	for (const char *entry = shape; !ret && *entry; entry = next_entry(entry)) {
		int size = (int)strcspn(entry, ":");
		char name[32];

		snprintf(name, sizeof(name), "%.*s", size, entry);
		if (entry[size + 2] == '!' && !json_object_object_get(params, name))
			ret = error_set(err, SBX_ERR_INVALID, "%s needs \"%s\"", method, name);
	}
	return ret;
}

bool param_is_given(const struct call *call, const char *name)
{
	return json_object_object_get(call->params, name);
}

const char *param_text(const struct call *call, const char *name)
{
	return field_text(call->params, name);
}

uint64_t param_number(const struct call *call, const char *name)
{
	int64_t number = 0;

	json_whole_number(json_object_object_get(call->params, name), &number);
	return number;
}

uint64_t param_bit(const struct call *call, const char *name, uint64_t bit)
{
	return field_flag(call->params, name) ? bit : 0;
}

int param_list(struct call *call, const char *name, const char ***list)
{
	*list = field_texts(call->params, name);
	return *list || !param_is_given(call, name) ? 0 : error_memory(&call->err);
}

int param_pairs(struct call *call, const char *name, const char *separator, const char ***list)
{
	*list = field_pairs(call->params, name, separator);
	return *list ? 0 : error_memory(&call->err);
}
