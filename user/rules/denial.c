// SPDX-License-Identifier: MIT
#include "rules/denial.h"

#include <arpa/inet.h>
#include <string.h>
#include <time.h>

#include <sbx_table.h>

#include "base/field.h"
#include "rules/floor.h"

size_t denial_size(const struct denial *denial)
{
	if (!denial->op)
		return sizeof(*denial);
	return sizeof(*denial) + strlen(denial->comm) + strlen(denial->target) +
	       strlen(denial->rule) + 3;
}

static const char *append(char **end, const char *text)
{
	const char *start = *end;

	*end = stpcpy(*end, text) + 1;
	return start;
}

void denial_copy_to(struct denial *copy, char *texts, const struct denial *denial)
{
	*copy = *denial;
	if (denial->op) {
		copy->comm = append(&texts, denial->comm);
		copy->target = append(&texts, denial->target);
		copy->rule = append(&texts, denial->rule);
	}
}

struct denial *denial_copy(const struct denial *denial)
{
	struct denial *copy = malloc(denial_size(denial));

	if (copy)
		denial_copy_to(copy, (char *)(copy + 1), denial);
	return copy;
}

bool denial_repeats(const struct denial *a, const struct denial *b)
{
	if (!a->op || !b->op)
		return a->op == b->op;
	return a->allowed == b->allowed && !strcmp(a->target, b->target) && !strcmp(a->op, b->op) &&
	       !strcmp(a->rule, b->rule) && !strcmp(a->comm, b->comm);
}

static void set_time(struct json_object *json, uint64_t time_us)
{
	time_t seconds = (time_t)(time_us / 1000000);
	char text[48];
	struct tm tm;
	size_t size = strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &tm));

	snprintf(text + size, sizeof(text) - size, ".%06uZ", (unsigned int)(time_us % 1000000));
	field_set_text(json, "time", text);
}

struct json_object *denial_json(const struct denial *denial, const struct subject *subject)
{
	struct json_object *json = json_object_new_object();

	field_set_number(json, "seq", denial->seq);
	set_time(json, denial->time_us);
	field_set_text(json, "sandbox", subject->sandbox);
	field_set_text(json, "policy", subject->policy);
	field_set_number(json, "uid", subject->uid);
	if (denial->op) {
		field_set_number(json, "pid", denial->pid);
		field_set_text(json, "comm", denial->comm);
		field_set_text(json, "op", denial->op);
		field_set_text(json, "target", denial->target);
		field_set_text(json, "rule", denial->rule);
		field_set_text(json, "verdict", denial->allowed ? "would_deny" : "deny");
	} else {
		field_set_text(json, "op", "lost");
	}
	field_set_number(json, "count", denial->count);
	return json;
}

const char *denial_missing_grant(unsigned int rights)
{
	if (rights & SBX_RIGHT_SHARE)
		return "a hard link into a store of packages: replace the file instead";
	if (rights & SBX_RIGHT_POINT)
		return "fs.protect_git: no symlinks in a git folder";
	if (rights & SBX_RIGHT_WRITE)
		return "no grant: fs.write";
	if (rights & SBX_RIGHT_READ)
		return "no grant: fs.read";
	return rights & SBX_RIGHT_UNIX ? "no grant: net.unix" : "no grant: exec.allow";
}

static const char *const fixed_rules[SBX_REASON_COUNT] = {
	[SBX_REASON_MOVE] = "link or rename: the rules differ at the new name",
	[SBX_REASON_MEMFD] = "no grant: exec.allow",
	[SBX_REASON_BLOCK_DEVICE] = FLOOR_RULE_BLOCK_DEVICE,
	[SBX_REASON_DEVICE] = FLOOR_RULE_DEVICE,
	[SBX_REASON_KERNEL_FS] = FLOOR_RULE_KERNEL_FS,
	[SBX_REASON_FOREIGN_PROC] = "floor: another /proc",
	[SBX_REASON_PIPE] = "floor: a pipe reopens only as it is held",
	[SBX_REASON_SOCKET_KIND] = "floor: only TCP, UDP and unix sockets",
	[SBX_REASON_AGENT_SOCKET] = "floor: the agent's socket",
	[SBX_REASON_SIGNAL] = "floor: signals to processes outside",
	[SBX_REASON_TRACE] = "floor: tracing processes outside",
	[SBX_REASON_UNREACHABLE] = "path: outside the sandbox's root",
	[SBX_REASON_TOO_LONG] = "path: longer than PATH_MAX",
	[SBX_REASON_UNSTABLE] = "path: kept changing while it was checked",
};

const char *denial_fixed_rule(unsigned int reason)
{
	if (reason >= SBX_REASON_COUNT || !fixed_rules[reason])
		return DENIAL_UNKNOWN_RULE;
	return fixed_rules[reason];
}

const char *denial_missing_address(unsigned int op)
{
	return op == SBX_OP_LISTEN ? DENIAL_NO_GRANT "net.listen" : DENIAL_NO_GRANT "net.allow";
}

const char *denial_address(char out[DENIAL_ADDRESS_SIZE], const void *address, uint16_t port)
{
	char text[INET6_ADDRSTRLEN];
	struct in6_addr copy;

	memcpy(&copy, address, sizeof(copy));
	if (IN6_IS_ADDR_V4MAPPED(&copy))
		snprintf(out, DENIAL_ADDRESS_SIZE, "%s:%u",
			 inet_ntop(AF_INET, &copy.s6_addr32[3], text, sizeof(text)), port);
	else
		snprintf(out, DENIAL_ADDRESS_SIZE, "[%s]:%u",
			 inet_ntop(AF_INET6, &copy, text, sizeof(text)), port);
	return out;
}

const char *denial_op_name(unsigned int op)
{
	static const char *const names[] = {
		"read", "write", "exec", "connect", "listen", "other"
	};

	return names[op < SBX_OP_OTHER ? op : SBX_OP_OTHER];
}

enum sbx_op denial_op_parse(const char *name)
{
	enum sbx_op op = SBX_OP_READ;

	while (op < SBX_OP_OTHER && strcmp(name, denial_op_name(op)) != 0)
		op++;
	return op;
}

/* A rule that sbx implies gives its reason in brackets. */
enum sbx_cause denial_cause(const char *rule, const char **missing)
{
	bool lacks_grant = !strncmp(rule, DENIAL_NO_GRANT, strlen(DENIAL_NO_GRANT));

	*missing = lacks_grant ? rule + strlen(DENIAL_NO_GRANT) : NULL;
	if (lacks_grant)
		return SBX_CAUSE_NO_GRANT;
	if (strstr(rule, " ("))
		return SBX_CAUSE_FIXED;
	return strstr(rule, ".deny") || strstr(rule, "fs.keep: ") ? SBX_CAUSE_DENY
								  : SBX_CAUSE_FIXED;
}
