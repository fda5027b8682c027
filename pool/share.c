// SPDX-License-Identifier: MIT
#include "pool/share.h"

#include <utlist.h>

/* Half of the room in the kernel, which is more than the largest table takes. */
#define TABLES_MAX (12U << 20)
#define SPECS_MAX (128U << 20)

struct share {
	size_t workers;
	size_t waiting;
	size_t table_bytes;
	size_t spec_bytes;
};

static struct share measure(const struct pool *pool, uid_t uid)
{
	const struct bucket *bucket;
	const struct member *member;
	struct share share = { 0 };

	DL_FOREACH(pool->buckets, bucket) {
		if (bucket->pedigree.identity.uid != uid)
			continue;
		share.waiting += bucket->waiting;
		if (bucket_is_in_use(bucket)) {
			share.table_bytes += bucket->pedigree.spec.header->table_size;
			share.spec_bytes += bucket->pedigree.spec.bytes.size;
		}
		DL_FOREACH(bucket->members, member) {
			share.workers++;
			share.table_bytes += member->confinement.table_bytes;
			share.spec_bytes += member->revised.bytes.size;
		}
	}
	return share;
}

bool share_has_all_workers(const struct pool *pool, uid_t uid)
{
	return uid != geteuid() && pool->workers >= pool->settings.max_user_workers &&
	       measure(pool, uid).workers >= pool->settings.max_user_workers;
}

int share_admit_claim(const struct pool *pool, uid_t uid, struct sbx_error *err)
{
	uint64_t most = pool->settings.max_user_queue;

	if (pool->queued < most || uid == geteuid() || measure(pool, uid).waiting < most)
		return 0;
	return error_set(err, SBX_ERR_LIMIT,
			 "%ju of your requests already wait for a sandbox (pool.max_user_queue)",
			 (uintmax_t)most);
}

static bool has_room(const struct pool *pool, uid_t uid, const struct spec *spec)
{
	struct share share = measure(pool, uid);

	return share.table_bytes + spec->header->table_size <= TABLES_MAX &&
	       share.spec_bytes + spec->bytes.size <= SPECS_MAX;
}

int share_admit_spec(struct pool *pool, const struct identity *identity, const struct spec *spec,
		     struct sbx_error *err)
{
	if (identity->uid == geteuid() || has_room(pool, identity->uid, spec))
		return 0;
	pool_drain(pool, identity);
	if (has_room(pool, identity->uid, spec))
		return 0;
	return error_set(err, SBX_ERR_LIMIT,
			 "a user's running policies may take %u MiB of tables and %u MiB in all",
			 TABLES_MAX >> 20, SPECS_MAX >> 20);
}
