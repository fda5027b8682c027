/* SPDX-License-Identifier: MIT */
/*
 * A policy's patterns as a nondeterministic automaton. A node is the position after one token of
 * a pattern. Patterns share the nodes of their common beginning, so that few nodes are active at
 * once however many rules there are. Only a rule with exceptions has nodes of its own.
 */
#ifndef SBX_POLICY_COMPILE_TRIE_H
#define SBX_POLICY_COMPILE_TRIE_H

#include "policy/compile/intern.h"
#include "policy/pattern.h"
#include "policy/rule.h"

/*
 * An effect is three sets of rights: those that are decided (granted or denied), denied, and denied
 * by the user's own rule. Effects add up by OR, and one that adds no bit can be forgotten. The
 * first set has only the rights that need a grant.
 */
#define EFFECT_DECIDED (RIGHTS_ALL & ~SBX_ONLY_DENIED)
#define EFFECT_DENIED_SHIFT 8
#define EFFECT_OWN_SHIFT 20
_Static_assert(EFFECT_DECIDED < 1U << EFFECT_DENIED_SHIFT &&
		       RIGHTS_ALL << EFFECT_DENIED_SHIFT < 1U << EFFECT_OWN_SHIFT,
	       "the sets lie apart");

static inline uint32_t effect_of_deny(unsigned int rights, bool preset)
{
	return (rights & EFFECT_DECIDED) | rights << EFFECT_DENIED_SHIFT |
	       (preset ? 0 : (rights & ((1U << SBX_BLAMED_RIGHTS) - 1)) << EFFECT_OWN_SHIFT);
}

/* The rights whose blame a verdict keeps at BIT. */
static inline unsigned int blamed_at(int bit)
{
	return 1U << bit | (1U << bit == SBX_RIGHT_WRITE ? SBX_BLAMED_AS_WRITE : 0);
}

/* Tokens below these are bytes. */
enum token {
	TOKEN_ROOT = 256,
	TOKEN_STAR,
	TOKEN_ANY_DEPTH, /* stays active, and its children apply at the start of each name */
	TOKEN_HELD,	 /* stays active: its rule has matched, but an exception may follow */
	TOKEN_SET,	 /* plus the set's number */
};

struct node {
	uint32_t token;
	uint32_t children, sibling; /* 0 for none */
	uint32_t wild_child;	    /* a star or a "**": active as soon as this node is */
	uint32_t held;		    /* the first node of its rule, if that has exceptions */
	/* If a name ends here: */
	uint32_t denies;
	uint32_t guards; /* the effect on that name alone */
	uint16_t blame[SBX_BLAMED_RIGHTS];
	uint16_t guard_blame, write_blame;
	uint16_t grants;
	bool ends; /* a pattern, or an exception */
	bool in_except;
	/* All that can still come of this node in the current name, and in those below it. */
	uint32_t gain_here, gain_below;
};

struct trie {
	struct buffer nodes;
	struct buffer roots; /* node numbers */
	struct intern sets;
};

/* Fills a zeroed TRIE, which needs trie_done() after a failure too. */
int trie_build(struct trie *trie, const struct policy *policy, struct sbx_error *err);
void trie_done(struct trie *trie);

static inline struct node *trie_node(const struct trie *trie, uint32_t number)
{
	return (struct node *)trie->nodes.data + number;
}

static inline uint32_t trie_size(const struct trie *trie)
{
	return trie->nodes.size / sizeof(struct node);
}

static inline const struct char_set *trie_set(const struct trie *trie, uint32_t token)
{
	return (const struct char_set *)trie->sets.words.data + (token - TOKEN_SET);
}

#endif
