// SPDX-License-Identifier: MIT
/*
 * The subset construction. A state is the effect of the folders passed so far, and the nodes of the
 * trie that are active. Nodes that could add nothing to that effect are dropped as states are made,
 * which is what keeps independent rules from multiplying.
 */
#include "policy/compile/automaton.h"

#include <string.h>

#include "policy/compile/trie.h"
#include "policy/limits.h"
#include "policy/rule.h"

#define FRESH (1U << 31)
/* A rule denies SYMLINK on the current name; one of the user's does; one denies FILL; NAME. */
#define GUARDED (1U << 30)
#define GUARDED_OWN (1U << 29)
#define GUARDED_FILL (1U << 28)
#define GUARDED_NAME (1U << 27)
#define KEY_FLAGS (FRESH | GUARDED | GUARDED_OWN | GUARDED_FILL | GUARDED_NAME)
/* Marks a node in a set while the set is pruned. */
#define PINNED (1U << 31)
#define WRITE_BIT __builtin_ctz(SBX_RIGHT_WRITE)
#define SYMLINK_BIT __builtin_ctz(SBX_RIGHT_SYMLINK)

/* A state's key is the effect with those flags, then the nodes in rising order. */
struct set {
	uint32_t *words;
	size_t size;
};

/* A literal child of an active node, in a list of those with the same byte. */
struct move {
	uint32_t node;
	uint32_t next;
};

struct builder {
	struct trie trie;
	struct intern keys;
	struct buffer states, edges;
	struct intern *verdicts;
	size_t work;
	/* The state being expanded, and what its nodes do within a name. */
	struct set current, staying, by_set;
	struct move *moves;
	uint32_t first_move[256];
	uint64_t special[4]; /* the bytes that may not lead to the fallback */
	struct set next, previous;
};

/* The nodes of one rule with exceptions, which lie together in a set. */
struct group {
	size_t end;
	bool matched, excepted; /* if the name ends here */
	bool has_excepts;
};

static const struct node *node_at(const struct builder *builder, const struct set *set, size_t i)
{
	return trie_node(&builder->trie, set->words[i] & ~PINNED);
}

static void push(struct set *set, uint32_t word)
{
	set->words[set->size++] = word;
}

/* Only a slash activates a "**", so its wild children are at the start of a name too. */
static void activate(const struct builder *builder, struct set *set, uint32_t number)
{
	push(set, number);
	for (number = trie_node(&builder->trie, number)->wild_child; number;
	     number = trie_node(&builder->trie, number)->sibling)
		activate(builder, set, number);
}

static struct group group_at(const struct builder *builder, const struct set *set, size_t i)
{
	uint32_t held = node_at(builder, set, i)->held;
	struct group group = { i };

	for (; group.end < set->size; group.end++) {
		const struct node *node = node_at(builder, set, group.end);

		if (node->held != held)
			break;
		if (node->in_except) {
			group.has_excepts = true;
			group.excepted |= node->ends;
		} else {
			group.matched |= node->ends;
		}
	}
	return group;
}

static int compare_words(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) -
	       (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void sort_nodes(struct set *set)
{
	uint32_t *words = set->words;
	size_t kept = 1;

	if (set->size > 32)
		qsort(words + 1, set->size - 1, sizeof(*words), compare_words);
	for (size_t i = 2; i < set->size; i++) {
		uint32_t word = words[i];
		size_t at = i;

		for (; at > 1 && words[at - 1] > word; at--)
			words[at] = words[at - 1];
		words[at] = word;
	}
	for (size_t i = 1; i < set->size; i++)
		if (kept == 1 || words[i] != words[kept - 1])
			words[kept++] = words[i];
	set->size = kept;
}

static uint32_t guard_effect(uint32_t key)
{
	unsigned int rights = SBX_RIGHT_SYMLINK | (key & GUARDED_FILL ? SBX_RIGHT_FILL : 0) |
			      (key & GUARDED_NAME ? SBX_RIGHT_NAME : 0);

	return key & GUARDED ? effect_of_deny(rights, !(key & GUARDED_OWN)) : 0;
}

/*
 * Whether a node's effect holds however the current name goes on: its pattern has reached its last
 * star, or its rule's exceptions have all failed. Such a node lasts for one state, whose verdict
 * names the rule. After that only its effect is remembered.
 */
static bool is_certain(const struct builder *builder, const struct set *set, size_t i)
{
	const struct node *node = node_at(builder, set, i);

	if (node->token == TOKEN_HELD)
		return !group_at(builder, set, i).has_excepts;
	return node->token == TOKEN_STAR && !node->held;
}

/* Adds up what is certain, and pins the nodes that must stay so that a denial can name its rule. */
static void find_certain(const struct builder *builder, struct set *set, uint32_t *here,
			 uint32_t *below)
{
	for (size_t i = 1; i < set->size; i++) {
		const struct node *node = node_at(builder, set, i);

		if (!is_certain(builder, set, i))
			continue;
		if (node->denies & ~*below || node->guards & ~*here)
			set->words[i] |= PINNED;
		set->words[0] |= node->grants;
		*below |= node->grants | node->denies;
		*here |= *below | node->guards;
	}
}

static void prune(const struct builder *builder, struct set *set)
{
	uint32_t below = set->words[0], here = below | guard_effect(below), held = 0;
	size_t kept = 1;

	if (!(here & FRESH))
		find_certain(builder, set, &here, &below);
	for (size_t i = 1; i < set->size; i++) {
		const struct node *node = node_at(builder, set, i);

		/* A rule's exceptions come after its patterns, and mean nothing without them. */
		if (!node->in_except)
			held = node->held;
		else if (node->held != held)
			continue;
		if (set->words[i] & PINNED || node->gain_here & ~here || node->gain_below & ~below)
			set->words[kept++] = set->words[i] & ~PINNED;
	}
	set->size = kept;
}

static uint32_t state_of(struct builder *builder, struct set *set)
{
	builder->work += set->size;
	sort_nodes(set);
	prune(builder, set);
	return intern_add(&builder->keys, set->words, set->size);
}

/* How far a denial reaches. A verdict names the first kind that it has. */
enum reach {
	REACH_CERTAIN, /* however the name goes on, and all beneath it */
	REACH_NAME,    /* however the name goes on */
	REACH_BENEATH, /* if the name ends here: it and all beneath it */
	REACH_PATH,    /* if the path ends here */
	REACHES,
};

struct outcome {
	uint32_t inherited; /* the effect for which earlier states named the rule */
	uint32_t effects[REACHES];
	uint16_t blame[REACHES][SBX_BLAMED_RIGHTS];
};

static void keep_lowest(uint16_t *blame, uint16_t rule)
{
	if (rule && (!*blame || rule < *blame))
		*blame = rule;
}

static void add_denial(struct outcome *outcome, const struct node *node, enum reach reach)
{
	uint32_t news = node->denies & ~outcome->inherited;

	outcome->effects[reach] |= node->denies | node->grants;
	for (int bit = 0; news && bit < SBX_BLAMED_RIGHTS; bit++)
		if (news & effect_of_deny(blamed_at(bit), false))
			keep_lowest(&outcome->blame[reach][bit], node->blame[bit]);
}

static void add_guard(struct outcome *outcome, const struct node *node, enum reach reach)
{
	uint32_t news = node->guards & ~(outcome->inherited | outcome->effects[REACH_NAME]);

	if (news)
		keep_lowest(&outcome->blame[reach][SYMLINK_BIT], node->guard_blame);
	if (news & effect_of_deny(SBX_BLAMED_AS_WRITE, true))
		keep_lowest(&outcome->blame[reach][WRITE_BIT], node->write_blame);
	outcome->effects[reach] |= node->guards;
}

static void cross_slash(struct builder *builder, uint32_t number)
{
	const struct node *node = trie_node(&builder->trie, number);

	if (node->token == TOKEN_ANY_DEPTH) {
		activate(builder, &builder->next, number);
		return;
	}
	for (number = node->children; number; number = trie_node(&builder->trie, number)->sibling)
		if (trie_node(&builder->trie, number)->token == '/')
			activate(builder, &builder->next, number);
}

/* Ends a name in the current state. Leaves the state after a slash in `next`. */
static void end_name(struct builder *builder, struct outcome *outcome)
{
	const struct set *set = &builder->current;
	struct group group = { 0 };

	builder->next.size = 1;
	for (size_t i = 1; i < set->size; i++) {
		const struct node *node = node_at(builder, set, i);
		bool certain = is_certain(builder, set, i), starts_group = i >= group.end;

		if (node->held && starts_group)
			group = group_at(builder, set, i);
		if (certain) {
			add_denial(outcome, node, REACH_CERTAIN);
		} else if (!node->held) {
			add_denial(outcome, node, REACH_BENEATH);
		} else if (starts_group && group.matched && !group.excepted) {
			add_denial(outcome, trie_node(&builder->trie, node->held),
				   group.has_excepts ? REACH_PATH : REACH_BENEATH);
			if (group.has_excepts)
				push(&builder->next, node->held);
		}
		if (node->held && group.excepted)
			continue;
		add_guard(outcome, node, certain ? REACH_NAME : REACH_PATH);
		cross_slash(builder, set->words[i]);
	}
	builder->next.words[0] = FRESH | outcome->inherited | outcome->effects[REACH_CERTAIN] |
				 outcome->effects[REACH_BENEATH];
}

static void judge_fresh(const struct builder *builder, struct outcome *outcome)
{
	for (size_t i = 1; i < builder->current.size; i++)
		if (node_at(builder, &builder->current, i)->token == TOKEN_HELD)
			add_denial(outcome, node_at(builder, &builder->current, i), REACH_PATH);
}

static uint32_t verdict_of(struct builder *builder, const struct outcome *outcome)
{
	uint32_t effect = outcome->inherited, words[SBX_VERDICT_WORDS];
	struct sbx_verdict verdict = { 0 };

	for (enum reach reach = 0; reach < REACHES; reach++) {
		effect |= outcome->effects[reach];
		for (int bit = 0; outcome->effects[reach] && bit < SBX_BLAMED_RIGHTS; bit++) {
			if (verdict.blame[bit] || !outcome->blame[reach][bit])
				continue;
			verdict.blame[bit] = outcome->blame[reach][bit];
			if (reach == REACH_NAME || reach == REACH_PATH)
				verdict.blame[bit] |= SBX_BLAME_AT_END;
			if (reach == REACH_NAME || reach == REACH_CERTAIN)
				verdict.blame_early |= 1U << bit;
		}
	}
	verdict.denied = effect >> EFFECT_DENIED_SHIFT & RIGHTS_ALL;
	verdict.granted = ((effect & EFFECT_DECIDED) | SBX_ONLY_DENIED) & ~verdict.denied;
	memcpy(words, &verdict, sizeof(verdict));
	return intern_add(builder->verdicts, words, SBX_VERDICT_WORDS);
}

static void add_set_move(struct builder *builder, uint32_t number, bool entering)
{
	const struct char_set *set =
		trie_set(&builder->trie, trie_node(&builder->trie, number)->token);

	if (set->wide)
		builder->special[2] = UINT64_MAX;
	if (entering) {
		builder->special[0] |= set->wide ? ~set->ascii[0] : set->ascii[0];
		builder->special[1] |= set->wide ? ~set->ascii[1] : set->ascii[1];
	}
	if (entering || set->wide)
		push(&builder->by_set, number << 1 | entering);
}

/* The GUARDED_* flags that stand for the effect GUARDS in a state's key. */
static uint32_t guard_flags(uint32_t guards)
{
	uint32_t flags = guards ? GUARDED : 0;

	if (guards >> EFFECT_DENIED_SHIFT & SBX_RIGHT_FILL)
		flags |= GUARDED_FILL;
	if (guards >> EFFECT_DENIED_SHIFT & SBX_RIGHT_NAME)
		flags |= GUARDED_NAME;
	if (guards >> EFFECT_OWN_SHIFT)
		flags |= GUARDED_OWN;
	return flags;
}

/* Sorts out what the current state's nodes do with the bytes of a name. */
static void collect_moves(struct builder *builder, const struct outcome *outcome)
{
	const struct set *set = &builder->current;
	uint32_t guards = outcome->effects[REACH_NAME], move_count = 0;

	builder->staying.size = builder->by_set.size = 0;
	push(&builder->staying,
	     outcome->inherited | outcome->effects[REACH_CERTAIN] | guard_flags(guards));
	memset(builder->special, 0, sizeof(builder->special));
	builder->special[0] = 1ULL << '/';
	for (size_t i = 1; i < set->size; i++) {
		const struct node *node = node_at(builder, set, i), *child;

		if (node->token >= TOKEN_SET)
			add_set_move(builder, set->words[i], false);
		else if (node->token > TOKEN_ROOT)
			push(&builder->staying, set->words[i]);
		if (node->token == TOKEN_ANY_DEPTH && !(set->words[0] & FRESH))
			continue;
		for (uint32_t number = node->children; number; number = child->sibling) {
			child = trie_node(&builder->trie, number);
			if (child->token >= TOKEN_SET) {
				add_set_move(builder, number, true);
			} else if (child->token != '/') {
				builder->moves[++move_count] =
					(struct move){ number, builder->first_move[child->token] };
				builder->first_move[child->token] = move_count;
				builder->special[child->token >> 6] |= 1ULL << (child->token & 63);
			}
		}
	}
}

/* The state after BYTE, which is no slash. Byte 0 stands for all that no pattern singles out. */
static uint32_t step(struct builder *builder, unsigned char byte, uint32_t previous)
{
	struct set *next = &builder->next;
	size_t bytes = builder->staying.size * sizeof(uint32_t);

	memcpy(next->words, builder->staying.words, bytes);
	next->size = builder->staying.size;
	for (uint32_t move = builder->first_move[byte]; move; move = builder->moves[move].next)
		activate(builder, next, builder->moves[move].node);
	builder->first_move[byte] = 0;
	if (!builder->by_set.size)
		return state_of(builder, next);
	builder->work += builder->by_set.size;
	for (size_t i = 0; i < builder->by_set.size; i++) {
		uint32_t word = builder->by_set.words[i];
		uint32_t token = trie_node(&builder->trie, word >> 1)->token;

		if (word & 1 ? char_set_has(trie_set(&builder->trie, token), byte)
			     : is_continuation(byte))
			activate(builder, next, word >> 1);
	}
	/* The bytes of a range come one after the other, and lead to one state. */
	bytes = next->size * sizeof(uint32_t);
	if (byte && next->size == builder->previous.size &&
	    !memcmp(next->words, builder->previous.words, bytes))
		return previous;
	memcpy(builder->previous.words, next->words, bytes);
	builder->previous.size = next->size;
	return state_of(builder, next);
}

static void add_edges(struct builder *builder, struct state *state, uint32_t after_slash)
{
	uint32_t edges[256], last;

	last = state->fallback = step(builder, 0, 0);
	for (unsigned int word = 0; word < ARRAY_SIZE(builder->special); word++) {
		for (uint64_t bits = builder->special[word]; bits; bits &= bits - 1) {
			unsigned char byte = word * 64 + __builtin_ctzll(bits);
			uint32_t next = after_slash;

			if (byte != '/')
				next = last = step(builder, byte, last);
			if (next != state->fallback)
				edges[state->edge_count++] = SBX_CELL(next, byte);
		}
	}
	state->first_edge = builder->edges.size / sizeof(*edges);
	buffer_add(&builder->edges, edges, state->edge_count * sizeof(*edges));
}

static void expand(struct builder *builder, uint32_t number)
{
	const uint32_t *key = intern_get(&builder->keys, number, &builder->current.size);
	struct outcome outcome = {
		.inherited = key[0] & ~KEY_FLAGS,
		.effects[REACH_NAME] = guard_effect(key[0]),
	};
	struct state state = { .fresh = key[0] & FRESH };
	uint32_t after_slash = number;

	memcpy(builder->current.words, key, builder->current.size * sizeof(*key));
	if (state.fresh) {
		judge_fresh(builder, &outcome);
	} else {
		end_name(builder, &outcome);
		after_slash = state_of(builder, &builder->next);
	}
	state.verdict = verdict_of(builder, &outcome);
	collect_moves(builder, &outcome);
	add_edges(builder, &state, after_slash);
	buffer_add(&builder->states, &state, sizeof(state));
}

static int too_complex(struct sbx_error *err)
{
	int ret =
		error_set(err, SBX_ERR_LIMIT,
			  "the policy is too complex: its wildcards combine into too many states");

	error_hint(
		err,
		"use fewer patterns that have several wildcards, ** in the middle, or ** together with \"except\"");
	return ret;
}

static int explore(struct builder *builder, const struct policy *policy, struct sbx_error *err)
{
	const struct buffer *roots = &builder->trie.roots;

	push(&builder->next, policy_default_rights(policy) & EFFECT_DECIDED);
	memcpy(builder->next.words + 1, roots->data, roots->size);
	builder->next.size += roots->size / sizeof(uint32_t);
	state_of(builder, &builder->next);
	for (uint32_t number = 0; number < builder->keys.count; number++) {
		if (builder->keys.count > COMPILE_STATES_MAX + trie_size(&builder->trie) ||
		    builder->edges.size > COMPILE_EDGES_MAX * sizeof(uint32_t) ||
		    builder->work > COMPILE_WORK_MAX)
			return too_complex(err);
		expand(builder, number);
	}
	if (builder->keys.failed || builder->verdicts->failed || builder->states.failed ||
	    builder->edges.failed)
		return error_memory(err);
	return 0;
}

static void builder_done(struct builder *builder)
{
	trie_done(&builder->trie);
	intern_done(&builder->keys);
	buffer_done(&builder->states);
	buffer_done(&builder->edges);
	free(builder->moves);
}

int automaton_build(struct automaton *automaton, const struct policy *policy, struct sbx_error *err)
{
	auto_cleanup(builder_done) struct builder builder = { .verdicts = &automaton->verdicts };
	struct set *sets[] = { &builder.current, &builder.staying, &builder.by_set, &builder.next,
			       &builder.previous };
	auto_free uint32_t *room = NULL;
	int ret = trie_build(&builder.trie, policy, err);
	/* Before it is sorted, a set has a node once for staying and twice through its parent. */
	size_t most = 3 * (size_t)trie_size(&builder.trie) + 1;

	if (ret)
		return ret;
	room = reallocarray(NULL, most * ARRAY_SIZE(sets), sizeof(*room));
	builder.moves = reallocarray(NULL, trie_size(&builder.trie) + 1, sizeof(*builder.moves));
	if (!room || !builder.moves)
		return error_memory(err);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		sets[i]->words = room + i * most;
	ret = explore(&builder, policy, err);
	if (ret)
		return ret;
	automaton->state_count = builder.keys.count;
	automaton->edge_count = builder.edges.size / sizeof(uint32_t);
	automaton->states = (struct state *)take_ptr(&builder.states.data);
	automaton->edges = (uint32_t *)take_ptr(&builder.edges.data);
	return 0;
}

void automaton_done(struct automaton *automaton)
{
	free(automaton->states);
	free(automaton->edges);
	intern_done(&automaton->verdicts);
}
