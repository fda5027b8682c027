// SPDX-License-Identifier: MIT
/* The settings of @anthropic-ai/sandbox-runtime, as they work on Linux. */
#include "author/import.h"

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
#define OWN_PROXY "traffic would bypass it; proxy.upstream in sbxd's config chains to a proxy"

static void reads(struct setting *setting)
{
	import_reads(setting, "allowRead", true);
}

static void writes(struct setting *setting)
{
	import_writes(setting, setting->known->name[0] == 'd', true);
}

static void domains(struct setting *setting)
{
	import_domains(setting, setting->known->name[0] == 'd', false);
}

static void all_sockets(struct setting *setting)
{
	if (json_object_get_boolean(setting->value))
		import_append(setting->import, "net", "unix", json_object_new_string("/"));
}

static const struct key filesystem[] = {
	{ "denyRead", LIST, reads, "fs.deny_read" },
	{ "allowRead", LIST, reads, "exceptions to the denies that it lies in" },
	{ "allowWrite", LIST, writes, "fs.write" },
	{ "denyWrite", LIST, writes, "fs.deny_write" },
	{ "allowGitConfig", FLAG, import_git_config, "fs.allow_git_config" },
	LEFT_OUT("disabled", "the file rules hold all the same"),
	{ NULL },
};

static const struct key network[] = {
	{ "allowedDomains", LIST, domains, "net.allow" },
	{ "deniedDomains", LIST, domains, "net.deny" },
	{ "deniedResolvedAddresses", LIST, domains, "net.deny" },
	{ "allowUnixSockets", LIST, import_sockets, "net.unix" },
	{ "allowAllUnixSockets", FLAG, all_sockets, "net.unix" },
	{ "allowLocalBinding", FLAG, import_local_binding },
	{ "strictAllowlist", .text = "the list is always strict", .fate = FATE_KEPT },
	LEFT_OUT("deniedDomainReasons", "a refusal names its rule instead"),
	LEFT_OUT("allowMachLookup", ELSEWHERE),
	NO_EQUIVALENT("httpProxyPort", OWN_PROXY),
	NO_EQUIVALENT("socksProxyPort", OWN_PROXY),
	NO_EQUIVALENT("mitmProxy", OWN_PROXY),
	NO_EQUIVALENT("parentProxy", OWN_PROXY),
	NO_EQUIVALENT("tlsTerminate", "sbx does not decrypt traffic"),
	{ NULL },
};

static const struct key keys[] = {
	{ "filesystem", json_type_object, .keys = filesystem },
	{ "network", json_type_object, .keys = network },
	NO_EQUIVALENT("credentials",
		      "sbx does not mask them; see fs.deny_read and the secrets of net.http"),
	LEFT_OUT("ignoreViolations", "every denial is reported"),
	LEFT_OUT("enableWeakerNestedSandbox", "there is no weaker mode"),
	LEFT_OUT("mandatoryDenySearchDepth", "the preset srt protects every depth"),
	LEFT_OUT("enableWeakerNetworkIsolation", ELSEWHERE),
	LEFT_OUT("allowAppleEvents", ELSEWHERE),
	LEFT_OUT("allowPty", ELSEWHERE),
	LEFT_OUT("windows", ELSEWHERE),
	LEFT_OUT("git", "files keep their real owners"),
	LEFT_OUT("ripgrep", OWN_PROGRAMS),
	LEFT_OUT("seccomp", OWN_PROGRAMS),
	LEFT_OUT("bwrapPath", OWN_PROGRAMS),
	LEFT_OUT("socatPath", OWN_PROGRAMS),
	LEFT_OUT("javaAgentJarPath", OWN_PROGRAMS),
	{ NULL },
};

static void begin(struct import *import, struct json_object *settings)
{
	import_append(import, NULL, "extends", json_object_new_string("srt"));
	import_note(import, FATE_KEPT, "(mandatory denies)", "%s",
		    "as the preset srt; `sbxctl policy check` shows which of them this host holds");
}

const struct format format_srt = { keys, begin };
