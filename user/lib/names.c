// SPDX-License-Identifier: MIT
#include "lib/names.h"

#include <string.h>

#include "base/jsonc.h"
#include "lib/recovery.h"

int names_check_new(struct sbx_client *client, const char *name, struct sbx_error *err)
{
	int ret = name ? sandbox_name_check(name, err) : 0;
	char id[SBX_ID_LENGTH + 1];

	if (ret || !name || !store_find_name(name, id))
		return ret;
	/* Its sandbox may have ended with nothing to keep. */
	recovery_sweep(client, false);
	if (!store_find_name(name, id))
		return 0;
	ret = error_set(err, SBX_ERR_CONFLICT, "the name \"%s\" belongs to the workspace %s", name,
			id);
	error_hint(err, "it is free again after `sbxctl discard %s`, which drops that work", name);
	return ret;
}

int names_give(struct sbx_sandbox *sandbox, const char *name, struct sbx_error *err)
{
	struct json_object *request;

	if (!name)
		return 0;
	request = sandbox_request("name", sandbox->id);
	field_set_text(request, "name", name);
	return connection_call(sandbox->lease, request, -1, "done", NULL, err);
}

static bool ask_agent(struct sbx_client *client, const char *name, char id[SBX_ID_LENGTH + 1])
{
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;

	if (client && !link_fetch(&client->agent, message_new("sandboxes"), "list", &text, NULL))
		list = json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++) {
		struct json_object *item = jsonc_item(list, i);

		if (field_number(item, "uid") != geteuid() ||
		    strcmp(field_text(item, "name") ?: "", name) != 0)
			continue;
		snprintf(id, SBX_ID_LENGTH + 1, "%s", field_text(item, "sandbox") ?: "");
		return true;
	}
	return false;
}

const char *names_resolve(struct sbx_client *client, const char *given, char id[SBX_ID_LENGTH + 1])
{
	if (!given || sandbox_name_check(given, NULL))
		return given;
	return ask_agent(client, given, id) || store_find_name(given, id) ? id : given;
}
