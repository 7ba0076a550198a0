package profiles

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Flag is one command-line flag, name without dashes.
type Flag struct{ Name, Value string }

// FlagSpec describes a flag that sets a key of the profile.
type FlagSpec struct {
	// Name is what a Flag holds. Alias, if set, is another spelling on the command line.
	Name, Alias string
	// Usage is one line of help, with the name of the value in backquotes.
	Usage string
	// Section is the section of the profile that holds the key. It is empty for a key at the top.
	Section string
	// Choices are the values with a fixed name. The flag may take others too, such as a file.
	Choices []string
	// Switch says that the command line gives no value, which stands for "true".
	Switch bool
}

// FlagSpecs lists every flag that a Request accepts.
func FlagSpecs() []FlagSpec {
	specs := make([]FlagSpec, 0, len(keys))
	for i := range keys {
		if k := &keys[i]; k.flag != "" {
			specs = append(specs, FlagSpec{k.flag, k.alias, k.usage, k.section, slices.Clone(k.values), k.shape == shapeBool})
		}
	}
	return specs
}

// FindFlag returns the last of the run's flags that has one of these names.
func (p *Profile) FindFlag(names ...string) (Flag, bool) {
	for _, flag := range slices.Backward(p.flags) {
		if slices.Contains(names, flag.Name) {
			return flag, true
		}
	}
	return Flag{}, false
}

const flagsSource = "flags"

// flagLayer checks the flags as their keys are checked.
func flagLayer(flags []Flag) (*layer, error) {
	l := &layer{file: file{id: flagsSource}}
	origin := Origin{Source: flagsSource}
	for _, flag := range flags {
		if flag.Name == AgentFlag || flag.Name == LoginFlag {
			continue
		}
		k := findFlag(flag.Name)
		if k == nil {
			return nil, fault.New("unknown flag --"+clip(flag.Name), "see cordon run --help")
		}
		if err := l.addFlag(setting{key: k, text: flag.Value, origin: origin}); err != nil {
			return nil, withOrigin(origin, k, err)
		}
	}
	return l, nil
}

func findFlag(name string) *key {
	if i := slices.IndexFunc(keys, func(k key) bool { return k.flag != "" && k.flag == name }); i >= 0 {
		return &keys[i]
	}
	return nil
}

func (l *layer) addFlag(s setting) error {
	if strings.Contains(s.text, "\x00") {
		return fault.New("the value holds a NUL byte", "remove it")
	}
	switch s.key.flag {
	case "mount":
		return l.addMountFlag(s)
	case "secret":
		return l.addSecretFlag(s)
	case "home", "image":
		// A file may say "" for none. In a flag that is usually an unset variable.
		if s.text == "" {
			return fault.New("the name is empty", "give a name, or leave the flag out")
		}
	case "waive":
		for name := range strings.SplitSeq(s.text, ",") {
			s.text = name
			if err := l.add(s); err != nil {
				return err
			}
		}
		return nil
	case "env":
		if name, value, ok := strings.Cut(s.text, "="); ok {
			s.key, s.text, s.value = findKey("env", "set"), name, value
		}
		// Flags share a layer, so nothing else would let the last one win.
		l.settings = slices.DeleteFunc(l.settings, func(old setting) bool {
			return old.key.section == "env" && old.text == s.text
		})
	}
	return l.add(s)
}

func (l *layer) addMountFlag(s setting) error {
	const fix = "write SOURCE:/TARGET, SOURCE:/TARGET:ro or SOURCE:/TARGET:rw"
	spec, writable := strings.CutSuffix(s.text, ":rw")
	if !writable {
		spec = strings.TrimSuffix(spec, ":ro")
	}
	split := strings.LastIndex(spec, ":/")
	if split < 0 {
		return fault.New(quote(s.text)+" has no absolute target", fix)
	}
	// A misspelt mode must not become part of the target's name.
	if last := strings.LastIndex(spec, ":"); spec == s.text && last != split {
		return fault.New("unknown mode "+quote(spec[last+1:]), fix)
	}
	s.text, s.value, s.writable = spec[:split], spec[split+1:], writable
	if err := checkPath(s.text); err != nil {
		return err
	}
	if err := checkTarget(s.value); err != nil {
		return err
	}
	return l.add(s)
}

func (l *layer) add(s setting) error {
	if err := s.key.validate(s.text); err != nil {
		return err
	}
	l.settings = append(l.settings, s)
	return nil
}
