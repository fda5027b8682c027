// SPDX-License-Identifier: MIT
#include "policy/read/schema.h"

#include <string.h>

#include "base/units.h"
#include "policy/limits.h"
#include "policy/pattern.h"
#include "policy/read/tools.h"
#include "rules/net.h"
#include "rules/route.h"

/* The kernel's own bounds. */
#define PIDS_MAX (4 << 20)
#define FUEL_MAX 1000000000000000 /* which any reader of JSON holds exactly */
#define OPEN_FILES_MAX (1 << 30)
#define CPUS_MIN 0.01
#define CPUS_MAX 8192

#define refuse(err, ...) error_set(err, SBX_ERR_INVALID, __VA_ARGS__)

const char *schema_rule_text(struct json_object *item)
{
	if (json_object_is_type(item, json_type_object))
		item = jsonc_get(item, "path") ?: jsonc_get(item, "route") ?: jsonc_get(item, "env");
	return json_object_get_string(item);
}

static int read_count(struct json_object *value, int64_t max, uint64_t *out, struct sbx_error *err)
{
	int64_t count = json_object_get_int64(value);

	if (count < 1 || count > max)
		return refuse(err, "expected a number from 1 to %jd", (intmax_t)max);
	*out = count;
	return 0;
}

int schema_limit_value(enum limit_kind kind, struct json_object *value, uint64_t *out,
		       struct sbx_error *err)
{
	double cpus;

	switch (kind) {
	case LIMIT_TIMEOUT_MS:
	case LIMIT_CPU_TIME_MS:
		return units_parse_duration(json_object_get_string(value), out, err);
	case LIMIT_MEMORY:
	case LIMIT_OUTPUT:
		return units_parse_size(json_object_get_string(value), out, err);
	case LIMIT_PIDS:
		return read_count(value, PIDS_MAX, out, err);
	case LIMIT_OPEN_FILES:
		return read_count(value, OPEN_FILES_MAX, out, err);
	case LIMIT_FUEL:
		return read_count(value, FUEL_MAX, out, err);
	default:
		cpus = json_object_get_double(value);
		if (cpus < CPUS_MIN || cpus > CPUS_MAX)
			return refuse(err, "expected a number from 0.01 to %d", CPUS_MAX);
		*out = ((uint64_t)(cpus * 2000) + 1) / 2;
		return 0;
	}
}

#define DEFINE_LIMIT_CHECK(name, kind)                                    \
	static int name(struct json_object *value, struct sbx_error *err) \
	{                                                                 \
		uint64_t unused;                                          \
                                                                          \
		return schema_limit_value(kind, value, &unused, err);     \
	}

DEFINE_LIMIT_CHECK(check_duration, LIMIT_TIMEOUT_MS)
DEFINE_LIMIT_CHECK(check_size, LIMIT_MEMORY)
DEFINE_LIMIT_CHECK(check_pids, LIMIT_PIDS)
DEFINE_LIMIT_CHECK(check_cpus, LIMIT_CPU_MILLIS)
DEFINE_LIMIT_CHECK(check_open_files, LIMIT_OPEN_FILES)
DEFINE_LIMIT_CHECK(check_fuel, LIMIT_FUEL)

static int check_pattern(struct json_object *value, struct sbx_error *err)
{
	auto_parsed struct parsed_pattern parsed = { 0 };

	if (json_object_is_type(value, json_type_object))
		return jsonc_get(value, "path") ? 0 : refuse(err, "this rule lacks its \"path\"");
	return pattern_parse(json_object_get_string(value), &parsed, err);
}

/* A wildcard for a folder would hold every name that it matches, whatever lies below. */
static int check_kept(struct json_object *value, struct sbx_error *err)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	int ret = pattern_parse(json_object_get_string(value), &parsed, err);

	if (!ret && parsed.glob && strchr(parsed.glob, '/'))
		return refuse(err, "only the last name may have wildcards, and not **");
	return ret;
}

static int check_destination(struct json_object *value, struct sbx_error *err)
{
	struct net_entry entry;

	return net_parse(json_object_get_string(value), SBX_NET_ALLOW, &entry, err);
}

static int check_ports(struct json_object *value, struct sbx_error *err)
{
	struct net_entry entry;

	return net_parse(json_object_get_string(value), SBX_NET_LISTEN, &entry, err);
}

static int check_either(struct json_object *value, const char *one, const char *other,
			struct sbx_error *err)
{
	const char *text = json_object_get_string(value);

	if (!strcmp(text, one) || !strcmp(text, other))
		return 0;
	return refuse(err, "expected \"%s\" or \"%s\", not \"%.64s\"", one, other, text);
}

static int check_mode(struct json_object *value, struct sbx_error *err)
{
	return check_either(value, "enforce", "audit", err);
}

static int check_isolation(struct json_object *value, struct sbx_error *err)
{
	if (isolation_find(json_object_get_string(value)) < ISOLATION_KINDS)
		return 0;
	return refuse(err, "expected \"process\", \"vm\" or \"wasm\"");
}

static int check_net_mode(struct json_object *value, struct sbx_error *err)
{
	return check_either(value, "private", "host", err);
}

static int check_protect_git(struct json_object *value, struct sbx_error *err)
{
	if (json_object_is_type(value, json_type_boolean) ||
	    !strcmp(json_object_get_string(value), "anywhere"))
		return 0;
	return refuse(err, "expected true, false or \"anywhere\"");
}

static int check_protect_depth(struct json_object *value, struct sbx_error *err)
{
	int64_t depth = json_object_get_int64(value);

	if (depth >= 0 && depth <= PROTECT_DEPTH_MAX)
		return 0;
	return refuse(err, "expected a number from 0 to %d", PROTECT_DEPTH_MAX);
}

static int check_name(struct json_object *value, struct sbx_error *err)
{
	int size = json_object_get_string_len(value);

	if (size < 1 || size > POLICY_NAME_MAX)
		return refuse(err, "expected a name of 1 to %d bytes", POLICY_NAME_MAX);
	return 0;
}

static int check_variable(const char *name, struct sbx_error *err)
{
	if (!*name || strchr(name, '='))
		return refuse(err, "\"%.64s\" cannot name a variable", name);
	return 0;
}

static int check_pass(struct json_object *value, struct sbx_error *err)
{
	return check_variable(json_object_get_string(value), err);
}

static int check_set(struct json_object *value, struct sbx_error *err)
{
	json_object_object_foreach(value, name, unused) {
		int ret = check_variable(name, err);

		(void)unused;
		if (ret)
			return ret;
	}
	return 0;
}

static int check_route(struct json_object *value, struct sbx_error *err)
{
	bool has_secret = jsonc_get(value, "secret");
	const char *text = schema_rule_text(value);
	auto_route struct route route = { 0 };

	if (!text)
		return refuse(err, "this rule lacks its \"route\"");
	if (has_secret ? !jsonc_get(value, "header")
		       : jsonc_get(value, "header") || jsonc_get(value, "prefix"))
		return refuse(err,
			      "a rule that adds a header needs both \"header\" and \"secret\"");
	return route_parse(text, has_secret, &route, err);
}

static int check_header(struct json_object *value, struct sbx_error *err)
{
	return header_check_name(json_object_get_string(value), json_object_get_string_len(value),
				 err);
}

static int check_prefix(struct json_object *value, struct sbx_error *err)
{
	if (header_value_is_valid(json_object_get_string(value), json_object_get_string_len(value)))
		return 0;
	return refuse(err, "a header cannot hold control characters");
}

static int check_secret(struct json_object *value, struct sbx_error *err)
{
	if (json_object_object_length(value) == 1)
		return 0;
	return refuse(err, "expected either \"env\" or \"file\"");
}

static int check_secret_file(struct json_object *value, struct sbx_error *err)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	int ret = pattern_parse(json_object_get_string(value), &parsed, err);

	return !ret && parsed.glob ? refuse(err, "expected one file, without wildcards") : ret;
}

static int check_secret_host(struct json_object *value, struct sbx_error *err)
{
	struct net_entry entry;
	int ret = net_parse(json_object_get_string(value), SBX_NET_ALLOW, &entry, err);

	if (!ret && !entry.name[0])
		return refuse(err, "a secret's host must be a name, such as \"api.example.com\"");
	return ret;
}

static int check_inside_secret(struct json_object *value, struct sbx_error *err)
{
	if (jsonc_get(value, "env") && jsonc_count(jsonc_get(value, "hosts")))
		return 0;
	return refuse(err, "a secret needs its \"env\", and at least one of \"hosts\"");
}

static const struct jsonc_field inside_secret_fields[] = {
	{ "env", JSONC_STRING, .check = check_pass },
	{ "hosts", JSONC_STRING | JSONC_LIST, JSONC_STRING, .check = check_secret_host },
	{ 0 },
};

static const struct jsonc_field secret_fields[] = {
	{ "env", JSONC_STRING, .check = check_pass },
	{ "file", JSONC_STRING, .check = check_secret_file },
	{ 0 },
};

static const struct jsonc_field route_fields[] = {
	{ "route", JSONC_STRING },
	{ "header", JSONC_STRING, .check = check_header },
	{ "prefix", JSONC_STRING, .check = check_prefix },
	{ "secret", JSONC_OBJECT, .fields = secret_fields, .check = check_secret },
	{ 0 },
};

static const struct jsonc_field deny_fields[] = {
	{ "path", JSONC_STRING, .check = check_pattern },
	{ "except", JSONC_STRING | JSONC_LIST, JSONC_STRING, .check = check_pattern },
	{ "links", JSONC_BOOLEAN },
	{ 0 },
};

#define GRANTS JSONC_LIST, JSONC_STRING, NULL, check_pattern
#define DENIES JSONC_LIST, JSONC_STRING | JSONC_OBJECT, deny_fields, check_pattern

static const struct jsonc_field fs_fields[] = {
	{ "read", GRANTS },
	{ "write", GRANTS },
	{ "deny_read", DENIES },
	{ "deny_write", DENIES },
	{ "keep", JSONC_LIST, JSONC_STRING, .check = check_kept },
	{ "read_system", JSONC_BOOLEAN },
	{ "protect_git", JSONC_BOOLEAN | JSONC_STRING, .check = check_protect_git },
	{ "protect_depth", JSONC_INTEGER, .check = check_protect_depth },
	{ "allow_git_config", JSONC_BOOLEAN },
	{ 0 },
};

static const struct jsonc_field exec_fields[] = {
	{ "allow", GRANTS },
	{ "deny", DENIES },
	{ 0 },
};

static const struct jsonc_field net_fields[] = {
	{ "mode", JSONC_STRING, .check = check_net_mode },
	{ "allow", JSONC_LIST, JSONC_STRING, .check = check_destination },
	{ "deny", JSONC_LIST, JSONC_STRING, .check = check_destination },
	{ "listen", JSONC_LIST, JSONC_STRING | JSONC_INTEGER, .check = check_ports },
	{ "unix", GRANTS },
	{ "own_sockets", JSONC_BOOLEAN },
	{ "direct", JSONC_BOOLEAN },
	{ "http", JSONC_LIST, JSONC_STRING | JSONC_OBJECT, route_fields, check_route },
	{ 0 },
};

static const struct jsonc_field variable_fields[] = {
	{ "*", JSONC_STRING },
	{ 0 },
};

static const struct jsonc_field env_fields[] = {
	{ "pass", JSONC_LIST, JSONC_STRING, .check = check_pass },
	{ "set", JSONC_OBJECT, .fields = variable_fields, .check = check_set },
	{ 0 },
};

const struct jsonc_field schema_limits[] = {
	[LIMIT_TIMEOUT_MS] = { "timeout", JSONC_STRING | JSONC_NUMBER, .check = check_duration },
	[LIMIT_MEMORY] = { "memory", JSONC_STRING | JSONC_NUMBER, .check = check_size },
	[LIMIT_PIDS] = { "pids", JSONC_INTEGER, .check = check_pids },
	[LIMIT_CPU_MILLIS] = { "cpus", JSONC_NUMBER, .check = check_cpus },
	[LIMIT_CPU_TIME_MS] = { "cpu_time", JSONC_STRING | JSONC_NUMBER, .check = check_duration },
	[LIMIT_OPEN_FILES] = { "open_files", JSONC_INTEGER, .check = check_open_files },
	[LIMIT_OUTPUT] = { "output", JSONC_STRING | JSONC_NUMBER, .check = check_size },
	[LIMIT_FUEL] = { "fuel", JSONC_INTEGER, .check = check_fuel },
	[LIMIT_KINDS] = { 0 },
};

const struct jsonc_field schema_policy[] = {
	{ "name", JSONC_STRING, .check = check_name },
	{ "extends", JSONC_STRING | JSONC_LIST, JSONC_STRING },
	{ "within", JSONC_STRING | JSONC_OBJECT | JSONC_LIST, JSONC_STRING | JSONC_OBJECT,
	  schema_policy },
	{ "drop", JSONC_LIST, JSONC_STRING },
	{ "mode", JSONC_STRING, .check = check_mode },
	{ "isolation", JSONC_STRING, .check = check_isolation },
	{ "image", JSONC_STRING },
	{ "fs", JSONC_OBJECT, .fields = fs_fields },
	{ "exec", JSONC_OBJECT, .fields = exec_fields },
	{ "net", JSONC_OBJECT, .fields = net_fields },
	{ "env", JSONC_OBJECT, .fields = env_fields },
	{ "secrets", JSONC_LIST, JSONC_OBJECT, inside_secret_fields, check_inside_secret },
	{ "limits", JSONC_OBJECT, .fields = schema_limits },
	{ "tools", JSONC_OBJECT, .fields = tools_fields },
	{ "$schema", JSONC_STRING },
	{ 0 },
};
