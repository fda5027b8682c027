# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# TAP output for the tests of the scripts.

count=0

# Usage: expect NAME STATUS PATTERN COMMAND...
# Passes if the command exits with STATUS and all that it prints matches the glob PATTERN.
expect() {
	local name=$1 wanted=$2 pattern=$3 output status=0

	shift 3
	output=$("$@" 2>&1) || status=$?
	count=$((count + 1))
	# shellcheck disable=SC2053 # The pattern is a glob.
	if [[ $status == "$wanted" && $output == $pattern ]]; then
		echo "ok $count - $name"
		return
	fi
	echo "not ok $count - $name"
	printf '%s\n' "wanted status $wanted and: $pattern" "got status $status and: $output" |
		sed 's/^/# /'
}

plan() {
	echo "1..$count"
}
