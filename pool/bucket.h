/* SPDX-License-Identifier: MIT */
/* The workers of one policy, identity and workspace. */
#ifndef SBX_POOL_BUCKET_H
#define SBX_POOL_BUCKET_H

#include "pool/instance.h"

#define BUCKET_KEY_SIZE 64 /* hexadecimal SHA-256 */

/* Lives while it has a worker or a request. */
struct bucket {
	struct pool *pool;
	struct instance_config config;
	/* The client's hash of the spec, unchecked: a false one affects only the same identity. */
	char key[BUCKET_KEY_SIZE + 1];
	struct instance *instances;
	size_t counts[INSTANCE_DYING + 1];
	size_t warm_target;
	bool paused; /* no refills until a request has brought a worker up */
	size_t waiting;
	struct bucket *prev, *next;
};

/* Takes the content of SPEC. Returns NULL if memory is short. */
struct bucket *bucket_new(const struct identity *identity, const char *key, const char *policy,
			  const char *workspace, struct spec *spec);
void bucket_free(struct bucket *bucket);

/* Call it after each change to an instance's state. */
void bucket_recount(struct bucket *bucket);
/* How many workers will soon be idle, and how many are idle or will be. */
size_t bucket_coming(const struct bucket *bucket);
size_t bucket_spare(const struct bucket *bucket);
/* Whether it has more than dying workers. */
bool bucket_is_in_use(const struct bucket *bucket);
/* The idle worker that spoke last, so that the others can idle out, or NULL. */
struct instance *bucket_warmest(const struct bucket *bucket);

/* A worker that listens on host ports would block others from them, so it serves one request. */
bool bucket_holds_ports(const struct bucket *bucket);
bool bucket_has_overlay(const struct bucket *bucket);

#endif
