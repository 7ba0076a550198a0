package profiles

import (
	"slices"
	"strings"
)

const savedSource = "saved by cordon allow"

// IsSaved reports whether cordon allow saved the rule.
func (o Origin) IsSaved() bool { return o.Source == savedSource }

// SavableFlags are the flags that can be saved for a project: those that lift a refusal.
var SavableFlags = []string{
	"read", "write", "expose", "socket", "device", "mount", "git", "git-sign", "writes", "net", "allow-host", "allow-request",
	"ssh", "host-port", "publish", "env", "secret", "seccomp", "memory", "cpus", "processes", "tmp-size", "timeout", "waive",
}

// takesSaved reports whether the requested profile gets a saved flag. One that the user has written, and that does not
// extend "default", says all that it grants. A sealed home gets nothing of the user's unasked.
func (ld *loader) takesSaved(flag Flag, hasDefault bool) bool {
	switch name := ld.profile.Name; {
	case ld.profile.Home != "" || ld.namesHome():
		return false
	case name == "read-only":
		return flag.Name == "read" || flag.Name == "expose" || flag.Name == "env"
	default:
		return hasDefault || name == "workspace-write" || name == "contained" || name == "ci"
	}
}

// applySaved takes what is saved for the project as a layer that only widens: a saved host must not
// narrow an open network to a list, nor a saved "--git commit" take "write" away.
func (ld *loader) applySaved(hasDefault bool) error {
	if ld.NoSaved {
		return nil
	}
	saved, err := Saved(ld.Request)
	if err != nil || len(saved) == 0 {
		return err
	}
	p := ld.profile
	p.Saved = slices.DeleteFunc(saved, func(f Flag) bool { return !ld.takesSaved(f, hasDefault) })
	l, err := flagLayer(p.Saved)
	if err != nil {
		return err
	}
	ld.applied = append(ld.applied, savedSource)
	base, published := newBaseline(p), len(p.Publish)
	for _, s := range l.settings {
		s.origin = Origin{Source: savedSource}
		if s.key.get == nil || s.key.classify(base, s) == widens {
			ld.applySetting(s)
		}
	}
	if _, listed := l.findAllowance(); listed && p.Network == NetworkNone {
		p.Network = NetworkAllow
	}
	ld.selectGitMode(l)
	p.SavedPorts = slices.DeleteFunc(slices.Clone(p.Publish[published:]), func(saved Port) bool {
		return slices.ContainsFunc(ld.Flags, func(f Flag) bool { return f.Name == "publish" && parsePublished(f.Value) == saved })
	})
	return ld.selectModeForSSH(l)
}

// subject is equal for two flags of which only one can hold.
func (f Flag) subject() Flag {
	switch f.Name {
	case "read", "write":
		f.Name = "read"
	case "env":
		f.Value, _, _ = strings.Cut(f.Value, "=")
	case "mount":
		spec := strings.TrimSuffix(strings.TrimSuffix(f.Value, ":rw"), ":ro")
		f.Value = spec[strings.LastIndex(spec, ":/")+1:]
	default:
		if k := findFlag(f.Name); k != nil && k.get != nil {
			f.Value = ""
		}
	}
	return f
}
