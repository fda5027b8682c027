// SPDX-License-Identifier: MIT
#include "lib/module_line.h"

#include "base/cleanup.h"
#include "base/wasm.h"

#define BLANKS " \t"
#define SPECIAL "|&;<>()$`*?[\n"

static bool is_end(const char *line)
{
	return !line[strspn(line, BLANKS "\n")];
}

/* Copies one word to *OUT without its quotes. Returns what follows, or NULL if it needs a shell. */
static const char *copy_word(const char *at, char **out)
{
	char quote = 0;

	if (*at == '#' || *at == '~')
		return NULL;
	for (; *at && (quote || !(strchr(BLANKS, *at) || is_end(at))); at++) {
		const bool is_literal = quote == '\'', escapes = !is_literal && *at == '\\';

		if (*at == quote)
			quote = 0;
		else if (escapes && at[1] == '\n')
			at++;
		else if (escapes && at[1] && (!quote || strchr("$`\"\\", at[1])))
			*(*out)++ = *++at;
		else if (!is_literal && strchr(quote ? "$`" : SPECIAL, *at))
			return NULL;
		else if (!quote && (*at == '\'' || *at == '"'))
			quote = *at;
		else
			*(*out)++ = *at;
	}
	*(*out)++ = '\0';
	return quote ? NULL : at;
}

static const char *skip_blanks(const char *at)
{
	while (*at && (strchr(BLANKS, *at) || (at[0] == '\\' && at[1] == '\n')))
		at += *at == '\\' ? 2 : 1;
	return at;
}

int module_line_split(const char *line, bool modules_only, const char ***argv,
		      struct sbx_error *err)
{
	size_t size = strlen(line), room = size / 2 + 2, count = 0;
	auto_free const char **words = NULL;
	char *text;

	if (!modules_only && !strstr(line, WASM_SUFFIX))
		return 0;
	words = calloc(1, room * sizeof(*words) + size + 1);
	if (!words)
		return error_memory(err);
	text = (char *)(words + room);
	for (line += strspn(line, BLANKS "\n"); line && !is_end(line = skip_blanks(line));) {
		words[count++] = text;
		line = copy_word(line, &text);
	}
	/* A first word with = may set a variable. */
	if (line && count && !strchr(*words, '=') && (modules_only || wasm_has_suffix(*words)))
		*argv = take_ptr(&words);
	else if (modules_only)
		return error_set(
			err, SBX_ERR_INVALID,
			"isolation \"wasm\" has no shell: a command line may hold only a module and its arguments, plain or quoted");
	return 0;
}
