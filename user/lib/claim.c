// SPDX-License-Identifier: MIT
#include "lib/claim.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/system.h"
#include "lib/options.h"
#include "lib/store.h"
#include "lib/tools.h"
#include "policy/caches.h"
#include "policy/path.h"
#include "policy/storage.h"
#include "policy/view.h"
#include "pool/workspace/rules.h"
#include "pool/workspace/snapshot.h"

/* How often a request starts over because the policy or its paths changed under it. */
#define ATTEMPTS_MAX 4
/* The cache folders, and then what belongs in them. */
#define CACHE_ROUNDS 2

/* A policy as resolved at one time. It never changes, so threads share it. */
struct resolution {
	atomic_uint users;
	atomic_bool used;
	struct sbx_client *client;
	struct policy *policy;
	struct buffer absent_caches;
	bool wants_storage;
	struct plan plan;
	struct profile *profile;
	uint64_t revision; /* of the agent's store, if the policy came from there */
	char key[CLAIM_KEY_SIZE + 1];
};

static void resolution_put(struct resolution *resolution)
{
	if (!resolution || --resolution->users)
		return;
	profile_put(resolution->profile);
	plan_done(&resolution->plan);
	buffer_done(&resolution->absent_caches);
	policy_free(resolution->policy);
	free(resolution);
}
DEFINE_CLEANUP(struct resolution *, resolution_put)
#define auto_resolution auto_cleanup(resolution_put_ptr)

static int fetch(void *context, const char *name, struct buffer *text, struct sbx_error *err)
{
	struct resolution *resolution = context;

	return client_await(resolution->client, err)
		       ?: store_fetch(resolution->client, name, text, &resolution->revision, err);
}

/* The steps hold the device and inode of each path that is bound, masked or granted. */
static void make_key(struct resolution *resolution)
{
	const struct plan *plan = &resolution->plan;
	uint8_t digest[POLICY_DIGEST_SIZE];
	struct view_stat workspace = { 0 };
	struct sha256_ctx hash;

	policy_digest(resolution->policy, digest);
	view_lstat(resolution->policy->view, resolution->policy->workspace, &workspace);
	sha256_init(&hash);
	sha256_update(&hash, sizeof(digest), digest);
	sha256_update(&hash, sizeof(workspace.device), (const uint8_t *)&workspace.device);
	sha256_update(&hash, sizeof(workspace.inode), (const uint8_t *)&workspace.inode);
	sha256_update(&hash, sizeof(plan->header), (const uint8_t *)&plan->header);
	sha256_update(&hash, strlen(resolution->profile->text) + 1,
		      (const uint8_t *)resolution->profile->text);
	if (plan->steps.size)
		sha256_update(&hash, plan->steps.size, (const uint8_t *)plan->steps.data);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(resolution->key, sizeof(digest), digest);
}

static int resolve(const struct sbx_policy *policy, struct resolution **out, struct sbx_error *err)
{
	auto_resolution struct resolution *fresh = calloc(1, sizeof(*fresh));
	struct policy_request request = {
		policy->reference, policy->workspace, NULL, fetch, fresh, .origin = policy->origin
	};
	int ret;

	if (!fresh || policy->protect.failed)
		return error_memory(err);
	request.protect = &policy->protect;
	fresh->users = 1;
	fresh->client = policy->client;
	ret = policy_resolve(&request, &fresh->policy, err);
	ret = ret ?: caches_fit(fresh->policy, &fresh->absent_caches, err);
	ret = ret ?: client_await(policy->client, err);
	if (ret)
		return ret;
	fresh->plan = (struct plan){ &policy->client->host, fresh->policy, policy->best_effort };
	ret = plan_make(&fresh->plan, err) ?: plan_check(&fresh->plan, err);
	ret = ret ?: profile_from_plan(&fresh->plan, &fresh->profile, err);
	if (ret)
		return ret;
	fresh->wants_storage =
		(!fresh->plan.needs_table || fresh->policy->flags & SBX_TABLE_AUDIT) &&
		storage_needs_making(fresh->policy);
	make_key(fresh);
	*out = take_ptr(&fresh);
	return 0;
}

/* What was found by scanning cannot be rechecked, so it serves one request. */
static bool is_current(struct resolution *resolution)
{
	return !(resolution->plan.scanned && atomic_exchange(&resolution->used, true)) &&
	       policy_is_current(resolution->policy);
}

static int take_current(struct sbx_policy *policy, bool anew, struct resolution **out,
			struct sbx_error *err)
{
	auto_resolution struct resolution *old = NULL;
	int ret;

	pthread_mutex_lock(&policy->lock);
	old = policy->current;
	if (old)
		old->users++;
	pthread_mutex_unlock(&policy->lock);
	if (old && !anew && is_current(old)) {
		*out = take_ptr(&old);
		return 0;
	}
	ret = resolve(policy, out, err);
	if (ret)
		return ret;
	(*out)->used = true;
	(*out)->users++;
	pthread_mutex_lock(&policy->lock);
	resolution_put(policy->current);
	policy->current = *out;
	pthread_mutex_unlock(&policy->lock);
	return 0;
}

/* Only what exists can be masked, and the store should not appear later in a sandbox's sight. */
static bool make_folders(const struct resolution *resolution)
{
	bool made = resolution->wants_storage && !storage_make(NULL, NULL);

	return caches_make(&resolution->absent_caches) || made;
}

static int take_with_caches(struct sbx_policy *policy, bool anew, struct resolution **out,
			    struct sbx_error *err)
{
	int ret = take_current(policy, anew, out, err);

	for (int round = 0; !ret && round < CACHE_ROUNDS && make_folders(*out); round++) {
		resolution_put(take_ptr(out));
		ret = take_current(policy, true, out, err);
	}
	return ret;
}

/* Each layer has a bucket of its own. */
static void name_bucket(const struct resolution *resolution, struct claim_details *details)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	memcpy(details->key, resolution->key, sizeof(details->key));
	if (!details->layer)
		return;
	sha256_init(&hash);
	sha256_update(&hash, CLAIM_KEY_SIZE, (const uint8_t *)resolution->key);
	sha256_update(&hash, strlen(details->layer), (const uint8_t *)details->layer);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(details->key, sizeof(digest), digest);
}

static int send_with_spec(const struct resolution *resolution, const char *layer, struct line *line,
			  struct json_object *request, struct message *reply, struct sbx_error *err)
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
	return line_call(line, json_object_get(request), fd, NULL, reply, err);
}

static int ask(const struct resolution *resolution, struct claim_details *details,
	       struct line *line, struct json_object *request, struct message *reply,
	       struct sbx_error *err)
{
	int ret;

	json_object_object_del(request, "fds");
	name_bucket(resolution, details);
	field_set_text(request, "key", details->key);
	field_set_text(request, "policy", resolution->policy->name);
	field_set_text(request, "workspace", resolution->policy->workspace);
	field_set_number(request, "revision", resolution->revision);
	message_done(reply);
	ret = line_call(line, json_object_get(request), -1, NULL, reply, err);
	if (!ret && message_is(reply, "need_spec"))
		return send_with_spec(resolution, details->layer, line, request, reply, err);
	return ret;
}

int claim_call(struct sbx_policy *policy, struct line *line, struct json_object *request,
	       const char *kind, struct message *reply, struct claim_details *details,
	       struct sbx_error *err)
{
	auto_json struct json_object *owned = request;
	struct claim_details plain = { 0 };

	for (int attempt = 1;; attempt++) {
		auto_resolution struct resolution *resolution = NULL;
		int ret = take_with_caches(policy, attempt > 1, &resolution, err);

		ret = ret ?: ask(resolution, details ?: &plain, line, owned, reply, err);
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

int claim_key(struct sbx_policy *policy, char key[CLAIM_KEY_SIZE + 1], struct sbx_error *err)
{
	auto_resolution struct resolution *resolution = NULL;
	int ret = take_with_caches(policy, false, &resolution, err);

	if (!ret)
		memcpy(key, resolution->key, sizeof(resolution->key));
	return ret;
}

int claim_vary(const struct sbx_policy *policy, const char *workspace, const char *origin,
	       struct sbx_policy **out, struct sbx_error *err)
{
	auto_policy_handle struct sbx_policy *copy = malloc(sizeof(*copy));
	int ret;

	if (!copy)
		return error_memory(err);
	*copy = (struct sbx_policy){
		.client = policy->client,
		.reference = strdup(policy->reference),
		.workspace = strdup(workspace),
		.origin = strdup(origin),
		.best_effort = policy->best_effort,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!copy->reference || !copy->workspace || !copy->origin)
		return error_memory(err);
	if (policy->protect.size)
		buffer_add(&copy->protect, policy->protect.data, policy->protect.size);
	ret = resolve(copy, &copy->current, err);
	if (!ret)
		*out = take_ptr(&copy);
	return ret;
}

/* RECORD gets the strings that OPTS then points to. */
static int default_to_snapshot(struct sbx_policy_opts *opts, struct json_object **record,
			       struct sbx_error *err)
{
	int ret = opts->snapshot ? snapshot_describe(opts->snapshot, record, err) : 0;

	if (!opts->policy && field_flag(*record, "best_effort"))
		opts->flags |= SBX_POLICY_BEST_EFFORT;
	opts->policy = opts->policy ?: field_text(*record, "policy");
	opts->workspace = opts->workspace ?: field_text(*record, "origin");
	return ret;
}

int sbx_policy_open(struct sbx_client *client, const struct sbx_policy_opts *given,
		    struct sbx_policy **out, struct sbx_error *err)
{
	auto_json struct json_object *snapshot = NULL;
	struct sbx_policy_opts opts = { 0 };
	struct sbx_policy *policy;
	const char *reference;
	int ret = options_take(&opts, given, SBX_POLICY_BEST_EFFORT | SBX_POLICY_DEFER, err);

	ret = ret ?: default_to_snapshot(&opts, &snapshot, err);
	if (ret)
		return ret;
	policy = malloc(sizeof(*policy));
	if (!policy)
		return error_memory(err);
	reference = opts.policy ?: POLICY_DEFAULT;
	/* The handle must mean the same after the caller's next chdir(). */
	*policy = (struct sbx_policy){
		.client = client,
		.reference =
			policy_is_file(reference) ? path_absolute(reference) : strdup(reference),
		.workspace = path_absolute(opts.workspace ?: "."),
		.best_effort = opts.flags & SBX_POLICY_BEST_EFFORT,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!policy->reference || !policy->workspace)
		ret = error_system(err, errno, "cannot find the current directory");
	tools_list_files(opts.tools, &policy->protect);
	if (!ret && !(opts.flags & SBX_POLICY_DEFER))
		ret = resolve(policy, &policy->current, err);
	if (ret)
		sbx_policy_close(policy);
	else
		*out = policy;
	return ret;
}

void sbx_policy_close(struct sbx_policy *policy)
{
	if (!policy)
		return;
	resolution_put(policy->current);
	buffer_done(&policy->protect);
	free(policy->reference);
	free(policy->workspace);
	free(policy->origin);
	free(policy);
}
