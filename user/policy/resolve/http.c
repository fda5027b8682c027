// SPDX-License-Identifier: MIT
#include "policy/resolve/http.h"

#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "policy/read/schema.h"
#include "policy/rule.h"
#include "rules/route.h"

static const char *text_at(struct json_object *object, const char *key)
{
	return json_object_get_string(jsonc_get(object, key));
}

/* Counts as the user's own rule, so that a host which cannot enforce it does not run the policy. */
static int hide_file(struct resolver *resolver, const char *text)
{
	struct rule *rule;
	int ret;

	if (resolver->policy->flags & SBX_TABLE_AUDIT) {
		ret = error_set(resolver->err, SBX_ERR_INVALID,
				"in audit mode the sandbox could read the secret in %.300s", text);
		error_hint(resolver->err, "take the secret from a variable, with \"env\"");
		return ret;
	}
	rule = policy_add_rule(resolver->policy, RULE_DENY_READ, ORIGIN_USER,
			       "fs.deny_read: %s (a secret of net.http)", text);
	return rule ? resolver_add_pattern(resolver, rule, text) : error_memory(resolver->err);
}

static const char *anchor_folder(struct resolver *resolver, enum anchor anchor)
{
	if (anchor == ANCHOR_HOME)
		return resolver_home(resolver);
	return anchor == ANCHOR_NONE ? "/" : resolver->policy->workspace;
}

static int name_file(struct resolver *resolver, const char *text, struct buffer *source)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	/* hide_file() fails if the path needs a home folder and there is none. */
	int ret = pattern_parse(text, &parsed, resolver->err) ?: hide_file(resolver, text);
	auto_free char *path = NULL;

	if (ret)
		return ret;
	path = path_join(anchor_folder(resolver, parsed.anchor), parsed.literal);
	if (!path)
		return error_memory(resolver->err);
	path_normalise(path);
	buffer_printf(source, SECRET_FILE "%s", path);
	return 0;
}

int http_list_secret(struct policy *policy, const char *source, struct sbx_error *err)
{
	size_t count = 0;

	if (!policy->secrets)
		policy->secrets = calloc(POLICY_SECRETS_MAX + 1, sizeof(*policy->secrets));
	if (!policy->secrets)
		return error_memory(err);
	for (; policy->secrets[count]; count++)
		if (!strcmp(policy->secrets[count], source))
			return 0;
	if (count == POLICY_SECRETS_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a policy may have %d secrets",
				 POLICY_SECRETS_MAX);
	policy->secrets[count] = source;
	return 0;
}

static int add_with_secret(struct resolver *resolver, const struct written_rule *written,
			   struct json_object *secret)
{
	const char *route = schema_rule_text(written->item), *file = text_at(secret, "file");
	const char *header = text_at(written->item, "header");
	auto_buffer struct buffer source = { 0 };
	int ret = file ? name_file(resolver, file, &source) : 0;
	struct rule *rule;

	if (ret)
		return ret;
	if (!file)
		buffer_printf(&source, SECRET_ENV "%s", text_at(secret, "env"));
	rule = policy_add_rule(resolver->policy, RULE_NET_HTTP, layer_origin(written->layer),
			       "net.http: %s (%s from %s)", route, header, source.data ?: "");
	if (!rule)
		return error_memory(resolver->err);
	rule->http = (struct http_rule){ strdup(route), strdup(header),
					 strdup(text_at(written->item, "prefix") ?: ""),
					 buffer_take(&source) };
	if (!rule->http.route || !rule->http.header || !rule->http.prefix || !rule->http.secret)
		return error_memory(resolver->err);
	return http_list_secret(resolver->policy, rule->http.secret, resolver->err);
}

int http_copy_rule(struct policy *policy, const struct rule *from, struct sbx_error *err)
{
	struct rule *rule = policy_add_rule(policy, RULE_NET_HTTP, from->origin, "%s", from->text);
	const struct http_rule *http = &from->http;

	if (!rule || !(rule->http.route = strdup(http->route)))
		return error_memory(err);
	if (!http->secret)
		return 0;
	if (!(rule->http.header = strdup(http->header)) ||
	    !(rule->http.prefix = strdup(http->prefix)) ||
	    !(rule->http.secret = strdup(http->secret)))
		return error_memory(err);
	return http_list_secret(policy, rule->http.secret, err);
}

int http_add_rule(struct resolver *resolver, const struct written_rule *written)
{
	struct json_object *secret = jsonc_get(written->item, "secret");
	const char *route = schema_rule_text(written->item);
	struct rule *rule;

	if (secret)
		return add_with_secret(resolver, written, secret);
	rule = policy_add_rule(resolver->policy, RULE_NET_HTTP, layer_origin(written->layer),
			       "net.http: %s", route);
	if (rule)
		rule->http.route = strdup(route);
	return rule && rule->http.route ? 0 : error_memory(resolver->err);
}
