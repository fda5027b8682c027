// SPDX-License-Identifier: MIT
#include "lib/resolution.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/path.h"
#include "image/collect.h"
#include "image/pull.h"
#include "lib/machine.h"
#include "lib/options.h"
#include "lib/store.h"
#include "lib/tools/tools.h"
#include "policy/agents/furnish.h"
#include "policy/implied/caches.h"
#include "policy/implied/storage.h"
#include "policy/view.h"
#include "workspace/overlay/snapshot.h"

/* One round makes the cache folders, and the next what belongs in them. */
#define CACHE_ROUNDS 2
#define LASTING_FLAGS                                                                              \
	(SBX_POLICY_BEST_EFFORT | SBX_POLICY_EXPLAIN | SBX_POLICY_NO_SUPERVISOR | SBX_POLICY_ASK | \
	 SBX_POLICY_EMULATE | SBX_POLICY_MODULES)

void resolution_put(struct resolution *resolution)
{
	if (!resolution || --resolution->users)
		return;
	profile_put(resolution->profile);
	plan_done(&resolution->plan);
	policy_free(resolution->policy);
	free(resolution);
}

static int fetch(void *context, const char *name, struct buffer *text, struct sbx_error *err)
{
	struct resolution *resolution = context;
	uint64_t revision;
	int ret = store_fetch(resolution->client, name, text, &revision, err);

	/* The earliest, so that a load between two fetches makes the result stale. */
	resolution->revision = resolution->revision ?: revision;
	return ret;
}

/* The steps hold the device and inode of each path that is bound, masked or granted. */
static void make_key(struct resolution *resolution)
{
	const struct plan *plan = &resolution->plan;
	uint8_t key[SHA256_DIGEST_SIZE];
	struct view_stat workspace = { 0 };
	struct sha256_ctx hash;

	view_lstat(resolution->policy->view, resolution->policy->workspace, &workspace);
	sha256_init(&hash);
	sha256_update(&hash, sizeof(workspace.device), (const uint8_t *)&workspace.device);
	sha256_update(&hash, sizeof(workspace.inode), (const uint8_t *)&workspace.inode);
	sha256_update(&hash, sizeof(plan->header), (const uint8_t *)&plan->header);
	sha256_update(&hash, strlen(resolution->profile->text) + 1,
		      (const uint8_t *)resolution->profile->text);
	if (plan->steps.size)
		sha256_update(&hash, plan->steps.size, (const uint8_t *)plan->steps.data);
	sha256_digest(&hash, sizeof(key), key);
	base16_encode_update(resolution->key, sizeof(key), key);
}

/* Whether only a mount keeps a denied folder from being listed. */
static bool needs_masks(const struct plan *plan)
{
	return !plan->needs_table || plan->policy->flags & SBX_TABLE_AUDIT ||
	       (plan_is_supervised(plan) && !(plan->header.flags & SPEC_SUPERVISE_READS));
}

static int pull_image(const struct sbx_policy *handle, const struct policy *policy,
		      struct sbx_error *err)
{
	int ret;

	if (policy->may_pull)
		return image_pull(&(struct pull){ policy->image, false, handle->progress_fd }, err);
	ret = error_set(
		err, SBX_ERR_NOT_FOUND,
		"a policy that is within another cannot pull an image, and %.300s is not here",
		policy->image);
	error_hint(err, "if you want it, run `sbxctl image pull %.300s`", policy->image);
	return ret;
}

static int resolve_with_image(const struct sbx_policy *handle, const struct policy_request *request,
			      struct policy **out, struct sbx_error *err)
{
	int ret = policy_resolve(request, out, err);

	if (!ret && (*out)->root && !*(*out)->root->id) {
		auto_policy struct policy *lacking = take_ptr(out);

		ret = pull_image(handle, lacking, err) ?: policy_resolve(request, out, err);
	}
	if (ret || !(*out)->root)
		return ret;
	if (!*(*out)->root->id)
		return error_set(err, SBX_ERR_IO, "%.300s changed while it was pulled",
				 (*out)->image);
	collect_spilled((*out)->root->store);
	return 0;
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
	request.asks = policy->flags & SBX_POLICY_ASK;
	request.pinned_image = policy->pinned_image;
	request.pinned_id = policy->pinned_id;
	fresh->users = 1;
	fresh->client = policy->client;
	fresh->derived = policy_is_file(policy->reference) || *policy->reference == '{';
	ret = resolve_with_image(policy, &request, &fresh->policy, err);
	ret = ret ?: client_await(policy->client, err);
	if (ret)
		return ret;
	fresh->plan = (struct plan){ &policy->client->host, fresh->policy, policy->flags };
	ret = plan_make(&fresh->plan, err) ?: plan_check(&fresh->plan, err);
	ret = ret ?: template_prepare(&fresh->plan, err);
	ret = ret
		      ?: profile_from_plan(&fresh->plan,
					   !fresh->derived && fresh->revision ? &request : NULL,
					   &fresh->profile, err);
	if (ret)
		return ret;
	fresh->wants_storage = needs_masks(&fresh->plan) && storage_needs_making(fresh->policy);
	make_key(fresh);
	*out = take_ptr(&fresh);
	return 0;
}

/* What was found by scanning cannot be rechecked, so it serves one request. */
static bool is_current(struct resolution *resolution)
{
	if (resolution->plan.template && access(resolution->plan.template, F_OK) < 0)
		return false;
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

/* Only what exists can be masked, so the store is made now: made later, a sandbox could see it. */
static bool make_folders(const struct resolution *resolution)
{
	bool made = resolution->wants_storage && storage_make_denied(resolution->policy);

	return caches_make(resolution->policy) || made;
}

int resolution_take(struct sbx_policy *policy, bool anew, struct resolution **out,
		    struct sbx_error *err)
{
	int ret = take_current(policy, anew, out, err);

	for (int round = 0; !ret && round < CACHE_ROUNDS && make_folders(*out); round++) {
		resolution_put(take_ptr(out));
		ret = take_current(policy, true, out, err);
	}
	return ret ?: agents_furnish((*out)->policy, err);
}

static int pin_image(struct sbx_policy *policy, const char *name, const char *id,
		     struct sbx_error *err)
{
	if (!name || !id)
		return 0;
	policy->pinned_image = strdup(name);
	policy->pinned_id = strdup(id);
	return policy->pinned_image && policy->pinned_id ? 0 : error_memory(err);
}

int resolution_pin_image(struct sbx_policy *policy, struct json_object *record,
			 struct sbx_error *err)
{
	return pin_image(policy, field_text(record, "image"), field_text(record, "image_id"), err);
}

int resolution_check_image(struct sbx_policy *policy, struct json_object *record,
			   struct sbx_error *err)
{
	auto_resolution struct resolution *resolution = NULL;
	const char *id = field_text(record, "image_id");
	int ret = id ? resolution_take(policy, false, &resolution, err) : 0;
	const struct policy_root *root = resolution ? resolution->policy->root : NULL;

	if (ret || !id || (root && !strcmp(root->id, id)))
		return ret;
	return error_set(
		err, SBX_ERR_INVALID,
		"it holds changes to image %.12s of %.300s, which this policy does not have", id,
		field_text(record, "image") ?: "");
}

int resolution_vary(const struct sbx_policy *policy, const char *workspace, const char *origin,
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
		.flags = policy->flags,
		.asker = policy->asker,
		.progress_fd = policy->progress_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!copy->reference || !copy->workspace || !copy->origin)
		return error_memory(err);
	if (policy->protect.size)
		buffer_add(&copy->protect, policy->protect.data, policy->protect.size);
	ret = pin_image(copy, policy->pinned_image, policy->pinned_id, err);
	ret = ret ?: resolve(copy, &copy->current, err);
	if (!ret)
		*out = take_ptr(&copy);
	return ret;
}

void resolution_note_flags(struct json_object *record, uint64_t flags)
{
	field_set_flag(record, "best_effort", flags & SBX_POLICY_BEST_EFFORT);
	field_set_flag(record, "explain", flags & SBX_POLICY_EXPLAIN);
	field_set_flag(record, "no_supervisor", flags & SBX_POLICY_NO_SUPERVISOR);
	field_set_flag(record, "emulate", flags & SBX_POLICY_EMULATE);
}

uint64_t resolution_noted_flags(struct json_object *record)
{
	uint64_t flags = 0;

	if (field_flag(record, "best_effort"))
		flags |= SBX_POLICY_BEST_EFFORT;
	if (field_flag(record, "explain"))
		flags |= SBX_POLICY_EXPLAIN;
	if (field_flag(record, "no_supervisor"))
		flags |= SBX_POLICY_NO_SUPERVISOR;
	if (field_flag(record, "emulate"))
		flags |= SBX_POLICY_EMULATE;
	return flags;
}

/* RECORD gets the strings that OPTS then points to. */
static int default_to_snapshot(struct sbx_policy_opts *opts, struct json_object **record,
			       struct sbx_error *err)
{
	int ret = opts->snapshot ? snapshot_describe(opts->snapshot, record, err) : 0;

	if (!opts->policy)
		opts->flags |= resolution_noted_flags(*record);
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
	int ret = options_take(&opts, given, LASTING_FLAGS | SBX_POLICY_DEFER, err);

	ret = ret ?: default_to_snapshot(&opts, &snapshot, err);
	if (ret)
		return ret;
	policy = malloc(sizeof(*policy));
	if (!policy)
		return error_memory(err);
	reference = opts.policy ?: SBX_DEFAULT_POLICY;
	/* The handle must mean the same after the caller's next chdir(). */
	*policy = (struct sbx_policy){
		.client = client,
		.reference =
			policy_is_file(reference) ? path_absolute(reference) : strdup(reference),
		.workspace = path_absolute(opts.workspace ?: "."),
		.flags = opts.flags & LASTING_FLAGS,
		.asker = { opts.ask, opts.ask_context, opts.ask_timeout_ms },
		.progress_fd = (int)opts.progress_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (!policy->reference || !policy->workspace)
		ret = error_system(err, errno, "cannot find the current directory");
	ret = ret ?: resolution_pin_image(policy, snapshot, err);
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
	free(policy->pinned_image);
	free(policy->pinned_id);
	free(policy);
}
