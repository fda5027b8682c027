/* SPDX-License-Identifier: MIT */
/*
 * Each project's cache. The presets call it ~/.cache/sbx, which stands for
 * ~/.cache/sbx/projects.v1/TAG/files. Beside that, the symlink `project` names the project, and
 * each coding agent has a folder.
 */
#ifndef SBX_POLICY_IMPLIED_CACHES_H
#define SBX_POLICY_IMPLIED_CACHES_H

#include "policy/resolver.h"

#define CACHES_BELOW_HOME ".cache/sbx"
#define CACHES_PROJECTS "projects.v1"
#define CACHE_FILES "files"
#define CACHE_PROJECT "project"
#define CACHE_TAG_SIZE 17

/* Another folder that comes to lie at the same path has another tag. Returns -errno or 0. */
int cache_tag(const char *project, char tag[CACHE_TAG_SIZE]);

/* The canonical path of NAME in the project's TAG, which the caller frees; NULL if unusable. */
char *caches_locate(struct resolver *resolver, const char *name);
/* Gives a rule of ORIGIN_CACHE its pattern, unless the cache cannot be used. */
int caches_add_pattern(struct resolver *resolver, struct rule *rule);
/*
 * After narrowing: leads the variables into the cache, or into the private /tmp if that is absent
 * or not granted. Changes nothing on disk, but notes in the policy what caches_make() should make.
 */
int caches_fit(struct resolver *resolver);
/* Returns whether any of that exists now, so that the policy is to be resolved again. */
bool caches_make(const struct policy *policy);

#endif
