// SPDX-License-Identifier: MIT
#include "proxy/tls/secrets.h"

#include <string.h>

#include "base/field.h"
#include "base/jsonc.h"

int secrets_take(struct json_object *secrets, struct masks *masks, struct sbx_error *err)
{
	for (size_t i = 0; i < jsonc_count(secrets); i++) {
		struct json_object *secret = jsonc_item(secrets, i);
		const char *value = field_text(secret, "value") ?: "";

		if (!field_text(secret, "env") || !*(field_text(secret, "placeholder") ?: "") ||
		    !*value || strlen(value) > SECRET_SIZE_MAX ||
		    !header_value_is_valid(value, strlen(value)))
			return error_set(err, SBX_ERR_PROTOCOL, "a secret cannot go into a header");
		if (masks_add(masks, value))
			return error_memory(err);
	}
	return 0;
}

static bool is_for(struct json_object *secret, const struct endpoint *server)
{
	struct json_object *hosts = jsonc_get(secret, "hosts");

	for (size_t i = 0; i < jsonc_count(hosts); i++)
		if (net_text_covers(json_string_of(jsonc_item(hosts, i)) ?: "", server->name,
				    server->port))
			return true;
	return false;
}

static struct json_object *find(struct json_object *secrets, const char *name)
{
	for (size_t i = 0; name && i < jsonc_count(secrets); i++)
		if (!strcmp(field_text(jsonc_item(secrets, i), "env"), name))
			return jsonc_item(secrets, i);
	return NULL;
}

bool secrets_choose(struct json_object *secrets, struct json_object *grants,
		    const struct endpoint *server, struct swaps *swaps)
{
	swaps->list = calloc(jsonc_count(grants) + 1, sizeof(*swaps->list));
	for (size_t i = 0; swaps->list && i < jsonc_count(grants); i++) {
		struct json_object *secret =
			find(secrets, field_text(jsonc_item(grants, i), "env"));
		const char *route = field_text(jsonc_item(grants, i), "route");
		struct swap *swap = &swaps->list[swaps->count];

		if (!secret || !is_for(secret, server))
			continue;
		swaps->count++;
		*swap = (struct swap){ field_text(secret, "env"), field_text(secret, "placeholder"),
				       field_text(secret, "value") };
		if (route && route_parse(route, false, &swap->route, NULL))
			return false;
	}
	return swaps->list;
}
