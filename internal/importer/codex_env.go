package importer

import (
	"path"
	"slices"
	"strings"
)

// coreVariables is what inherit = "core" keeps.
var coreVariables = []string{"HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TEMP", "TMP", "TMPDIR", "USER"}

// codexVariables follows Codex's order: inherit, the exclusions, set, the inclusions.
// Its patterns ignore case and have ?, and a profile's do neither.
func (d *draft) codexVariables(t *table) {
	inherit := t.choice("inherit", "all", "core", "none")
	exclude, only := codexFilters(t)
	if d.overLimit(len(exclude) + len(only)) {
		return
	}
	included := func(name string) bool { return len(only) == 0 || matchesVariable(only, name) }
	kept := only
	switch inherit {
	case "core":
		kept = slices.DeleteFunc(slices.Clone(coreVariables), func(name string) bool { return !included(name) })
	case "none":
		kept = nil
	}
	if len(only) > 0 || inherit == "core" || inherit == "none" {
		d.Env.Drop = []string{"*"}
	}
	var drops []string
	for _, pattern := range exclude {
		drops = append(drops, strings.NewReplacer("?", "*", "=", "*").Replace(pattern))
	}
	for _, name := range kept {
		from := strings.TrimSuffix(t.path, ".") + " " + name
		switch {
		case strings.ContainsAny(name, "?="):
			d.note(from, "a profile's patterns have only *")
		case matchesVariable(exclude, name):
		case slices.ContainsFunc(drops, func(drop string) bool { return outranks(name, drop) }):
			d.note(from, "in a profile it would win over an exclusion; keep its variables by name")
		default:
			d.addGrant(&d.Env.Keep, "env", name, from)
		}
	}
	for _, pattern := range drops {
		for _, spelling := range []string{pattern, strings.ToUpper(pattern), strings.ToLower(pattern)} {
			d.addRestriction(&d.Env.Drop, "env", spelling, t.path+"exclude "+pattern)
		}
	}
	if len(drops) > 0 {
		d.note(strings.TrimSuffix(t.path, "."),
			"an exclusion matches names as it is spelt, in upper case and in lower case, but in no other mix")
	}
	set := t.table("set")
	for _, name := range set.keys() {
		value := set.string(name)
		switch {
		case !included(name):
		case strings.Contains(name, "="):
			d.note(set.path+name, "it is not a variable's name")
		case d.addGrant(new([]string), "env", name+"="+value, set.path+name):
			if d.Env.Set == nil {
				d.Env.Set = map[string]string{}
			}
			d.Env.Set[name] = value
		}
	}
}

// codexFilters joins the table filters with the older lists.
func codexFilters(t *table) (exclude, only []string) {
	exclude, only = t.strings("exclude"), t.strings("include_only")
	if !t.boolOr("ignore_default_excludes", true) {
		exclude = append(exclude, "*KEY*", "*SECRET*", "*TOKEN*")
	}
	filters := t.table("filters")
	for _, pattern := range filters.keys() {
		if filters.choice(pattern, "include", "exclude") == "include" {
			only = append(only, pattern)
		} else {
			exclude = append(exclude, pattern)
		}
	}
	return exclude, only
}

func matchesVariable(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name)) // a bad pattern matches nothing
		return matched
	})
}

// outranks reports whether two patterns can match one name, and keep may be the more specific.
func outranks(keep, drop string) bool {
	k, d := strings.Split(strings.ToUpper(keep), "*"), strings.Split(strings.ToUpper(drop), "*")
	if len(k) == 1 || len(d) == 1 {
		return false
	}
	kEnd, dEnd := k[len(k)-1], d[len(d)-1]
	meet := (strings.HasPrefix(k[0], d[0]) || strings.HasPrefix(d[0], k[0])) &&
		(strings.HasSuffix(kEnd, dEnd) || strings.HasSuffix(dEnd, kEnd))
	return meet && (len(keep) > len(drop) || len(k) < len(d))
}
