// SPDX-License-Identifier: MIT
#include "base/units.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Far above any real use, and low enough that callers can scale the result to nanoseconds. */
#define DURATION_MS_MAX (36500ULL * 86400000)
#define SIZE_BYTES_MAX (1ULL << 60)

struct number {
	uint64_t whole; /* UINT64_MAX if it is too large */
	double fraction;
};

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* Returns the unit that follows the number, or NULL. strtod() would follow the locale. */
static const char *read_number(const char *text, struct number *out)
{
	double place = 1;

	*out = (struct number){ 0 };
	if (!is_digit(*text) && *text != '.')
		return NULL;
	for (; is_digit(*text); text++)
		out->whole =
			out->whole > SIZE_BYTES_MAX ? UINT64_MAX : out->whole * 10 + (*text - '0');
	if (*text == '.') {
		if (!is_digit(*++text))
			return NULL;
		for (; is_digit(*text); text++) {
			place /= 10;
			out->fraction += place * (*text - '0');
		}
	}
	return text + (*text == ' ' && text[1]);
}

static int scale(const char *text, const struct number *number, uint64_t unit, uint64_t max,
		 uint64_t *out, struct sbx_error *err)
{
	double part = number->fraction * (double)unit + 0.5;
	uint64_t value = number->whole * unit + (uint64_t)part;

	if (number->whole > max / unit || value > max)
		return error_set(err, SBX_ERR_INVALID, "\"%.64s\" is too large", text);
	if (!value)
		return error_set(err, SBX_ERR_INVALID,
				 "\"%.64s\" is too small: it must be above zero", text);
	*out = value;
	return 0;
}

int units_parse_duration(const char *text, uint64_t *ms, struct sbx_error *err)
{
	static const struct {
		const char *name;
		uint64_t ms;
	} units[] = {
		{ "ms", 1 },	{ "", 1000 },	  { "s", 1000 },
		{ "m", 60000 }, { "h", 3600000 }, { "d", 86400000 },
	};
	struct number number;
	const char *unit = read_number(text, &number);

	for (size_t i = 0; unit && i < sizeof(units) / sizeof(units[0]); i++)
		if (!strcmp(unit, units[i].name))
			return scale(text, &number, units[i].ms, DURATION_MS_MAX, ms, err);
	return error_set(err, SBX_ERR_INVALID,
			 "\"%.64s\" is not a duration such as 250ms, 30s, 10m, 2h or 1d", text);
}

int units_parse_size(const char *text, uint64_t *bytes, struct sbx_error *err)
{
	static const char letters[] = "KkMmGgTt";
	struct number number;
	const char *unit = read_number(text, &number);
	const char *letter = unit && *unit ? strchr(letters, *unit) : NULL;
	unsigned int shift = letter ? ((letter - letters) / 2 + 1) * 10 : 0;

	if (letter)
		unit++;
	if (unit && (!*unit || !strcasecmp(unit, "B") || (letter && !strcasecmp(unit, "iB"))))
		return scale(text, &number, 1ULL << shift, SIZE_BYTES_MAX, bytes, err);
	return error_set(err, SBX_ERR_INVALID, "\"%.64s\" is not a size such as 128K, 512M or 2G",
			 text);
}
