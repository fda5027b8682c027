/* SPDX-License-Identifier: MIT */
/* What each kind of rule means. */
#ifndef SBX_POLICY_RULE_H
#define SBX_POLICY_RULE_H

#include "policy/policy.h"

#define RULE_KINDS (RULE_SECRET + 1)
#define RIGHTS_ALL 0xfffU

struct rule_info {
	const char *section; /* NULL for the top level */
	const char *key;     /* NULL if the kind cannot be written in a file */
	uint16_t rights;     /* granted or denied, on all that its patterns cover */
	bool denies;
	uint16_t name_rights; /* taken from each name that its patterns spell out */
};

extern const struct rule_info rule_infos[RULE_KINDS];

static inline bool rule_has_paths(enum rule_kind kind)
{
	return rule_infos[kind].rights || rule_infos[kind].name_rights;
}

/* The rights that one of a rule's patterns grants or denies. */
unsigned int rule_rights(const struct rule *rule, const struct pattern *pattern);
/* The rights that every path is granted without a rule. */
unsigned int policy_default_rights(const struct policy *policy);

/* The rights that the rules leave at a canonical path. */
unsigned int policy_rights(const struct policy *policy, const char *path);
/* Adds a preset's rule that grants exactly PATH, which is canonical. Returns -ENOMEM or 0. */
int policy_grant(struct policy *policy, enum rule_kind kind, const char *path, const char *reason);

/* Adds what RULE says of PATH. Of several rules for a right, the first of the policy is named. */
void decision_add(struct decision *decision, const struct rule *rule, const char *path);
void decision_add_pattern(struct decision *decision, const struct rule *rule,
			  const struct pattern *pattern, const char *path);

/*
 * For the newest rule, of net.allow, net.deny or net.listen: checks and takes the entry that its
 * text ends in.
 */
int policy_set_destination(struct policy *policy, struct rule *rule, const char *text,
			   struct sbx_error *err);
void rule_done(struct rule *rule);

/* An exception above one of a deny's patterns cancels that. The second drops those from FIRST on.
 */
bool rule_has_except_above(const struct rule *rule);
void rule_drop_excepts_above(struct rule *rule, size_t first);

/* Returns a new rule, which is valid until the next one is added, or NULL if memory is short. */
struct rule *policy_add_rule(struct policy *policy, enum rule_kind kind, enum rule_origin origin,
			     const char *format, ...) printf_like(4, 5);

#endif
