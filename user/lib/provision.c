// SPDX-License-Identifier: MIT
#include "lib/provision.h"

#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/system.h"
#include "lib/machine.h"
#include "workspace/overlay/overlay.h"
#include "workspace/overlay/rules.h"
#include "workspace/owner.h"

/* Each holds a copy of its snapshot, which no quota counts. */
#define SPARES_MAX 64

static int fill_temporaries(struct sbx_sandbox *sandbox, const struct temporaries *from,
			    struct sbx_error *err)
{
	auto_temporaries struct temporaries to = TEMPORARIES_CLOSED;

	return recovery_temporaries(sandbox, &to, err) ?: temporaries_copy(from, &to, err);
}

/* A fork or a restore opens the policy again from these. */
static void note_start(const struct store_entry *stored, const struct sbx_policy *policy,
		       const struct sandbox_order *order, const struct sbx_sandbox *sandbox)
{
	struct json_object *record = stored->record;
	uint64_t lifetime_ms = order->opts.lifetime_ms;

	field_set_text(record, "policy", policy->reference);
	resolution_note_flags(record, policy->flags);
	field_set_text(record, "image", field_text(sandbox->profile->json, "image"));
	field_set_text(record, "image_id", field_text(sandbox->profile->json, "image_id"));
	field_set_text(record, "socket", policy->client->socket);
	field_set_text(record, "name", order->opts.name);
	field_set_flag(record, "created", order->keep);
	field_set_number(record, "ends_ms", lifetime_ms ? clock_wall_us() / 1000 + lifetime_ms : 0);
	field_set_flag(record, "torn", false);
	owner_note(record, sandbox->pid, stored->fd);
}

/*
 * A copied workspace needs the policy resolved for its own path. So does an overlay whose git
 * folder lies elsewhere, or the sandbox would write to the real one. Leaves *OUT NULL otherwise.
 */
static int vary_policy(struct sbx_policy *policy, const struct store_entry *stored,
		       const struct provision *provision, struct sbx_policy **out,
		       struct sbx_error *err)
{
	const char *origin = workspace_of(stored).origin;
	auto_free char *dot_git = path_join(origin, ".git");
	struct stat st;

	if (!provision->path && dot_git && !lstat(dot_git, &st) && S_ISDIR(st.st_mode))
		return 0;
	return resolution_vary(policy, provision->path ?: origin, origin, out, err);
}

int provision_start_in(struct sbx_policy *policy, struct store_entry *stored,
		       struct sandbox_order *order, const struct temporaries *folders,
		       struct sbx_sandbox **out, struct sbx_error *err)
{
	const char *origin = workspace_of(stored).origin;
	auto_policy_handle struct sbx_policy *varied = NULL;
	auto_provision struct provision provision = { 0 };
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	auto_buffer struct buffer rules = { 0 };
	int ret = workspace_provision(stored, &provision, err);
	struct sandbox_order lease = *order;

	ret = ret ?: vary_policy(policy, stored, &provision, &varied, err);
	/* Until all is in place, the sandbox ends with this process. */
	lease.keep = false;
	lease.id = stored->id;
	lease.details = (struct acquire_details){ provision.layer,
						  .rules = provision.layer ? &rules : NULL };
	ret = ret ?: sandbox_acquire(varied ?: policy, &lease, &sandbox, err);
	if (ret)
		return ret;
	note_start(stored, policy, order, sandbox);
	if (strcmp(sandbox->profile->workspace, provision.path ?: origin) != 0)
		return error_set(err, SBX_ERR_INVALID, "%.400s now leads to %.400s",
				 provision.path ?: origin, sandbox->profile->workspace);
	ret = provision.layer ? rules_save(stored->fd, &rules, err) : 0;
	if (!ret && folders)
		ret = fill_temporaries(sandbox, folders, err) ?: machine_resume(sandbox, err);
	ret = ret ?: provision_settle(&provision, err);
	ret = ret ?: workspace_enter(stored, STATE_RUNNING, err);
	if (!ret && order->keep)
		ret = sandbox_keep(sandbox, order->opts.lifetime_ms, err);
	if (ret)
		return ret;
	sandbox->owns_workspace = !order->keep;
	*out = take_ptr(&sandbox);
	return 0;
}

struct search {
	const char *snapshot;
	const char *socket;
	char key[ACQUIRE_KEY_SIZE + 1];
	struct store_entry *stored; /* gets the first that fits, unless it is NULL */
	unsigned int fitting;
	unsigned int all;
};

/* A missing field and a null TEXT both count as "". */
static bool field_equals(struct json_object *record, const char *key, const char *text)
{
	return !strcmp(field_text(record, key) ?: "", text ?: "");
}

static bool fits(const struct search *search, struct json_object *record)
{
	return workspace_is(record, STATE_SPARE) &&
	       field_equals(record, "snapshot", search->snapshot) &&
	       field_equals(record, "socket", search->socket) &&
	       field_equals(record, "key", search->key);
}

static int take_spare(const char *id, struct json_object *record, void *context)
{
	struct search *search = context;

	if (!fits(search, record) ||
	    store_entry_open(STORE_DIR_WORKSPACES, id, STORE_ENTRY_IF_FREE, search->stored, NULL))
		return 0;
	if (fits(search, search->stored->record))
		return 1;
	store_entry_close(search->stored);
	return 0;
}

static int copy_snapshot(struct sbx_policy *policy, const struct store_entry *snapshot,
			 struct store_entry *stored, struct sbx_error *err)
{
	int ret = workspace_make(&overlay_provider, field_text(snapshot->record, "origin"),
				 policy->client->socket, stored, err);

	ret = ret ?: overlay_copy(snapshot->fd, stored->fd, OVERLAY_LAYER, err);
	return ret ?: machine_share(snapshot->fd, stored->fd, OVERLAY_LAYER, err);
}

static int start_from(struct sbx_policy *policy, const char *origin, struct sandbox_order *order,
		      struct store_entry *stored, struct sbx_sandbox **out, struct sbx_error *err)
{
	struct search search = { order->opts.snapshot, policy->client->socket, .stored = stored };
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_store_entry struct store_entry snapshot = { 0 };
	int ret = acquire_key(policy, search.key, err)
			  ?: snapshot_open(search.snapshot, origin, &snapshot, err);

	ret = ret ?: resolution_check_image(policy, snapshot.record, err);
	ret = ret ?: temporaries_open(snapshot.fd, &folders, err);
	if (ret)
		return ret;
	/* A spare's worker may have been dropped from the pool since. */
	if (store_dir_visit(STORE_DIR_WORKSPACES, take_spare, &search, NULL) > 0)
		ret = workspace_enter(stored, STATE_STARTING, err);
	else
		ret = copy_snapshot(policy, &snapshot, stored, err);
	return ret ?: provision_start_in(policy, stored, order, &folders, out, err);
}

static int find_origin(const struct sbx_policy *policy, char **origin, struct sbx_error *err)
{
	*origin = realpath(policy->workspace, NULL);
	return *origin ? 0 : error_system(err, errno, "cannot find %s", policy->workspace);
}

int provision_start(struct sbx_policy *policy, struct sandbox_order *order,
		    struct sbx_sandbox **out, struct sbx_error *err)
{
	const char *snapshot = order->opts.snapshot;
	const char *default_kind = snapshot ? overlay_provider.name : NULL;
	const char *kind = order->opts.workspace ?: default_kind;
	const struct provider *provider;
	auto_store_entry struct store_entry stored = { 0 };
	auto_free char *origin = NULL;
	int ret = provider_find(kind, &provider, err);

	if (ret)
		return ret;
	if (snapshot && provider != &overlay_provider)
		return error_set(err, SBX_ERR_INVALID, "a snapshot starts in an overlay, not as %s",
				 kind);
	if (!provider->provision)
		return sandbox_acquire(policy, order, out, err);
	recovery_sweep(policy->client, true);
	ret = find_origin(policy, &origin, err);
	if (!ret && snapshot)
		ret = start_from(policy, origin, order, &stored, out, err);
	else if (!ret)
		ret = workspace_make(provider, origin, policy->client->socket, &stored, err)
			      ?: provision_start_in(policy, &stored, order, NULL, out, err);
	if (ret && stored.path) {
		field_set_text(stored.record, "state", STATE_STARTING);
		recovery_discard(policy->client, &stored, NULL);
	}
	return ret;
}

/* Returns whether its worker is idle now, or an error. */
static int warm(struct sbx_policy *policy, struct store_entry *stored, struct sbx_error *err)
{
	auto_policy_handle struct sbx_policy *varied = NULL;
	auto_provision struct provision provision = { 0 };
	auto_message struct message reply = { 0 };
	auto_connection struct connection *conn = NULL;
	struct acquire_details details;
	struct json_object *request;
	int ret = workspace_provision(stored, &provision, err);

	ret = ret ?: vary_policy(policy, stored, &provision, &varied, err);
	if (ret)
		return ret;
	request = message_new("pool_warm");
	field_set_number(request, "count", 1);
	details = (struct acquire_details){ provision.layer };
	ret = acquire_call(varied ?: policy, &conn, request, "done", &reply, &details, err);
	if (ret)
		return ret;
	profile_put(details.profile);
	field_set_text(stored->record, "bucket", details.key);
	field_set_number(stored->record, "time_us", clock_wall_us());
	return workspace_enter(stored, STATE_SPARE, err) ?: field_number(reply.json, "count") > 0;
}

struct warming {
	struct search search;
	struct sbx_policy *policy;
};

static int rewarm(const char *id, struct json_object *record, void *context)
{
	struct warming *warming = context;
	struct search *search = &warming->search;
	auto_store_entry struct store_entry stored = { 0 };

	search->all += workspace_is(record, STATE_SPARE);
	if (fits(search, record) &&
	    !store_entry_open(STORE_DIR_WORKSPACES, id, STORE_ENTRY_IF_FREE, &stored, NULL) &&
	    fits(search, stored.record))
		search->fitting += warm(warming->policy, &stored, NULL) > 0;
	return 0;
}

static int add_spare(struct sbx_policy *policy, const struct search *search, const char *origin,
		     struct sbx_error *err)
{
	auto_store_entry struct store_entry snapshot = { 0 };
	auto_store_entry struct store_entry stored = { 0 };
	int ret = snapshot_open(search->snapshot, origin, &snapshot, err);

	ret = ret ?: resolution_check_image(policy, snapshot.record, err);
	ret = ret ?: copy_snapshot(policy, &snapshot, &stored, err);
	if (!ret) {
		field_set_text(stored.record, "snapshot", search->snapshot);
		field_set_text(stored.record, "key", search->key);
		ret = warm(policy, &stored, err);
	}
	if (ret <= 0 && stored.path)
		recovery_discard(policy->client, &stored, NULL);
	return ret;
}

int sbx_pool_warm_from(struct sbx_policy *policy, const char *snapshot, unsigned int count,
		       unsigned int *idle, struct sbx_error *err)
{
	struct warming warming = { { snapshot ?: "", policy->client->socket }, policy };
	struct search *search = &warming.search;
	auto_free char *origin = NULL;
	int ret = find_origin(policy, &origin, err) ?: acquire_key(policy, search->key, err);

	if (!ret && !count)
		return error_set(err, SBX_ERR_INVALID, "the number of workers must be 1 or more");
	recovery_sweep(policy->client, true);
	ret = ret ?: store_dir_visit(STORE_DIR_WORKSPACES, rewarm, &warming, err);
	while (!ret && search->fitting < count && search->all++ < SPARES_MAX) {
		ret = add_spare(policy, search, origin, err);
		if (ret <= 0)
			break;
		search->fitting++;
		ret = 0;
	}
	if (!ret && idle)
		*idle = search->fitting;
	return ret;
}

int provision_reopen_policy(struct sbx_client *client, struct json_object *record,
			    struct sbx_policy **out, struct sbx_error *err)
{
	const struct sbx_policy_opts opts = {
		.size = sizeof(opts),
		.flags = resolution_noted_flags(record) | SBX_POLICY_DEFER,
		.policy = field_text(record, "policy") ?: "",
		.workspace = field_text(record, "origin") ?: "",
	};
	auto_policy_handle struct sbx_policy *policy = NULL;
	char key[ACQUIRE_KEY_SIZE + 1];
	int ret = sbx_policy_open(client, &opts, &policy, err);

	ret = ret ?: resolution_pin_image(policy, record, err);
	ret = ret ?: acquire_key(policy, key, err);
	ret = ret ?: resolution_check_image(policy, record, err);
	if (!ret)
		*out = take_ptr(&policy);
	return ret;
}
