// SPDX-License-Identifier: MIT
#include "base/jsonc.h"

#include "support/fixture.h"
#include "tests/support/random.h"

static const struct jsonc_field fields[] = {
	{ "text", JSONC_STRING },
	{ "count", JSONC_INTEGER },
	{ "ratio", JSONC_NUMBER },
	{ "flag", JSONC_BOOLEAN },
	{ "list", JSONC_LIST, JSONC_STRING },
	{ "inner", JSONC_OBJECT, .fields = fields },
	{ 0 },
};

static const char messy[] =
	"\xef\xbb\xbf// top\r\n"
	"{ /* two\r\nlines */ \"text\": \"a//b/*\\u00e9\\ud83d\\ude00\\\"\",\r\n"
	"\t\"list\": [\"é\", // why\r\n\"b\",],\r\n"
	"\"inner\": {\"ratio\": 1.5e0, \"count\": -3, \"flag\": true,},\r\n"
	"} // end";

static void reads_files_as_people_save_them(void **state)
{
	auto_json struct json_object *root = NULL;

	assert_int_equal(jsonc_parse("f", messy, strlen(messy), fields, &root, NULL), 0);
	assert_string_equal(
		json_object_to_json_string_ext(root, JSON_C_TO_STRING_NOSLASHESCAPE),
		"{\"text\":\"a//b/*é😀\\\"\",\"list\":[\"é\",\"b\"],\"inner\":{\"ratio\":1.5,\"count\":-3,\"flag\":true}}");
	assert_int_equal(jsonc_line(jsonc_item(jsonc_get(root, "list"), 1)), 5);
	assert_int_equal(jsonc_line(jsonc_get(jsonc_get(root, "inner"), "ratio")), 6);
}

static void expect_refusal(const char *text, size_t size, const char *message)
{
	struct json_object *root = NULL;
	struct sbx_error err;

	assert_int_equal(jsonc_parse("f", text, size, fields, &root, &err), -EINVAL);
	assert_contains(err.message, message);
	assert_null(root);
}

static void names_the_place_and_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "f:1: expected a value, but the file ends" },
		{ "[]", "f:1: expected an object, not a list" },
		{ "{} {}", "expected the end of the file" },
		{ "{\n\"inner\": {\n\"cuont\": 1}}",
		  "f:3: inner.cuont: unknown key; did you mean \"count\"?" },
		{ "{\"flag\": true,\n\"fl\\u0061g\": true}",
		  "f:2: flag: duplicate key; it is also on line 1" },
		{ "{\"count\": \"1\"}", "count: expected a whole number, not a string" },
		{ "{\"count\": 1.5}", "expected a whole number, not a fraction" },
		{ "{\"text\": null}", "expected a string, not null" },
		{ "{\"list\": [[]]}", "list: expected a string, not a list" },
		{ "{\"list\": [,]}", "expected a value, not ','" },
		{ "{\"list\": [\"a\" \"b\"]}", "expected ',' or ']'" },
		{ "{\"ratio\": NaN}", "expected a value, not 'N'" },
		{ "{\"ratio\": -Infinity}", "not a valid number" },
		{ "{\"ratio\": 1e999}", "too large" },
		{ "{\"count\": 012}", "not a valid number" },
		{ "{\"count\": 99999999999999999999}", "too many digits" },
		{ "{\"flag\": TRUE}", "expected a value" },
		{ "{'text': 1}", "double quotes" },
		{ "{\"text\\u0000x\": \"\"}", "\\u0000" },
		{ "{\"text\": \"\\ud83d\"}", "surrogate" },
		{ "{\"text\": \"C:\\dir\"}", "invalid escape" },
		{ "{\"text\": \"caf\xe9\"}", "not valid UTF-8" },
		{ "{\"text\": \"a\n}", "f:1: text: a string lacks its closing quote" },
		{ "{\n/* open\n\n", "f:2: this comment never ends" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_refusal(cases[i][0], strlen(cases[i][0]), cases[i][1]);
	expect_refusal("{}\0x", 4, "the byte 0x00");
	expect_refusal("\xff\xfe{\0}\0", 6, "UTF-16");
	expect_refusal("\0{\0}", 4, "UTF-16");
}

static void refuses_deep_nesting(void **state)
{
	auto_buffer struct buffer text = { 0 };

	for (int i = 0; i < 10000; i++)
		buffer_add_text(&text, "{\"inner\":");
	expect_refusal(text.data, text.size, "nested more than 16 deep");
}

static void survives_damage(void **state)
{
	uint64_t seed = 1;
	int accepted = 0;

	for (int round = 0; round < 5000; round++) {
		size_t size = round % 2 ? strlen(messy) : 1 + random_below(&seed, strlen(messy));
		auto_json struct json_object *root = NULL;
		auto_free char *text = malloc(size);
		int ret;

		memcpy(text, messy, size);
		text[random_below(&seed, size)] = messy[random_below(&seed, sizeof(messy))];
		ret = jsonc_parse("f", text, size, fields, &root, NULL);
		assert_int_equal(ret, root ? 0 : -EINVAL);
		accepted += !ret;
	}
	assert_in_range(accepted, 100, 2500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_files_as_people_save_them),
		cmocka_unit_test(names_the_place_and_the_cause),
		cmocka_unit_test(refuses_deep_nesting),
		cmocka_unit_test(survives_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
