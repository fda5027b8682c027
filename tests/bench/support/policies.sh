# shellcheck shell=bash
# SPDX-License-Identifier: MIT

# Usage: write_mixed_policy COUNT
# Writes COUNT.json, whose rules are in turn a grant, a denied path, a denied name and a denied suffix.
write_mixed_policy() {
	local i lists=('"/"' '' '' '') patterns

	for ((i = 1; i < $1 - 1; i++)); do
		patterns=("/srv/data$i" "/home/dev/app$i/deploy" "/**/secret$i" "/**/*.key$i")
		lists[i % 4]+="${lists[i % 4]:+, }\"${patterns[i % 4]}\""
	done
	printf '{"fs": {"write": ["."], "read": [%s], "deny_write": [%s], "deny_read": [%s, %s]}}\n' \
		"${lists[@]}" >"$1.json"
}

# Writes a policy that adds 15 deny globs to the default preset.
write_glob_policy() {
	local globs

	printf -v globs '"**/%s", ' '.env*' '*.pem' '*.key' '*.p12' '*.pfx' '*.jks' '*.kdbx' '*.tfstate' \
		'id_rsa*' 'id_ed25519*' 'secrets.*' 'credentials*' .netrc .npmrc .pypirc
	printf '{"extends": ["workspace"], "fs": {"deny_read": [%s]}}\n' "$globs" >"$1"
}

# Usage: write_narrowed_policy COUNT
# Writes withinCOUNT.json, which allows COUNT hosts. It is within a policy that has an entry for each,
# in turn the same name and a wildcard.
write_narrowed_policy() {
	local i own=() other=() starts=(api '*') IFS=,
	local policy='{"extends": "workspace", "net": {"allow": [%s]}'

	for ((i = 0; i < $1; i++)); do
		own+=("\"api.host$i.test\"")
		other+=("\"${starts[i % 2]}.host$i.test\"")
	done
	# shellcheck disable=SC2059 # It is a format.
	printf "$policy, \"within\": $policy}}\n" "${own[*]}" "${other[*]}" >"within$1.json"
}
