package settings

import (
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/sensitive"
)

// filter decides on the settings of one file, in whatever format.
type filter struct {
	Copy
	tool    *Tool
	sandbox Sandbox
	// demandsLogin is set by a setting that makes the tool fail with no login. lostLogin leaves those out.
	demandsLogin, lostLogin bool
}

// unadapted returns a filter that takes out secrets and nothing else.
func unadapted(t *Tool) *filter {
	return &filter{tool: t, sandbox: Sandbox{
		Variable: func(string) (string, bool) { return "", true },
		Path:     func(_ Use, path string) string { return path },
		Reaches:  func(string) bool { return true },
		CanSign:  true,
	}}
}

// setting returns the value that the copy has for a key, whose parts are the tables or sections above it and its name.
func (f *filter) setting(key []string, value string) (kept string, ok bool) {
	full := strings.ReplaceAll(strings.ToLower(strings.Join(key, ".")), "_", "-")
	kept, ok = f.withoutSecret(key, full, value)
	if !ok {
		return "", false
	}
	adapted, ok := f.adapt(full, kept)
	f.Adapted = f.Adapted || !ok || adapted != kept
	return adapted, ok
}

func (f *filter) withoutSecret(key []string, full, value string) (kept string, ok bool) {
	t := f.tool
	switch {
	case slices.ContainsFunc(key, sensitive.Value):
		return f.dropSecret()
	case value == "":
		return "", true
	case t.isSecret(key, full, value):
		// The user has passed the secret on purpose if the command has that variable.
		if name, isReference := wholeReference(value); isReference {
			_, passed := f.sandbox.Variable(name)
			f.Adapted = f.Adapted || !passed
			return value, passed
		}
		return f.dropSecret()
	}
	if t.expands {
		if value, ok = f.expand(value); !ok {
			return "", false
		}
	}
	switch {
	case matches(t.mirrors, full):
		kept = withoutLogins(value)
		f.LostMirror = f.LostMirror || len(urlsIn(kept)) < len(urlsIn(value)) || sensitive.Value(kept)
	case matches(t.proxies, full) && !strings.Contains(value, "://"):
		kept = value[strings.LastIndexByte(value, '@')+1:]
	default:
		kept = sensitive.StripURLs(value)
	}
	if kept == "" || sensitive.Value(kept) {
		return f.dropSecret()
	}
	f.HadSecret = f.HadSecret || kept != value
	return kept, true
}

func (f *filter) dropSecret() (string, bool) {
	f.HadSecret = true
	return "", false
}

// adapt leaves out what would break the tool in the sandbox.
func (f *filter) adapt(full, value string) (kept string, ok bool) {
	t, s := f.tool, &f.sandbox
	switch {
	case matches(t.mirrors, full):
		f.Mirrors = append(f.Mirrors, urlsIn(os.Expand(value, func(name string) string {
			text, _ := s.Variable(name)
			return text
		}))...)
		return value, true
	case s.MirrorsOnly:
		return value, matches(t.withMirrors, full)
	case matches(t.logins, full):
		f.demandsLogin = true
		return value, !f.lostLogin
	case value == "":
		return value, true
	case matches(t.signing, full):
		f.LostSigning = f.LostSigning || !s.CanSign && git.IsTrue(value)
		return value, s.CanSign
	case matches(t.proxies, full):
		return value, isSwitch(value) || s.Reaches(value)
	}
	for use, patterns := range t.paths {
		if matches(patterns, full) && !isSwitch(value) {
			kept = s.Path(Use(use), value)
			return kept, kept != ""
		}
	}
	return value, true
}

// expand fills in each ${NAME} that the command lacks, on which Yarn and pnpm would stop. It fails if it may not.
func (f *filter) expand(value string) (expanded string, ok bool) {
	for {
		before, rest, _ := strings.Cut(value, "${")
		name, after, closed := strings.Cut(rest, "}")
		if !closed {
			return expanded + value, true
		}
		text, passed := f.sandbox.Variable(name)
		switch {
		case passed || !isIdentifier(name): // the others have a default
			text = "${" + name + "}"
		case text == "":
			f.Adapted = true
			return "", false
		default:
			f.Adapted = true
		}
		expanded, value = expanded+before+text, after
	}
}

// comment notes a secret in a comment. No copy has comments, but an original with no secret may be read in place.
func (f *filter) comment(text string) {
	f.HadSecret = f.HadSecret || commentHoldsSecret(text)
}

// section reports whether the name of a section or table may be in the copy.
func (f *filter) section(key ...string) bool {
	isSecret := slices.ContainsFunc(key, sensitive.Value)
	f.HadSecret = f.HadSecret || isSecret
	return !isSecret
}

// isEssential reports whether a group of settings is an error without this one, as a variable is with no value.
func isEssential(name string) bool { return name == "value" || name == "host" || name == "path" }

// matches reports whether one of some patterns, with spaces between, matches a key. A * stands for any text.
func matches(patterns, key string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if matchesOne(pattern, key) {
			return true
		}
	}
	return false
}

func matchesOne(pattern, key string) bool {
	start, pattern, hasStar := strings.Cut(pattern, "*")
	key, ok := strings.CutPrefix(key, start)
	if !ok || !hasStar {
		return ok && key == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(key, part)
		}
		if _, key, ok = strings.Cut(key, part); !ok {
			return false
		}
		pattern = rest
	}
}
