// SPDX-License-Identifier: MIT
#include "pool/bucket.h"

#include <string.h>
#include <utlist.h>

void bucket_recount(struct bucket *bucket)
{
	const struct instance *instance;

	memset(bucket->counts, 0, sizeof(bucket->counts));
	DL_FOREACH(bucket->instances, instance)
		bucket->counts[instance->state]++;
}

size_t bucket_coming(const struct bucket *bucket)
{
	return bucket->counts[INSTANCE_STARTING] + bucket->counts[INSTANCE_CHECKING];
}

size_t bucket_spare(const struct bucket *bucket)
{
	return bucket->counts[INSTANCE_IDLE] + bucket_coming(bucket);
}

bool bucket_is_in_use(const struct bucket *bucket)
{
	return bucket_spare(bucket) || bucket->counts[INSTANCE_LEASED] || bucket->waiting;
}

bool bucket_holds_ports(const struct bucket *bucket)
{
	return bucket->config.spec.header->flags & SPEC_LISTENS;
}

bool bucket_has_overlay(const struct bucket *bucket)
{
	return bucket->config.spec.header->flags & SPEC_OVERLAY;
}

struct instance *bucket_warmest(const struct bucket *bucket)
{
	struct instance *instance, *best = NULL;

	DL_FOREACH(bucket->instances, instance)
		if (instance->state == INSTANCE_IDLE &&
		    (!best || instance->heard_us > best->heard_us))
			best = instance;
	return best;
}

void bucket_free(struct bucket *bucket)
{
	identity_done(&bucket->config.identity);
	spec_done(&bucket->config.spec);
	free(bucket->config.policy);
	free(bucket->config.workspace);
	free(bucket);
}

struct bucket *bucket_new(const struct identity *identity, const char *key, const char *policy,
			  const char *workspace, struct spec *spec)
{
	struct bucket *bucket = calloc(1, sizeof(*bucket));

	if (!bucket)
		return NULL;
	snprintf(bucket->key, sizeof(bucket->key), "%s", key);
	bucket->config.policy = strdup(policy);
	bucket->config.workspace = strdup(workspace);
	if (identity_copy(&bucket->config.identity, identity) || !bucket->config.policy ||
	    !bucket->config.workspace) {
		bucket_free(bucket);
		return NULL;
	}
	bucket->config.spec = *spec;
	*spec = (struct spec){ 0 };
	/* It has no worker yet, and stays without one unless a request follows. */
	bucket->paused = true;
	return bucket;
}
