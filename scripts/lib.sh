# shellcheck shell=bash
# Sourced by the other scripts. It moves to the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The Debian packages that the tests and the benchmarks run.
packages=(
	acl attr bubblewrap busybox-static bzip2 cargo chromium curl dbus-bin dbus-daemon default-jdk-headless dpkg-dev
	e2fsprogs fakeroot fish gcc gdb git git-lfs gnome-keyring iproute2 jq less libc6-dev libcap2-bin libseccomp-dev libsecret-tools
	make man-db maven musl-tools nodejs npm openssh-client pkg-config postgresql procps python3 python3-pip python3-venv runc runsc
	gpg gpg-agent pinentry-curses sqlite3 strace tmux util-linux vim xz-utils zsh zstd
)

# Downloads are kept here, outside the checkout.
# shellcheck disable=SC2034 # for the scripts that source this one
downloads=${XDG_CACHE_HOME:-$HOME/.cache}/cordon-dev

# The tests run Codex both as an agent and as a caller of cordon-bwrap.
# shellcheck disable=SC2034
codex=@openai/codex@0.177.3

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# apt_get [ARG…] waits its turn. The scripts run side by side, and apt fails at once if another holds its locks.
apt_get() {
	as_root flock /etc/apt env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# install_packages [NAME…] installs those that are missing; by default, of the list above.
install_packages() {
	(($#)) || set -- "${packages[@]}"
	command -v apt-get >/dev/null || die "this needs Debian or Ubuntu, to install: $*"
	local present name missing=()
	# What a package provides counts too: Node's own nodejs holds npm, and conflicts with Debian's.
	present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed//p' | tr ',\n' '  ')
	for name; do
		[[ $present == *" $name "* ]] || missing+=("$name")
	done
	((${#missing[@]})) || return 0
	echo "installing ${missing[*]}" >&2
	apt_get update
	apt_get install --no-install-recommends "${missing[@]}" >/dev/null
}

# tally shortens the output of "go test -v", and fails unless tests ran and all of them passed.
# It is not written in awk because Debian's holds lines back.
tally() {
	local line passed=0 failed=0 skipped=0
	while IFS= read -r line; do
		line=${line%$'\r'}
		case ${line#"${line%%[! ]*}"} in
		'--- PASS: '*) ((++passed)) && continue ;;
		'--- FAIL: '*) ((++failed)) ;;
		'--- SKIP: '*) ((++skipped)) ;;
		'=== RUN '* | '=== PAUSE '* | '=== CONT '* | PASS | *'[no test files]') continue ;;
		esac
		printf '%s\n' "$line"
	done
	echo "$passed passed, $failed failed, $skipped skipped"
	((passed && !failed && !skipped))
}
