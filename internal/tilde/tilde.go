// Package tilde expands the ~ at the start of a path in a profile, a flag or one of cordon's lists.
// ~user is a name like any other. Packages git and commands follow git's and the shell's own rules instead.
package tilde

import "strings"

// Starts reports whether a path starts at the home.
func Starts(path string) bool { return path == "~" || strings.HasPrefix(path, "~/") }

// Expand returns the path with home in the place of its ~, if it has one. It does not clean the path,
// since ".." after a link does not lead back.
func Expand(path, home string) string {
	if Starts(path) {
		return home + path[1:]
	}
	return path
}
