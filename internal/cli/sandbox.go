package cli

import (
	"slices"
	"sync"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// Sandbox collects the flags that choose a sandbox.
type Sandbox struct {
	options nsjail.Options
	// profile and workspace are nil unless their flags were given.
	profile, workspace *string
	yolo               bool
	flags              []urfave.Flag
}

// flagSpecs is made once, since a launch builds the flags of every subcommand.
var flagSpecs = sync.OnceValue(profiles.FlagSpecs)

// Flags returns them all. Several commands take them, and a launch pays for building them, so they share one list.
func (s *Sandbox) Flags() []urfave.Flag {
	if s.flags == nil {
		s.flags = slices.Clip(s.newFlags())
	}
	return s.flags
}

func (s *Sandbox) newFlags() []urfave.Flag {
	flags := Group("profile",
		Value("profile", "a profile's `NAME`, or its file", StoreOptional(&s.profile)).
			Alias("p", "sandbox").Suggest(ProfileNames),
		Switch("no-project", "ignore the project's .cordon.json", &s.options.NoProject),
		s.WorkspaceFlag())
	flags = append(flags, Group("without a sandbox",
		Switch("yolo", "use the profile danger-full-access", &s.yolo).Alias("dangerously-bypass-approvals-and-sandbox"))...)
	for _, spec := range flagSpecs() {
		f := profileFlag(spec, &s.options.Flags)
		f.group = sectionHeading(spec.Section)
		flags = append(flags, f)
	}
	return flags
}

// ProfileFlags returns the named flags of a profile's keys. They append their values to into.
func ProfileFlags(into *[]profiles.Flag, names ...string) (flags []*Flag) {
	for _, spec := range flagSpecs() {
		if slices.Contains(names, spec.Name) {
			flags = append(flags, profileFlag(spec, into))
		}
	}
	return flags
}

func profileFlag(spec profiles.FlagSpec, into *[]profiles.Flag) *Flag {
	name := spec.Name
	f := Value(name, spec.Usage, func(value string) error {
		*into = append(*into, profiles.Flag{Name: name, Value: value})
		return nil
	})
	if name == "secret" {
		f.Suggest(secretNames)
	}
	f.bare = spec.Switch
	if spec.Alias != "" {
		f.Alias(spec.Alias)
	}
	return f.Choices(spec.Choices...)
}

// sectionHeading returns the group, in the help, of the flags for a section of the profile.
func sectionHeading(section string) string {
	switch section {
	case "filesystem":
		return "files"
	case "", "env":
		return "sandbox"
	}
	return section
}

// SetProfile names the profile, as --profile does.
func (s *Sandbox) SetProfile(profile string) { s.profile = &profile }

// WorkspaceFlag returns --workspace alone.
func (s *Sandbox) WorkspaceFlag() *Flag {
	return Value("workspace", "the workspace `DIR`; the current folder if left out", StoreOptional(&s.workspace)).Alias("w")
}

// Options returns what the parsed flags ask for.
func (s *Sandbox) Options() (nsjail.Options, error) {
	o := s.options
	for _, given := range []struct {
		name        string
		value, into *string
	}{{"profile", s.profile, &o.Profile}, {"workspace", s.workspace, &o.Workspace}} {
		if given.value == nil {
			continue
		}
		// An empty value is usually an unset variable, and must not quietly mean the default.
		*given.into = *given.value
		if *given.value == "" {
			return o, fault.New("--"+given.name+" is empty", "give it a value, or leave it out")
		}
	}
	if s.yolo {
		if o.Profile != "" && o.Profile != "danger-full-access" {
			return o, fault.New("--yolo and --profile both choose the profile", "leave one out")
		}
		// The user's settings may ask for more under that profile, but not under this flag.
		o.Profile = "danger-full-access"
		o.Flags = append([]profiles.Flag{nsjail.Approval(profiles.ApprovalNever)}, o.Flags...)
	}
	return o, nil
}
