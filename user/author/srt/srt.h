/* SPDX-License-Identifier: MIT */
/* The converters for the keys of @anthropic-ai/sandbox-runtime, as those work on Linux. */
#ifndef SBX_AUTHOR_SRT_SRT_H
#define SBX_AUTHOR_SRT_SRT_H

#include "author/import_place.h"
#include "base/jsonc.h"

static inline struct json_object *srt_get(const struct import *import, const char *section,
					  const char *key)
{
	return jsonc_get(jsonc_get(import->settings, section), key);
}

/* grants.c */
void srt_allow_read(struct setting *setting);
void srt_allow_write(struct setting *setting);
void srt_deny_write(struct setting *setting);
/* Reads an item of allowWrite or allowRead, and returns whether the policy has it. */
bool srt_grant_counts(struct place *place, const struct import *import, const char *source,
		      bool writes);
/* Whether PATH lies in an item of allowWrite that the policy has. */
bool srt_is_writable(const struct import *import, const char *path);
/* Notes it if the path starts with a variable, which srt does not expand. */
void srt_note_variable(struct setting *setting, const struct place *place);

/* denies.c */
void srt_deny_read(struct setting *setting);
/* Adds the deny for one path, with the exceptions that allowRead and allowWrite make. */
void srt_deny_reading(struct setting *setting, const char *source);

/* network.c */
void srt_allowed_domains(struct setting *setting);
void srt_denied_domains(struct setting *setting);
void srt_denied_addresses(struct setting *setting);
void srt_http_proxy(struct setting *setting);
void srt_socks_proxy(struct setting *setting);
void srt_sockets(struct setting *setting);
void srt_all_sockets(struct setting *setting);
/* Whether srt takes TEXT for an item of allowedDomains. */
bool srt_is_domain(const char *text);

/* credentials.c */
void srt_credential_files(struct setting *setting);
void srt_credential_variables(struct setting *setting);

#endif
