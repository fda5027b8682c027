// SPDX-License-Identifier: MIT
#include "pool/quota.h"

#include <utlist.h>

struct usage {
	size_t workers;
	size_t waiting;
	size_t table_bytes;
	size_t spec_bytes;
};

static struct usage measure(const struct pool *pool, uid_t uid)
{
	const struct bucket *bucket;
	const struct instance *instance;
	struct usage usage = { 0 };

	DL_FOREACH(pool->buckets, bucket) {
		if (bucket->config.identity.uid != uid)
			continue;
		usage.waiting += bucket->waiting;
		if (bucket_is_in_use(bucket)) {
			usage.table_bytes += bucket->config.spec.header->table_size;
			usage.spec_bytes += bucket->config.spec.bytes.size;
		}
		DL_FOREACH(bucket->instances, instance) {
			usage.workers++;
			usage.table_bytes += instance->confinement.table_bytes;
			usage.spec_bytes += instance->revised.bytes.size;
		}
	}
	return usage;
}

bool quota_has_all_workers(const struct pool *pool, uid_t uid)
{
	return uid != geteuid() && pool->workers >= pool->settings.max_user_workers &&
	       measure(pool, uid).workers >= pool->settings.max_user_workers;
}

int quota_admit_request(const struct pool *pool, uid_t uid, struct sbx_error *err)
{
	uint64_t most = pool->settings.max_user_queue;

	if (pool->queued < most || uid == geteuid() || measure(pool, uid).waiting < most)
		return 0;
	return error_set(err, SBX_ERR_LIMIT,
			 "%ju of your requests already wait for a sandbox (pool.max_user_queue)",
			 (uintmax_t)most);
}

bool quota_has_room(const struct pool *pool, uid_t uid, const struct spec *spec)
{
	struct usage usage;

	if (uid == geteuid())
		return true;
	usage = measure(pool, uid);
	return usage.table_bytes + spec->header->table_size <= QUOTA_TABLES_MAX &&
	       usage.spec_bytes + spec->bytes.size <= QUOTA_SPECS_MAX;
}
