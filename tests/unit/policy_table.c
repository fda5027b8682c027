// SPDX-License-Identifier: MIT
/* The compiler's limits, and tables from a client that cannot be trusted. */
#include "policy/limits.h"
#include "rules/table.h"
#include "support/fixture.h"
#include "tests/support/random.h"

static const char sample[] =
	"{'fs': {'read': ['/'], 'deny_read': ['/a/b*', {'path': '/**/.e?', 'except': '/c'}]},"
	" 'net': {'mode': 'host', 'allow': ['localhost:80'], 'listen': [3000]}}";

static void use_in_every_way(const uint32_t *table, uint64_t *seed)
{
	const struct sbx_table_header *header = (const void *)table;
	auto_free const char **texts = table_texts(table);
	char path[] = "/a/b/.ex/c";

	for (uint32_t rule = 1; rule <= header->text_count; rule++)
		assert_true(texts[rule] + strlen(texts[rule]) <
			    (const char *)(table + header->words));
	for (int i = 0; i < 4; i++) {
		table_lookup(table, path, sizeof(path) - 1);
		assert_true(table_blame(table, path, sizeof(path) - 1, ~0U) <= header->text_count);
		path[random_below(seed, sizeof(path))] = (char)random_below(seed, 256);
	}
}

static void damage(uint32_t *table, size_t words, uint64_t *seed)
{
	uint32_t *word = &table[random_below(seed, random_below(seed, 4) ? words : 10)];
	const uint32_t values[] = {
		0,
		UINT32_MAX,
		*word + 1,
		*word - 1,
		*word ^ 1U << random_below(seed, 32),
		SBX_CELL(random_below(seed, 12), *word & 255),
		SBX_CELL(random_below(seed, words), *word & 255),
	};

	*word = random_item(seed, values);
}

static void damaged_tables_are_refused_or_safe(void **state)
{
	struct fixture *f = *state;
	uint64_t seed = 1;
	int accepted = 0;

	use_json(f, sample);
	for (int round = 0; round < 20000; round++) {
		size_t size = round % 16 ? f->table.size : 1 + random_below(&seed, f->table.size);
		auto_free uint32_t *table = malloc(size);

		memcpy(table, f->table.data, size);
		if (size >= sizeof(struct sbx_table_header)) {
			((struct sbx_table_header *)table)->words = size / 4;
			for (int count = 1 + random_below(&seed, 6); count--;)
				damage(table, size / 4, &seed);
		}
		if (table_validate(table, size, NULL))
			continue;
		use_in_every_way(table, &seed);
		accepted++;
	}
	assert_in_range(accepted, 1000, 19000);
}

static void a_missing_verdict_denies_everything(void **state)
{
	struct fixture *f = *state;
	struct sbx_table_header *header;
	uint32_t *table;

	use_json(f, sample);
	table = (uint32_t *)f->table.data;
	header = (struct sbx_table_header *)table;
	assert_int_equal(table_lookup(table, "", 0).denied & R, 0);
	table[header->start - 1] = SBX_CELL(header->verdict_count, 0);
	assert_int_equal(table_validate(table, f->table.size, NULL), 0);
	assert_int_equal(table_lookup(table, "", 0).denied, UINT16_MAX);
}

static void no_byte_leads_into_the_header(void **state)
{
	struct fixture *f = *state;

	for (int byte = 0; byte <= '/'; byte += '/') {
		uint32_t *table;

		use_json(f, sample);
		table = (uint32_t *)f->table.data;
		table[((struct sbx_table_header *)table)->start + byte] =
			SBX_CELL(SBX_TABLE_HEADER_WORDS, byte);
		assert_fails(f, table_validate(table, f->table.size, &f->err), SBX_ERR_INVALID,
			     "a state lies in its header");
	}
}

static void sizes_cannot_wrap_around(void **state)
{
	struct fixture *f = *state;
	struct sbx_table_header *header;

	use_json(f, sample);
	header = (struct sbx_table_header *)f->table.data;
	header->net_rule_count += 1U << 31;
	assert_fails(f, table_validate((uint32_t *)header, f->table.size, &f->err), SBX_ERR_INVALID,
		     "do not follow each other");
	assert_fails(f, table_validate((uint32_t *)header, 4 * SBX_TABLE_WORDS_MAX + 4, &f->err),
		     SBX_ERR_LIMIT, "8 MiB");
}

/* Not the table's size, which depends on how the letters of the fixture's folder pack. */
static size_t count_states(const struct fixture *f)
{
	const struct sbx_table_header *header = (const void *)f->table.data;
	auto_free uint32_t *found = calloc(header->verdicts, sizeof(*found));
	auto_free bool *seen = calloc(header->verdicts, sizeof(*seen));
	size_t count = 0;

	found[count++] = header->start;
	seen[header->start] = true;
	for (size_t i = 0; i < count; i++) {
		for (int byte = 0; byte < 256; byte++) {
			uint32_t cell = ((const uint32_t *)header)[found[i] + byte];

			if (SBX_CELL_LABEL(cell) != byte || seen[SBX_CELL_VALUE(cell)])
				continue;
			seen[SBX_CELL_VALUE(cell)] = true;
			found[count++] = SBX_CELL_VALUE(cell);
		}
	}
	return count;
}

static void equal_rights_share_their_states(void **state)
{
	struct fixture *f = *state;
	size_t states;

	use_json(f, "{'fs': {'read': ['/x/[a-d]/lib']}}");
	states = count_states(f);
	use_json(f, "{'fs': {'read': ['/x/a/lib', '/x/b/lib', '/x/[cd]/lib', '/x/a/lib/more']}}");
	assert_int_equal(count_states(f), states);
	use_json(f, "{'fs': {'read': ['/x/[a-c]/lib', '/x/d/bin']}}");
	assert_true(count_states(f) > states);
}

static int try_mixed_rules(struct fixture *f, int count, bool protects_git)
{
	static const char *const keys[] = { "read", "write", "deny_read", "deny_write" };
	static const char *const forms[][2] = {
		{ "/srv/d", "/file" },	 { "src/d", "" },	 { "~/d", "" },
		{ "**/n", "" },		 { "**/*.e", "" },	 { "**/p", "_*" },
		{ "/opt/d", "/*.so" },	 { "/data/d", "/**/k" }, { "/var/d", "/*/x?" },
		{ "/mnt/d", "/[a-f]*" }, { "**/d", "/k" },
	};
	auto_buffer struct buffer json = { 0 };

	buffer_printf(&json, "{'extends': 'workspace', 'fs': {'protect_git': %s,",
		      protects_git ? "true" : "false");
	for (int key = 0; key < 4; key++) {
		buffer_printf(&json, "'%s': [", keys[key]);
		for (int i = key; i < count; i += 4)
			buffer_printf(&json, "'%s%d%s',", forms[i % ARRAY_SIZE(forms)][0], i,
				      forms[i % ARRAY_SIZE(forms)][1]);
		buffer_add_text(&json, "],");
	}
	buffer_add_text(&json, "}}");
	return try_json(f, json.data);
}

static void ten_thousand_rules_fit(void **state)
{
	struct fixture *f = *state;

	/* Git's rules multiply those that start with **, which are a third of these. */
	assert_int_equal(try_mixed_rules(f, 2000, true), 0);
	assert_int_equal(try_mixed_rules(f, POLICY_RULES_MAX, false), 0);
	assert_allowed(f, "w/a/b.e27", R | W);
	assert_denied(f, "w/a/b.e26", R);
	assert_string_equal(blame_of(f, "w/a/p27_x/y", W), "fs.deny_write: **/p27_*");
	assert_fails(f, try_mixed_rules(f, POLICY_RULES_MAX + 1, false), SBX_ERR_LIMIT,
		     "10000 rules");
}

static void an_exploding_policy_is_refused(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'fs': {'deny_read': ['*a[ab][ab]']}}");
	assert_fails(f, try_json(f, "{'fs': {'deny_read': ['*a?????????????????????????????b']}}"),
		     SBX_ERR_LIMIT, "too complex");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(damaged_tables_are_refused_or_safe),
		fixture_test(a_missing_verdict_denies_everything),
		fixture_test(no_byte_leads_into_the_header),
		fixture_test(sizes_cannot_wrap_around),
		fixture_test(equal_rights_share_their_states),
		fixture_test(ten_thousand_rules_fit),
		fixture_test(an_exploding_policy_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
