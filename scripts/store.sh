# shellcheck shell=bash
# Sourced, as root, by the scripts that install programs for the tests' fake home.

# Each folder of the store is a piece of this home, which a test makes in a mount namespace. Only root can enter the
# store, so no tool can work in a sandbox by way of it.
store=/var/cache/cordon-dev/tools
# shellcheck disable=SC2034 # for the scripts that source this one
home=/home/tester
tester=4242

# piece NAME FUNCTION [ARG…] has the function fill the current folder, unless it has done so with these arguments.
piece() {
	local name=$1
	shift
	[[ $(cat "$store/$name.installed" 2>/dev/null) != "$*" ]] || return 0
	echo "installing $name" >&2
	rm -rf "${store:?}/$name" "$store/$name.installed"
	mkdir "$store/$name"
	(
		cd "$store/$name" || exit
		"$@"
	)
	chown -hR "$tester:$tester" "$store/$name"
	echo "$*" >"$store/$name.installed"
}

npm_install() {
	npm install --silent --ignore-scripts --no-audit --no-fund --cache "$scratch/npm" "$@"
}

# npm_global PREFIX PACKAGE…
npm_global() {
	npm_install --global --prefix "$PWD/$1" "${@:2}"
}

umask 022
install -d -m 755 "${store%/*}"
install -d -m 700 "$store"
scratch=$(mktemp -d "$store/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
