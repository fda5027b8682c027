// SPDX-License-Identifier: MIT
#include "policy/implied/loader.h"

#include <gelf.h>
#include <limits.h>
#include <string.h>

#include "policy/pattern.h"
#include "policy/rule.h"

#define PROGRAM_HEADERS_MAX 256

static const char *const usual_names[] = {
	"**/ld-linux*.so*",
	"**/ld-musl-*.so*",
	"**/ld.so",
	"**/ld-[0-9]*.so",
};

DEFINE_CLEANUP(Elf *, elf_end)

static bool read_interpreter(int fd, char path[PATH_MAX])
{
	auto_cleanup(elf_end_ptr) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	GElf_Phdr header;
	size_t count;

	if (!elf || elf_getphdrnum(elf, &count) || count > PROGRAM_HEADERS_MAX)
		return false;
	for (int i = 0; i < (int)count && gelf_getphdr(elf, i, &header); i++) {
		size_t size = header.p_filesz;

		if (header.p_type == PT_INTERP)
			return size > 1 && size <= PATH_MAX &&
			       pread(fd, path, size, (off_t)header.p_offset) == (ssize_t)size &&
			       path[0] == '/' && !path[size - 1];
	}
	return false;
}

static int add_interpreter(struct view *view, struct rule *rule, const char *program)
{
	auto_close int fd = view_open(view, program);
	auto_free char *real = NULL;
	char path[PATH_MAX];

	if (fd < 0 || !read_interpreter(fd, path))
		return 0;
	real = view_resolve(view, path);
	/* Added even if a standard loader pattern covers it: Landlock needs the path itself. */
	if (!real || !S_ISREG(view_type(view, real)))
		return 0;
	return patterns_add(&rule->patterns, &rule->pattern_count, real, NULL);
}

static int except_if_loader(struct view *view, struct rule *rule, const char *program)
{
	if (!patterns_cover(rule->patterns, rule->pattern_count, program))
		return 0;
	return patterns_add(&rule->excepts, &rule->except_count, program, NULL);
}

/* Calls VISIT for each regular file that exec.allow names exactly. */
static int visit_programs(struct resolver *resolver, struct rule *rule,
			  int (*visit)(struct view *, struct rule *, const char *))
{
	for (const struct rule *allow = resolver->policy->rules; allow < rule; allow++) {
		for (size_t i = 0; allow->kind == RULE_EXEC_ALLOW && i < allow->pattern_count;
		     i++) {
			const struct pattern *pattern = &allow->patterns[i];

			if (!pattern->glob && S_ISREG(view_type(resolver->view, pattern->prefix)) &&
			    visit(resolver->view, rule, pattern->prefix))
				return -ENOMEM;
		}
	}
	return 0;
}

int loader_add_rule(struct resolver *resolver)
{
	auto_free char *shell = view_resolve(resolver->view, "/bin/sh");
	struct rule *rule = policy_add_rule(resolver->policy, RULE_EXEC_LOADER, ORIGIN_IMPLIED,
					    "exec.allow: the dynamic loader must be named exactly");

	if (!shell)
		return view_check(resolver->view, resolver->err);
	if (!rule)
		return error_memory(resolver->err);
	if (elf_version(EV_CURRENT) == EV_NONE)
		return error_set(resolver->err, SBX_ERR_INTERNAL, "libelf is too old");
	for (size_t i = 0; i < ARRAY_SIZE(usual_names); i++)
		if (patterns_add(&rule->patterns, &rule->pattern_count, "/", usual_names[i]))
			return error_memory(resolver->err);
	if (add_interpreter(resolver->view, rule, shell) ||
	    visit_programs(resolver, rule, add_interpreter) ||
	    visit_programs(resolver, rule, except_if_loader))
		return error_memory(resolver->err);
	return 0;
}
