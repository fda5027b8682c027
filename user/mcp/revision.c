// SPDX-License-Identifier: MIT
#include "mcp/revision.h"

#include <string.h>

#define META(name) "io.modelcontextprotocol/" name
#define STATELESS "2026-07-28"
#define FIRST_WITH_FORMS "2025-06-18"
#define UNSUPPORTED_VERSION (-32022)

static const char *const versions[] = { STATELESS,    "2025-11-25", FIRST_WITH_FORMS,
					"2025-03-26", "2024-11-05", NULL };
static const char *const *const handshake_versions = versions + 1;

struct json_object *revision_meta(const struct rpc_request *request, const char *key)
{
	return json_object_object_get(field_get(request->params, "_meta", json_type_object), key);
}

static const char *version_of(const struct rpc_request *request)
{
	return json_string_of(revision_meta(request, META("protocolVersion")));
}

static bool is_stateless(const struct rpc_request *request)
{
	return !strcmp(version_of(request) ?: "", STATELESS);
}

static bool is_listed(const char *const *list, const char *version)
{
	while (*list && strcmp(*list, version) != 0)
		list++;
	return *list;
}

void revision_set_supported(struct json_object *object, const char *key)
{
	field_set_texts(object, key, versions);
}

bool revision_check(struct rpc_request *request)
{
	const char *version = version_of(request);
	struct json_object *data;

	if (!version || is_listed(versions, version))
		return true;
	data = json_object_new_object();
	revision_set_supported(data, "supported");
	field_set_text(data, "requested", version);
	rpc_refuse(request, UNSUPPORTED_VERSION, "this version of the protocol is not supported",
		   data);
	return false;
}

const char *revision_choose(const struct rpc_request *request)
{
	const char *wanted = field_text(request->params, "protocolVersion");

	return wanted && is_listed(handshake_versions, wanted) ? wanted : handshake_versions[0];
}

/* A capability that names no mode stands for forms. */
static bool has_forms(struct json_object *capabilities)
{
	struct json_object *modes = field_get(capabilities, "elicitation", json_type_object);

	return modes && (field_get(modes, "form", json_type_object) ||
			 !json_object_object_get_ex(modes, "url", NULL));
}

bool revision_handshake_has_forms(const struct rpc_request *request)
{
	return strcmp(revision_choose(request), FIRST_WITH_FORMS) >= 0 &&
	       has_forms(field_get(request->params, "capabilities", json_type_object));
}

bool revision_request_has_forms(const struct rpc_request *request)
{
	return is_stateless(request) &&
	       has_forms(revision_meta(request, META("clientCapabilities")));
}

struct json_object *revision_server_info(void)
{
	struct json_object *json = json_object_new_object();

	field_set_text(json, "name", "sbx");
	field_set_text(json, "version", sbx_version());
	return json;
}

void revision_reply(struct rpc_request *request, struct json_object *result)
{
	if (is_stateless(request)) {
		struct json_object *meta = json_object_new_object();

		field_set(meta, META("serverInfo"), revision_server_info());
		field_set(result, "_meta", meta);
		if (!field_text(result, "resultType"))
			field_set_text(result, "resultType", "complete");
	}
	rpc_reply(request, result);
}
