// SPDX-License-Identifier: MIT
/* The settings of @anthropic-ai/sandbox-runtime, as they work on Linux. */
#include "author/srt/srt.h"
#include "base/field.h"
#include "policy/limits.h"

#define LIST json_type_array
#define FLAG json_type_boolean
#define LEFT_OUT(name, why)                                   \
	{                                                     \
		name, .text = (why), .fate = FATE_UNSUPPORTED \
	}
#define NO_EQUIVALENT(name, why)                          \
	{                                                 \
		name, .text = (why), .fate = FATE_REFUSED \
	}
#define ELSEWHERE "it has no effect on Linux"
#define OWN_PROGRAMS "it is about srt's own programs"
#define NO_SIGNING "sbx does not sign requests for AWS"
#define OWN_PROXY "traffic would bypass it; proxy.upstream in sbxd's config chains to a proxy"

static void decrypt(struct setting *setting)
{
	setting_note(setting, FATE_CHANGED, NULL,
		     "sbx decrypts only for the hosts of secrets, with an authority of its own");
}

static void search_depth(struct setting *setting)
{
	int64_t depth = json_object_get_int64(setting->value);

	if (depth < 1 || depth > PROTECT_DEPTH_MAX)
		setting_note(setting, FATE_REFUSED, NULL, "expected a number from 1 to 10");
	else
		import_set(setting->import, "fs", "protect_depth", json_object_get(setting->value));
}

static const struct key filesystem[] = {
	{ "denyRead", LIST, srt_deny_read, "fs.deny_read" },
	{ "allowRead", LIST, srt_allow_read, "exceptions to the denies that it lies in" },
	{ "allowWrite", LIST, srt_allow_write, "fs.write" },
	{ "denyWrite", LIST, srt_deny_write, "fs.deny_write" },
	{ "allowGitConfig", FLAG, import_git_config, "fs.allow_git_config" },
	LEFT_OUT("disabled", "the file rules hold all the same"),
	{ NULL },
};

static const struct key network[] = {
	{ "allowedDomains", LIST, srt_allowed_domains, "net.allow" },
	{ "deniedDomains", LIST, srt_denied_domains, "net.deny" },
	{ "deniedResolvedAddresses", LIST, srt_denied_addresses, "net.deny" },
	{ "allowUnixSockets", LIST, srt_sockets, "net.unix" },
	{ "allowAllUnixSockets", FLAG, srt_all_sockets, "net.unix" },
	{ "allowLocalBinding", .text = "on Linux, a command can always listen on its own loopback",
	  .fate = FATE_KEPT },
	{ "strictAllowlist", .text = "the list is always strict", .fate = FATE_KEPT },
	LEFT_OUT("deniedDomainReasons", "a refusal names its rule instead"),
	LEFT_OUT("allowMachLookup", ELSEWHERE),
	{ "httpProxyPort", json_type_int, srt_http_proxy, "net.allow and the proxy variables" },
	{ "socksProxyPort", json_type_int, srt_socks_proxy, "net.allow and SOCKS_PROXY" },
	NO_EQUIVALENT("mitmProxy", OWN_PROXY),
	NO_EQUIVALENT("parentProxy", OWN_PROXY),
	{ "tlsTerminate", json_type_object, decrypt },
	{ NULL },
};

static const struct key credentials[] = {
	{ "files", LIST, srt_credential_files, "fs.deny_read", .of_objects = true },
	{ "envVars", LIST, srt_credential_variables, "variables that are not passed",
	  .of_objects = true },
	LEFT_OUT("allowPlaintextInject", "a secret is never sent in plain HTTP"),
	LEFT_OUT("awsPairs", NO_SIGNING),
	LEFT_OUT("sigv4", NO_SIGNING),
	{ NULL },
};

static const struct key keys[] = {
	{ "filesystem", json_type_object, .keys = filesystem },
	{ "network", json_type_object, .keys = network },
	{ "credentials", json_type_object, .keys = credentials },
	LEFT_OUT("ignoreViolations", "every denial is reported"),
	LEFT_OUT("enableWeakerNestedSandbox", "there is no weaker mode"),
	{ "mandatoryDenySearchDepth", json_type_int, search_depth, "fs.protect_depth" },
	LEFT_OUT("enableWeakerNetworkIsolation", ELSEWHERE),
	LEFT_OUT("allowAppleEvents", ELSEWHERE),
	LEFT_OUT("allowPty", ELSEWHERE),
	LEFT_OUT("windows", ELSEWHERE),
	LEFT_OUT("git", "set safe.directory in your own settings for git"),
	LEFT_OUT("ripgrep", OWN_PROGRAMS),
	LEFT_OUT("seccomp", OWN_PROGRAMS),
	LEFT_OUT("bwrapPath", OWN_PROGRAMS),
	LEFT_OUT("socatPath", OWN_PROGRAMS),
	LEFT_OUT("javaAgentJarPath", OWN_PROGRAMS),
	{ NULL },
};

static int begin(struct import *import, struct sbx_error *err)
{
	struct policy_request request = { .workspace = import->workspace };

	import_append(import, NULL, "extends", json_object_new_string("srt"));
	import_note(
		import, FATE_CHANGED, "(defaults)", "%s",
		"/tmp/claude, ~/.npm/_logs and ~/.claude/debug are not writable unasked, and a TLS hello must name an allowed host");
	import_note(
		import, FATE_CHANGED, "(mandatory denies)", "%s",
		"as the preset srt, which also covers files that git ignores, and empty folders");
	import_note(
		import, FATE_CHANGED, "(defaults)", "%s",
		"what allowWrite names, and the folders above it, cannot be moved or made again");
	/* srt mounts an empty folder in the place of an absent .claude. */
	import_append(import, "fs", "keep", json_object_new_string("$WORKSPACE/.claude"));
	import_set(import, "net", "direct", json_object_new_boolean(false));
	if (!json_object_get_boolean(srt_get(import, "network", "allowAllUnixSockets")))
		import_set(import, "net", "own_sockets", json_object_new_boolean(false));
	request.reference = json_text(import->policy);
	if (import->notes.failed || !request.reference)
		return error_memory(err);
	return policy_resolve(&request, &import->base, err);
}

const struct format format_srt = { keys, begin };
