// SPDX-License-Identifier: MIT
#include "agent/acquire.h"

#include <stddef.h>
#include <string.h>
#include <utlist.h>

#include "agent/lease.h"
#include "base/text.h"

#define ACQUIRE_TIMEOUT_MS 30000

static struct peer *claimant(struct acquire_request *acquire)
{
	return (struct peer *)((char *)acquire - offsetof(struct peer, acquire));
}

static void on_failed(struct acquire_request *acquire, const struct sbx_error *err)
{
	struct peer *peer = claimant(acquire);

	peer_finish(peer, message_error(peer->waiting, err), -1);
}

static bool is_stale(const struct peer *peer, struct json_object *request)
{
	uint64_t revision = field_number(request, "revision");

	return revision && revision != store_revision(&peer->agent->store, peer->identity.uid);
}

static void on_leased(struct acquire_request *acquire, struct instance *instance)
{
	struct peer *peer = claimant(acquire);
	struct sbx_error err;

	/* A live change that came while it waited would have missed this sandbox. */
	if (is_stale(peer, peer->waiting)) {
		pool_release(instance, RELEASE_FINAL);
		peer_finish(peer, message_reply(peer->waiting, "stale"), -1);
	} else if (lease_begin(peer, instance, &err)) {
		pool_release(instance, RELEASE_DIRTY);
		on_failed(acquire, &err);
	}
}

static void on_warmed(struct acquire_request *acquire, struct instance *none)
{
	struct peer *peer = claimant(acquire);
	struct json_object *reply = message_reply(peer->waiting, "done");

	field_set_number(reply, "count", acquire->bucket->counts[INSTANCE_IDLE]);
	peer_finish(peer, reply, -1);
}

static int add_bucket(struct peer *peer, struct message *request, struct bucket **bucket,
		      struct sbx_error *err)
{
	auto_cleanup(spec_done) struct spec spec = { 0 };
	auto_buffer struct buffer name = { 0 };
	struct agent *agent = peer->agent;
	const char *policy = field_text(request->json, "policy");
	const char *workspace = field_text(request->json, "workspace");
	const char *key = field_text(request->json, "key");
	int ret;

	if (strlen(key) != BUCKET_KEY_SIZE || strlen(workspace) >= PATH_MAX)
		return error_set(err, SBX_ERR_PROTOCOL, "the key or the workspace is malformed");
	ret = spec_read(&spec, request->fds[0], err) ?: agent->enforcer->ops->accept(&spec, err);
	ret = ret ?: pool_admit_spec(&agent->pool, &peer->identity, &spec, err);
	if (ret)
		return ret;
	text_escape(&name, policy, strnlen(policy, POLICY_NAME_MAX));
	if (name.size > POLICY_NAME_MAX)
		buffer_resize(&name, utf8_cut(name.data, POLICY_NAME_MAX));
	*bucket = name.failed ? NULL
			      : pool_add(&agent->pool, &peer->identity, key, name.data, workspace,
					 &spec);
	return *bucket ? 0 : error_memory(err);
}

static int acquire(struct peer *peer, struct message *request, size_t warm, struct sbx_error *err)
{
	struct agent *agent = peer->agent;
	struct bucket *bucket =
		pool_find(&agent->pool, &peer->identity, field_text(request->json, "key"));
	int ret = 0;

	if (is_stale(peer, request->json)) {
		channel_send(peer->channel, message_reply(request->json, "stale"));
		return 0;
	}
	if (!bucket && !request->fd_count) {
		channel_send(peer->channel, message_reply(request->json, "need_spec"));
		return 0;
	}
	if (!bucket)
		ret = add_bucket(peer, request, &bucket, err);
	ret = ret ?: peer_defer(peer, request, err);
	if (ret)
		return ret;
	peer->acquire =
		(struct acquire_request){ bucket, warm, warm ? on_warmed : on_leased, on_failed };
	if (pool_acquire(&peer->acquire,
			 field_number(request->json, "timeout_ms") ?: ACQUIRE_TIMEOUT_MS, err))
		on_failed(&peer->acquire, err);
	return 0;
}

int acquire_serve(void *peer, struct message *request, struct sbx_error *err)
{
	return acquire(peer, request, 0, err);
}

int acquire_serve_warm(void *peer, struct message *request, struct sbx_error *err)
{
	size_t count = field_number(request->json, "count");

	if (!count)
		return error_set(err, SBX_ERR_INVALID, "the number of workers must be 1 or more");
	return acquire(peer, request, count, err);
}

static struct json_object *describe_bucket(const struct bucket *bucket)
{
	struct json_object *json = json_object_new_object();
	struct json_object *pids = json_object_new_array();
	const struct instance *instance;

	field_set_text(json, "policy", bucket->config.policy);
	field_set_escaped(json, "workspace", bucket->config.workspace);
	field_set_number(json, "uid", bucket->config.identity.uid);
	field_set_text(json, "key", bucket->key);
	field_set_number(json, "idle", bucket->counts[INSTANCE_IDLE]);
	field_set_number(json, "leased", bucket->counts[INSTANCE_LEASED]);
	field_set_number(json, "pending",
			 bucket->counts[INSTANCE_STARTING] + bucket->counts[INSTANCE_CHECKING]);
	field_set_number(json, "waiting", bucket->waiting);
	DL_FOREACH(bucket->instances, instance)
		if (pids && instance->state != INSTANCE_DYING)
			json_object_array_add(pids, json_object_new_int(instance->pid));
	field_set(json, "pids", pids);
	return json;
}

int acquire_serve_status(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	const struct pool *pool = &peer->agent->pool;
	struct json_object *status = json_object_new_object();
	struct json_object *list = json_object_new_array();
	const struct bucket *bucket;
	size_t idle = 0, buckets = 0;

	DL_FOREACH(pool->buckets, bucket) {
		if (!list || !identity_may_see(&peer->identity, bucket->config.identity.uid) ||
		    !bucket_is_in_use(bucket))
			continue;
		idle += bucket->counts[INSTANCE_IDLE];
		buckets++;
		json_object_array_add(list, describe_bucket(bucket));
	}
	field_set_number(status, "idle", idle);
	field_set_number(status, "buckets", buckets);
	field_set_number(status, "workers", pool->workers);
	field_set_number(status, "waiting", pool->queued);
	field_set_number(status, "spawned", pool->counts.spawned);
	field_set_number(status, "reused", pool->counts.reused);
	field_set_number(status, "killed_max_uses", pool->counts.killed_max_uses);
	field_set_number(status, "killed_idle", pool->counts.killed_idle);
	field_set_number(status, "killed_error", pool->counts.killed_error);
	field_set(status, "per_bucket", list);
	return channel_send_list(peer->channel, request->json, status, err);
}

int acquire_serve_drain(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct json_object *reply = message_reply(request->json, "done");

	field_set_number(reply, "count", pool_drain(&peer->agent->pool, &peer->identity));
	channel_send(peer->channel, reply);
	return 0;
}
