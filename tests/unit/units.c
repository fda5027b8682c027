// SPDX-License-Identifier: MIT
#include "base/units.h"

#include "support/fixture.h"

struct example {
	const char *text;
	uint64_t value; /* 0 if it is refused */
};

static void check(int (*parse)(const char *, uint64_t *, struct sbx_error *),
		  const struct example *examples)
{
	for (; examples->text; examples++) {
		struct sbx_error err = { 0 };
		uint64_t value = 0;

		assert_int_equal(parse(examples->text, &value, &err),
				 examples->value ? 0 : -EINVAL);
		assert_int_equal(value, examples->value);
		if (!value)
			assert_contains(err.message, examples->text);
	}
}

static void durations(void **state)
{
	static const struct example examples[] = {
		{ "250ms", 250 },
		{ "1.5s", 1500 },
		{ "10m", 600000 },
		{ "2h", 7200000 },
		{ "1d", 86400000 },
		{ "30", 30000 },
		{ "0.1", 100 },
		{ ".5 s", 500 },
		{ "0.29999999999999999", 300 },
		{ "" },
		{ "0" },
		{ "0.1ms" },
		{ "-1s" },
		{ "1e3" },
		{ "s" },
		{ "1.s" },
		{ "1x" },
		{ "1m30s" },
		{ "1 " },
		{ "nan" },
		{ "40000d" },
		{ "18446744073709551617ms" },
		{ 0 },
	};

	check(units_parse_duration, examples);
}

static void sizes(void **state)
{
	static const struct example examples[] = {
		{ "128K", 128 << 10 },
		{ "1.5G", 3ULL << 29 },
		{ "2GiB", 2ULL << 30 },
		{ "512MB", 512 << 20 },
		{ "512 mb", 512 << 20 },
		{ "1t", 1ULL << 40 },
		{ "7", 7 },
		{ "7B", 7 },
		{ "" },
		{ "0K" },
		{ "-1" },
		{ "1iB" },
		{ "1KK" },
		{ "G" },
		{ "0x10" },
		{ "16777216T" },
		{ "99999999999999999999999" },
		{ 0 },
	};

	check(units_parse_size, examples);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations),
		cmocka_unit_test(sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
