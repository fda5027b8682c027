# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154 # The caller sets work and suite.
#
# For scripts that download packages of the Debian release $suite without installing them. They give
# a scratch folder in $work, and a function "unavailable" that ends them with a reason. They may
# also set $architecture.
architecture=amd64

# Prints an apt source for suite $2, with the mirror and keyring of the first of this machine's
# sources whose suite matches $1.
source_like() {
	local uri suite entry keyring
	# shellcheck disable=SC2016 # apt expands these fields.
	while read -r uri suite entry; do
		[[ $suite =~ ^($1)$ ]] || continue
		keyring=$(sed -nE '/^\s*#/d; s/.*signed-by[:=]\s*(\/[^] ]+).*/\1/Ip' "${entry%:*}" |
			grep -m1 debian-archive) || true
		echo "deb [arch=$architecture target=Packages${keyring:+ signed-by=$keyring}] $uri $2 main"
		return
	done < <(apt-get indextargets --no-release-info \
		--format '$(REPO_URI) $(RELEASE) $(SOURCESENTRY)' 'Created-By: Packages' |
		sort -s -k3,3 | awk '$1 ~ /debian/ { print; next } { rest = rest $0 "\n" }
			END { printf "%s", rest }')
}

# Gives apt a state of its own, so that the machine's sources and lists stay as they are.
apt_prepare() {
	local releases='bookworm|trixie|forky|sid|(old)*stable|testing|unstable'

	command -v apt-get >/dev/null || unavailable "this machine has no apt"
	mkdir -p "$work"/apt/{lists/partial,cache,empty}
	touch "$work/apt/status"
	source_like "$releases" "$suite" >"$work/apt/sources.list"
	[[ -s $work/apt/sources.list ]] || unavailable "apt has no Debian mirror configured"
	if [[ $suite != *-backports ]]; then
		source_like "($releases)-security" "$suite-security" >>"$work/apt/sources.list"
	fi
	cat >"$work/apt/conf" <<-CONF
		Dir::Etc::SourceList "$work/apt/sources.list";
		Dir::Etc::SourceParts "$work/apt/empty";
		Dir::Etc::Preferences "$work/apt/status";
		Dir::Etc::PreferencesParts "$work/apt/empty";
		Dir::State::Lists "$work/apt/lists";
		Dir::State::Status "$work/apt/status";
		Dir::Cache "$work/apt/cache";
		APT::Architecture "$architecture";
		APT::Architectures "$architecture";
		APT::Sandbox::User "$(id -un)";
		Acquire::Retries "2";
		#clear APT::Default-Release;
		#clear APT::Update::Pre-Invoke;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	CONF
	apt-get -c "$work/apt/conf" update --error-on=any >"$work/apt.log" 2>&1 ||
		unavailable "the package lists of $suite cannot be read"
}

# Downloads exactly these packages, and unpacks them into $work/tree, which has a merged /usr.
apt_unpack() {
	local deb

	(cd "$work" && apt-get -c apt/conf download "$@") >"$work/apt.log" 2>&1 ||
		unavailable "a package cannot be fetched"
	mkdir -p "$work"/tree/usr/{bin,sbin,lib}
	ln -s usr/bin usr/sbin usr/lib "$work/tree"
	for deb in "$work"/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$work/tree"
	done
}
