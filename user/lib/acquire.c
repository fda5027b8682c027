// SPDX-License-Identifier: MIT
#include "lib/acquire.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/system.h"
#include "lib/machine.h"
#include "workspace/overlay/rules.h"

/* How often a request starts over because the policy or its paths changed under it. */
#define ATTEMPTS_MAX 4

/* Each layer has a bucket of its own. */
static void name_bucket(const struct resolution *resolution, struct acquire_details *details)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	memcpy(details->key, resolution->key, sizeof(details->key));
	if (!details->layer)
		return;
	sha256_init(&hash);
	sha256_update(&hash, ACQUIRE_KEY_SIZE, (const uint8_t *)resolution->key);
	sha256_update(&hash, strlen(details->layer), (const uint8_t *)details->layer);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(details->key, sizeof(digest), digest);
}

static int send_with_spec(const struct resolution *resolution, const char *layer,
			  struct connection *conn, struct json_object *request,
			  struct message *reply, struct sbx_error *err)
{
	auto_buffer struct buffer spec = { 0 };
	auto_close int fd = -1;
	int ret = plan_encode(&resolution->plan, resolution->profile->text, layer, &spec, err);

	if (ret)
		return ret;
	fd = memfd_from(spec.data, spec.size);
	if (fd < 0)
		return error_system(err, fd, "cannot send the policy");
	message_done(reply);
	return connection_call(conn, json_object_get(request), fd, NULL, reply, err);
}

static int ask(const struct resolution *resolution, struct acquire_details *details,
	       struct connection *conn, struct json_object *request, struct message *reply,
	       struct sbx_error *err)
{
	int ret = details->layer ? machine_check(details->layer, resolution->profile, err) : 0;

	if (ret)
		return ret;
	json_object_object_del(request, "fds");
	name_bucket(resolution, details);
	field_set_text(request, "key", details->key);
	field_set_text(request, "policy", resolution->policy->name);
	field_set_text(request, "workspace", resolution->policy->workspace);
	field_set_number(request, "revision", resolution->revision);
	if (resolution->revision && resolution->derived)
		field_set_flag(request, "derived", true);
	message_done(reply);
	ret = connection_call(conn, json_object_get(request), -1, NULL, reply, err);
	if (!ret && message_is(reply, "need_spec"))
		return send_with_spec(resolution, details->layer, conn, request, reply, err);
	return ret;
}

int acquire_call(struct sbx_policy *policy, struct connection **conn, struct json_object *request,
		 const char *kind, struct message *reply, struct acquire_details *details,
		 struct sbx_error *err)
{
	auto_json struct json_object *owned = request;
	struct acquire_details plain = { 0 };

	for (int attempt = 1;; attempt++) {
		auto_resolution struct resolution *resolution = NULL;
		int ret = client_check_fit(policy->client, err);

		ret = ret ?: resolution_take(policy, attempt > 1, &resolution, err);
		if (!ret && !*conn)
			ret = link_take(&policy->client->agent, conn, err);
		ret = ret ?: ask(resolution, details ?: &plain, *conn, owned, reply, err);
		if (ret)
			return ret;
		ret = message_expect(reply, kind, err);
		if (!ret && details)
			details->profile = profile_get(resolution->profile);
		if (!ret && details && details->rules)
			rules_encode(resolution->policy, details->rules);
		if (!ret || attempt == ATTEMPTS_MAX ||
		    (!message_is(reply, "stale") && policy_is_current(resolution->policy)))
			return ret;
	}
}

int acquire_key(struct sbx_policy *policy, char key[ACQUIRE_KEY_SIZE + 1], struct sbx_error *err)
{
	auto_resolution struct resolution *resolution = NULL;
	int ret = resolution_take(policy, false, &resolution, err);

	if (!ret)
		memcpy(key, resolution->key, sizeof(resolution->key));
	return ret;
}
