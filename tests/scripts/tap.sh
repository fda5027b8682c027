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

# Each part numbers its results from 1.
renumber() {
	local line

	while IFS= read -r line; do
		if [[ $line =~ ^((not )?ok )[0-9]+(.*) ]]; then
			count=$((count + 1))
			line=${BASH_REMATCH[1]}$count${BASH_REMATCH[3]}
		fi
		printf '%s\n' "$line"
	done
	plan
}

# Usage: run_parts LOG PART...
# Runs each function test_PART, and fails unless all of their results are good.
run_parts() {
	local log=$1 part status=0

	shift
	for part; do
		"test_$part" &
		wait $! || echo "not ok 0 - $part ended with status $?"
		echo "# $SECONDS s"
	done | renumber | tee "$log" || status=$?
	scripts/tap-judge "$status" <"$log" | tail -n 1 | sed 's/^/# /'
}
