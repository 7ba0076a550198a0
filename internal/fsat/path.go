package fsat

import "strings"

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}
