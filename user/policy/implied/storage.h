/* SPDX-License-Identifier: MIT */
/*
 * Where the caller's workspaces and snapshots are stored, and the rules that keep sandboxes out of
 * there and away from the socket of the caller's own agent.
 */
#ifndef SBX_POLICY_IMPLIED_STORAGE_H
#define SBX_POLICY_IMPLIED_STORAGE_H

#include "policy/resolver.h"

/* Beside the agent's folder "sbx", whose mask leaves no room to show a worktree. */
#define STORAGE_NAME "sbx-workspaces"
#define STORAGE_WORKSPACES "workspaces.v1"
#define STORAGE_SNAPSHOTS "snapshots.v1"
#define STORAGE_QUARANTINE "quarantine.v1"
#define STORAGE_QUESTIONS "questions.v1"
#define STORAGE_TABLES "tables.v1"
#define STORAGE_MODULES "modules.v1"
#define STORAGE_MACHINES "machines.v1"
#define STORAGE_TREE "tree"

/* Makes the store if it is absent. PATH, which the caller frees and may be NULL, is canonical. */
int storage_make(char **path, struct sbx_error *err);
/* The same, but an absent store is SBX_ERR_NOT_FOUND. */
int storage_find(char **path, struct sbx_error *err);

int storage_add_rules(struct resolver *resolver);
/* Whether such a folder is absent, outside the workspace, and its parent exists or may be written.
 */
bool storage_needs_making(const struct policy *policy);
/* Makes those folders, and returns whether there are new ones. */
bool storage_make_denied(const struct policy *policy);

#endif
