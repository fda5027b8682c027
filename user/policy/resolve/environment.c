// SPDX-License-Identifier: MIT
#include "policy/resolve/environment.h"

#include <ctype.h>
#include <string.h>

#include <sbx_net.h>

#include "policy/pattern.h"

static int set_variable(struct resolver *resolver, const char *key, const char *value, bool preset)
{
	char **slot = resolver->policy->env_set;
	const char *rest = value;
	enum anchor anchor = pattern_take_anchor(&rest);
	const char *base = anchor == ANCHOR_WORKSPACE ? resolver->policy->workspace : "";
	char *entry;

	if (anchor == ANCHOR_HOME)
		base = resolver_home(resolver);
	if (!base && preset)
		base = "/tmp"; /* a preset's variables only say where caches go */
	if (!base)
		return error_set(resolver->err, SBX_ERR_INVALID,
				 "env.set.%s: HOME is not set, and this account has no home", key);
	if (asprintf(&entry, "%s=%s%s", key, base, rest) < 0)
		return error_memory(resolver->err);
	while (*slot && strncmp(*slot, entry, strlen(key) + 1) != 0)
		slot++;
	free(*slot);
	*slot = entry;
	return 0;
}

/* ALL_PROXY names HTTP, because some clients stop at a SOCKS URL even if they would not use it. */
static const char *const proxy_variables[][3] = {
	{ "HTTP_PROXY", "http_proxy", "http://" SBX_PROXY_AUTHORITY },
	{ "HTTPS_PROXY", "https_proxy", "http://" SBX_PROXY_AUTHORITY },
	{ "ALL_PROXY", "all_proxy", "http://" SBX_PROXY_AUTHORITY },
	{ "SOCKS_PROXY", "socks_proxy", "socks5h://" SBX_PROXY_AUTHORITY },
	{ "NO_PROXY", "no_proxy", "localhost,127.0.0.1,::1,0.0.0.0" },
};

static int set_proxy_variables(struct resolver *resolver)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(proxy_variables); i++) {
		const char *value = proxy_variables[i][2];

		ret = set_variable(resolver, proxy_variables[i][0], value, true);
		ret = ret ?: set_variable(resolver, proxy_variables[i][1], value, true);
	}
	return ret;
}

/* The lower case comes first, as for curl. */
int environment_note_proxies(struct resolver *resolver)
{
	for (size_t i = 0; i < PROXY_VARIABLES; i++) {
		const char *value = view_getenv(resolver->view, proxy_variable_names[i]);
		char upper[16] = "";

		for (size_t at = 0; proxy_variable_names[i][at]; at++)
			upper[at] = (char)toupper(proxy_variable_names[i][at]);
		value = value ?: view_getenv(resolver->view, upper);
		if (value && !(resolver->policy->proxies[i] = strdup(value)))
			return error_memory(resolver->err);
	}
	return 0;
}

/* The presets' variables that hold a path of the host's would lead nowhere in an image. */
static bool is_for_host(const struct resolver *resolver, const struct layer *layer,
			const char *value)
{
	return resolver->policy->image && layer->preset && value &&
	       (*value == '~' || (*value == '/' && strcmp(value, "/dev/null") != 0));
}

int environment_resolve(struct resolver *resolver, const struct layers *layers)
{
	struct policy *policy = resolver->policy;
	size_t passed = 0;

	policy->env_pass = calloc(layers->variable_count + 1, sizeof(char *));
	policy->env_set = calloc(layers->variable_count + 2 * ARRAY_SIZE(proxy_variables) + 1,
				 sizeof(char *));
	if (!policy->env_pass || !policy->env_set ||
	    (policy->flags & SBX_TABLE_PROXY && set_proxy_variables(resolver)))
		return error_memory(resolver->err);
	for (size_t i = 0; i < layers->count; i++) {
		struct json_object *pass = layer_get(&layers->items[i], "env", "pass");
		struct json_object *set = layer_get(&layers->items[i], "env", "set");

		for (size_t j = 0; j < jsonc_count(pass); j++) {
			const char *name = json_object_get_string(jsonc_item(pass, j));

			if (policy->image && is_for_host(resolver, &layers->items[i],
							 view_getenv(resolver->view, name)))
				continue;
			policy->env_pass[passed] = strdup(name);
			if (!policy->env_pass[passed++])
				return error_memory(resolver->err);
		}
		if (!set)
			continue;
		json_object_object_foreach(set, key, value) {
			const char *text = json_object_get_string(value);
			int ret = 0;

			if (!is_for_host(resolver, &layers->items[i], text))
				ret = set_variable(resolver, key, text, layers->items[i].preset);
			if (ret)
				return ret;
		}
	}
	return 0;
}
