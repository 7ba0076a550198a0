package git

import (
	"slices"
	"strings"
	"unicode"
)

// The kinds of value that settings and state files may hold.

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
	// schemes are the transports that git ships. Any other runs git-remote-SCHEME.
	schemes = "https http ssh git file ftps ftp git+ssh ssh+git"
)

// oneOf reports whether word is in a list that white space separates.
func oneOf(list, word string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// without returns those of items that known lacks.
func without(items, known []string) []string {
	known = slices.Sorted(slices.Values(known))
	return slices.DeleteFunc(items, func(item string) bool {
		_, found := slices.BinarySearch(known, item)
		return found
	})
}

func madeOf(characters, value string) bool { return strings.Trim(value, characters) == "" }

func isNumber(value string) bool { return value != "" && madeOf(digits, value) }

func isBool(value string) bool {
	return value == "" || oneOf("true false yes no on off 1 0", strings.ToLower(value))
}

func isObjectName(value string) bool {
	return (len(value) == 40 || len(value) == 64) && madeOf(digits+"abcdef", value)
}

// isText admits what is safe to print.
func isText(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

// isArgument admits one line that no program would take for an option.
func isArgument(value string) bool {
	return !strings.HasPrefix(value, "-") && !strings.ContainsFunc(value, unicode.IsControl)
}

func isRefName(value string) bool {
	return isArgument(value) && !strings.ContainsAny(value, ` ~^:?*[\`) &&
		!strings.Contains(value, "..") && !strings.HasPrefix(value, "/")
}

func isRefspec(value string) bool {
	source, destination, _ := strings.Cut(strings.ReplaceAll(strings.TrimLeft(value, "+^"), "*", "x"), ":")
	return isRefName(source) && isRefName(destination)
}

func isFilter(value string) bool {
	kind, detail, _ := strings.Cut(value, ":")
	return oneOf("blob tree object combine auto", kind) && madeOf(letters+digits+":=+%", detail)
}

// isURL admits a path, host:path, and a URL that git handles by itself.
func isURL(value string) bool {
	// "helper::address" runs git-remote-helper, and ext:: any command.
	helper, _, isHelper := strings.Cut(value, "::")
	if !isArgument(value) || isHelper && !strings.ContainsAny(helper, "/[") {
		return false
	}
	scheme, host, hasScheme := strings.Cut(value, "://")
	return !hasScheme || oneOf(schemes, scheme) && isArgument(host)
}
