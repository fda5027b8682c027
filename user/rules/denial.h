/* SPDX-License-Identifier: MIT */
#ifndef SBX_RULES_DENIAL_H
#define SBX_RULES_DENIAL_H

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <sbx_bpf.h>

#include "rules/name.h"

#define RECORD_TIME_SIZE 27
#define DENIAL_RULE_MAX 4200
#define DENIAL_NO_GRANT "no grant: " /* followed by the list's name */
#define DENIAL_UNKNOWN_RULE "an unknown rule"
#define DENIAL_OWN_SOCKET "a unix socket"
#define DENIAL_OWN_SOCKETS_RULE "net.own_sockets: false"

/* Whose denial it is. */
struct subject {
	char sandbox[SBX_ID_LENGTH + 1];
	char policy[POLICY_NAME_MAX + 1];
	uid_t uid;
	bool policy_is_roots;
};

/* Its texts are escaped. With a null `op` it stands for `count` denials that were lost. */
struct denial {
	uint64_t seq;
	uint64_t time_us;
	uint64_t count;
	uint32_t pid;
	bool allowed;
	const char *op; /* static */
	const char *comm;
	const char *target;
	const char *rule;
};

/* The memory that denial_copy() takes. */
size_t denial_size(const struct denial *denial);
/* One allocation, which the caller frees, or NULL. */
struct denial *denial_copy(const struct denial *denial);
/* The same into COPY, with the texts at TEXTS. */
void denial_copy_to(struct denial *copy, char *texts, const struct denial *denial);
/* Whether the two differ in nothing but their time, count and process ID. */
bool denial_repeats(const struct denial *a, const struct denial *b);
struct json_object *denial_json(const struct denial *denial, const struct subject *subject);
/* The `rule` of a denial for want of a grant of RIGHTS. */
const char *denial_missing_grant(unsigned int rights);
/*
 * What a `rule` in a report or in the log stands for. *MISSING gets the list without a grant, or
 * NULL.
 */
enum sbx_cause denial_cause(const char *rule, const char **missing);
/* The `rule` for an enum sbx_reason that needs no table. */
const char *denial_fixed_rule(unsigned int reason);
/* The `rule` of a denied connect or listen that no entry covers. */
const char *denial_missing_address(unsigned int op);
#define DENIAL_ADDRESS_SIZE 56
/* Writes the target for an IPv6 ADDRESS, which may hold an IPv4 one, and returns OUT. */
const char *denial_address(char out[DENIAL_ADDRESS_SIZE], const void *address, uint16_t port);
/* The `op` for an enum sbx_op, and back. What is unknown is "other". */
const char *denial_op_name(unsigned int op);
enum sbx_op denial_op_parse(const char *name);

#endif
