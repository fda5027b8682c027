// SPDX-License-Identifier: MIT
#include "agent/config.h"

#include <fcntl.h>
#include <string.h>

#include "agent/audit/history.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "base/units.h"
#include "protocol/proxy_start.h"

#define CONFIG_SIZE_MAX (64U << 10)

static int check_positive(struct json_object *value, struct sbx_error *err)
{
	return json_object_get_int64(value) > 0
		       ? 0
		       : error_set(err, SBX_ERR_INVALID, "must be 1 or more");
}

static int check_count(struct json_object *value, struct sbx_error *err)
{
	return json_object_get_int64(value) >= 0
		       ? 0
		       : error_set(err, SBX_ERR_INVALID, "must be 0 or more");
}

static int check_duration(struct json_object *value, struct sbx_error *err)
{
	uint64_t ms;

	return units_parse_duration(json_object_get_string(value), &ms, err);
}

static int check_enforcer(struct json_object *value, struct sbx_error *err)
{
	return host_check_enforcer_name(json_object_get_string(value), err);
}

static const struct jsonc_field pool_fields[] = {
	{ "max_idle", JSONC_INTEGER, .check = check_positive },
	{ "min_warm", JSONC_INTEGER, .check = check_count },
	{ "max_workers", JSONC_INTEGER, .check = check_positive },
	{ "max_queue", JSONC_INTEGER, .check = check_positive },
	{ "max_user_workers", JSONC_INTEGER, .check = check_positive },
	{ "max_user_queue", JSONC_INTEGER, .check = check_positive },
	{ "max_uses", JSONC_INTEGER, .check = check_positive },
	{ "idle_time", JSONC_STRING | JSONC_NUMBER, .check = check_duration },
	{ "health_timeout", JSONC_STRING | JSONC_NUMBER, .check = check_duration },
	{ NULL },
};

/* The proxy checks the rest, which keeps the URL parser out of the root process. */
static int check_upstream(struct json_object *value, struct sbx_error *err)
{
	if (!strncmp(json_object_get_string(value), "http://", strlen("http://")))
		return 0;
	return error_set(err, SBX_ERR_INVALID, "expected http://[USER:PASSWORD@]HOST:PORT");
}

static const struct jsonc_field proxy_fields[] = {
	{ "upstream", JSONC_STRING, .check = check_upstream },
	{ "resolver", JSONC_STRING },
	{ "ca_file", JSONC_STRING },
	{ NULL },
};

static const struct jsonc_field fields[] = {
	{ "proxy", JSONC_OBJECT, .fields = proxy_fields },
	{ "socket", JSONC_STRING },
	{ "enforcer", JSONC_STRING, .check = check_enforcer },
	{ "group", JSONC_STRING },
	{ "state_dir", JSONC_STRING },
	{ "cgroup", JSONC_STRING },
	{ "audit", JSONC_OBJECT, .fields = history_fields },
	{ "pool", JSONC_OBJECT, .fields = pool_fields },
	{ NULL },
};

static uint64_t count_or(struct json_object *object, const char *key, uint64_t fallback)
{
	return jsonc_get(object, key) ? field_number(object, key) : fallback;
}

static uint64_t duration_or(struct json_object *object, const char *key, uint64_t ms)
{
	if (jsonc_get(object, key))
		units_parse_duration(json_object_get_string(jsonc_get(object, key)), &ms, NULL);
	return ms;
}

static int read_proxy(struct config *config, struct sbx_error *err)
{
	static const char *const variables[] = { PROXY_ENV_UPSTREAM, PROXY_ENV_RESOLVER,
						 PROXY_ENV_CA_FILE };
	char **slot = config->proxy_env;

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *value =
			field_text(jsonc_get(config->json, "proxy"), proxy_fields[i].key);
		char *entry;

		if (!value)
			continue;
		if (asprintf(&entry, "%s=%s", variables[i], value) < 0)
			return error_memory(err);
		*slot++ = entry;
	}
	return 0;
}

static int parse_file(struct config *config, const char *path, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(AT_FDCWD, path ?: DEFAULT_CONFIG, CONFIG_SIZE_MAX, &text);

	if (!path && (ret == -ENOENT || ret == -EACCES))
		return 0;
	if (ret)
		return error_system(err, ret, "cannot read %s", path ?: DEFAULT_CONFIG);
	return jsonc_parse(path ?: DEFAULT_CONFIG, text.data, text.size, fields, &config->json,
			   err);
}

static int expand_home(struct json_object *object, const char *key, struct sbx_error *err)
{
	const char *path = field_text(object, key), *home = getenv("HOME");
	auto_free char *expanded = NULL;

	if (!path || (*path != '~' && *path != '$'))
		return 0;
	if (*path == '$' || (path[1] && path[1] != '/') || !home || *home != '/')
		return error_set(err, SBX_ERR_INVALID,
				 "%s: \"%s\": only ~/ is expanded, and it needs HOME", key, path);
	if (asprintf(&expanded, "%s%s", home, path + 1) < 0)
		return error_memory(err);
	field_set_text(object, key, expanded);
	return 0;
}

static int expand_paths(struct json_object *json, struct sbx_error *err)
{
	return expand_home(json, "socket", err) ?: expand_home(json, "state_dir", err)
		       ?: expand_home(jsonc_get(json, "proxy"), "ca_file", err);
}

int config_read(struct config *config, const char *path, struct sbx_error *err)
{
	struct json_object *pool;
	int ret;

	*config = (struct config){ path };
	ret = parse_file(config, path, err) ?: expand_paths(config->json, err) ?: read_proxy(config, err);
	if (ret)
		return ret;
	config->socket = field_text(config->json, "socket") ?: SBX_DEFAULT_SOCKET;
	config->enforcer = field_text(config->json, "enforcer") ?: "auto";
	config->group = field_text(config->json, "group");
	config->state_dir = field_text(config->json, "state_dir");
	config->cgroup = field_text(config->json, "cgroup");
	pool = jsonc_get(config->json, "pool");
	config->pool = (struct pool_settings){
		.max_idle = count_or(pool, "max_idle", 8),
		.min_warm = count_or(pool, "min_warm", 0),
		.max_workers = count_or(pool, "max_workers", 1024),
		.max_queue = count_or(pool, "max_queue", 1024),
		.max_user_workers = count_or(pool, "max_user_workers", 512),
		.max_user_queue = count_or(pool, "max_user_queue", 512),
		.max_uses = count_or(pool, "max_uses", 1000),
		.idle_ms = duration_or(pool, "idle_time", 5UL * 60 * 1000),
		.health_ms = duration_or(pool, "health_timeout", 5000),
	};
	if (config->pool.min_warm > config->pool.max_idle)
		return error_set(err, SBX_ERR_INVALID, "%s: pool.min_warm is above pool.max_idle",
				 path ?: DEFAULT_CONFIG);
	return 0;
}

void config_done(struct config *config)
{
	for (char **entry = config->proxy_env; *entry; entry++)
		free(take_ptr(entry));
	json_object_put(take_ptr(&config->json));
}
