/* SPDX-License-Identifier: MIT */
/*
 * Verdicts, as bpf/judge.bpf.c and bpf/tree.bpf.c give them: the floor first, then the table. Each
 * function that refuses has reported why, and returns the error for the caller.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_JUDGE_H
#define SBX_POOL_WORKER_SUPERVISOR_JUDGE_H

#include <netinet/in.h>

#include <sbx_table.h>

#include "pool/worker/supervisor/place.h"

/* What is done to the file. */
enum use {
	USE_NAME,     /* its name is made or removed */
	USE_CONTENT,  /* it is opened, run or touched */
	USE_METADATA, /* its owner, mode, times or attributes change */
};

int judge(struct call *call, struct place *place, enum sbx_op op, unsigned int wanted,
	  enum use use);
int judge_creation(struct call *call, struct place *place, mode_t type);
int judge_symlink(struct call *call, struct place *place, const char *target);
int judge_removal(struct call *call, struct place *place, mode_t type);
int judge_link(struct call *call, struct place *old, struct place *new);
/* Locates both. Returns whether a move between them is judged by the types of their files. */
bool judge_needs_types(struct call *call, struct place *old, struct place *new);
/* Call judge_needs_types() first. */
int judge_rename(struct call *call, struct place *old, struct place *new, bool exchange);
/* For a look-up that failed with -EACCES: reports the rule if a mask was in its way. */
void judge_blocked(struct call *call, struct place *place, enum sbx_op op, unsigned int wanted);

/* Reports nothing. */
bool judge_may_connect(const struct in6_addr *address, uint16_t port);
int judge_address(struct call *call, enum sbx_op op, const struct in6_addr *address, uint16_t port);
int judge_unix_bind(struct call *call);

/* Locates the name. Returns whether a guard is all that keeps a file from being put there. */
bool judge_is_guarded(struct call *call, struct place *place);
/* Locates it. Returns whether the user could be asked about a write to it. */
bool judge_is_protected(struct call *call, struct place *place, bool by_name);
/* The rights that the table grants and does not deny at a canonical path. */
unsigned int judge_rights_at(const char *path);
/* The table's SBX_TABLE_* flags. */
uint32_t judge_flags(void);
/* Whether it is one of the devices or terminals that every sandbox has. */
bool judge_is_own_device(const struct place *place);
/* Returns a copy of a descriptor by which the caller has the file with those rights, or -1. */
int judge_find_held(struct call *call, const struct place *place, unsigned int wanted);

#endif
