// SPDX-License-Identifier: MIT
#include "pool/bucket.h"

#include <string.h>
#include <utlist.h>

void bucket_recount(struct bucket *bucket)
{
	const struct member *member;

	memset(bucket->counts, 0, sizeof(bucket->counts));
	DL_FOREACH(bucket->members, member)
		bucket->counts[member->state]++;
}

size_t bucket_coming(const struct bucket *bucket)
{
	return bucket->counts[MEMBER_STARTING] + bucket->counts[MEMBER_CHECKING];
}

size_t bucket_spare(const struct bucket *bucket)
{
	return bucket->counts[MEMBER_IDLE] + bucket_coming(bucket);
}

bool bucket_is_in_use(const struct bucket *bucket)
{
	return bucket_spare(bucket) || bucket->counts[MEMBER_LEASED] || bucket->waiting;
}

bool bucket_holds_ports(const struct bucket *bucket)
{
	return bucket->pedigree.spec.header->flags & SPEC_LISTENS;
}

bool bucket_has_overlay(const struct bucket *bucket)
{
	return bucket->pedigree.spec.header->flags & SPEC_OVERLAY;
}

struct member *bucket_warmest(const struct bucket *bucket)
{
	struct member *member, *best = NULL;

	DL_FOREACH(bucket->members, member)
		if (member->state == MEMBER_IDLE && (!best || member->heard_us > best->heard_us))
			best = member;
	return best;
}

void bucket_free(struct bucket *bucket)
{
	identity_done(&bucket->pedigree.identity);
	spec_done(&bucket->pedigree.spec);
	free(bucket->pedigree.policy);
	free(bucket->pedigree.workspace);
	free(bucket);
}

struct bucket *bucket_new(const struct identity *identity, const char *key, const char *policy,
			  const char *workspace, struct spec *spec)
{
	struct bucket *bucket = calloc(1, sizeof(*bucket));

	if (!bucket)
		return NULL;
	snprintf(bucket->key, sizeof(bucket->key), "%s", key);
	bucket->pedigree.policy = strdup(policy);
	bucket->pedigree.workspace = strdup(workspace);
	if (identity_copy(&bucket->pedigree.identity, identity) || !bucket->pedigree.policy ||
	    !bucket->pedigree.workspace) {
		bucket_free(bucket);
		return NULL;
	}
	bucket->pedigree.spec = *spec;
	*spec = (struct spec){ 0 };
	/* It has no worker yet, and stays without one unless a claim follows. */
	bucket->paused = true;
	return bucket;
}
