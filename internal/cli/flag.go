package cli

import (
	"cmp"
	"flag"
	"iter"
	"strings"

	urfave "github.com/urfave/cli/v2"
)

// Flag is the urfave.Flag of all our commands. It passes on each value whole, as it is parsed. The library's own
// flags trim the values of a list and split them at commas, lose the order among flags, and refuse two spellings of
// one flag on a line.
type Flag struct {
	// names has the flag's name, and then its aliases.
	names []string
	// usage has the name of the value in backquotes.
	usage   string
	group   string
	choices []string
	// suggest, if set, takes the place of the choices.
	suggest *Names
	// Either set or on is nil.
	set func(value string) error
	on  *bool
	// bare says that set gets "true", unless the flag is written as NAME=VALUE.
	bare bool
}

// Value returns a flag that calls set with each value. usage names the value in backquotes.
func Value(name, usage string, set func(value string) error) *Flag {
	return &Flag{names: []string{name}, usage: usage, set: set}
}

// Switch returns a flag that takes no value.
func Switch(name, usage string, on *bool) *Flag {
	return &Flag{names: []string{name}, usage: usage, on: on}
}

// JSON returns the switch --json.
func JSON(on *bool) *Flag { return Switch("json", "print JSON", on) }

// Store keeps a flag's last value.
func Store(into *string) func(string) error {
	return func(value string) error {
		*into = value
		return nil
	}
}

// StoreOptional keeps a flag's last value so that an empty one can be told from none.
func StoreOptional(into **string) func(string) error {
	return func(value string) error {
		*into = &value
		return nil
	}
}

// Alias gives f more spellings.
func (f *Flag) Alias(names ...string) *Flag {
	f.names = append(f.names, names...)
	return f
}

// Choices sets the values that a shell offers for f.
func (f *Flag) Choices(values ...string) *Flag {
	f.choices = values
	return f
}

// Suggest has a shell offer names for f's value.
func (f *Flag) Suggest(names *Names) *Flag {
	f.suggest = names
	return f
}

// Group returns the flags, which the help lists under a heading.
func Group(heading string, flags ...*Flag) []urfave.Flag {
	list := make([]urfave.Flag, len(flags))
	for i, f := range flags {
		f.group, list[i] = heading, f
	}
	return list
}

// Flags returns the flags of a command that has too few for groups.
func Flags(flags ...*Flag) []urfave.Flag { return Group("", flags...) }

// Apply defines every spelling of f.
func (f *Flag) Apply(set *flag.FlagSet) error {
	for _, name := range f.names {
		switch {
		case f.bare:
			set.BoolFunc(name, f.usage, f.set)
		case f.takesValue():
			set.Func(name, f.usage, f.set)
		default:
			set.BoolVar(f.on, name, false, f.usage)
		}
	}
	return nil
}

// Names leaves out the aliases, or the library would set the value once more for each.
func (f *Flag) Names() []string { return f.names[:1] }

// IsSet reports whether a variable or a file has set f, which none can.
func (f *Flag) IsSet() bool { return false }

// IsVisible puts f in the help.
func (f *Flag) IsVisible() bool { return true }

// GetCategory returns the heading of f's group.
func (f *Flag) GetCategory() string { return cmp.Or(f.group, "flags") }

// String returns f's line in the help.
func (f *Flag) String() string { return f.Synopsis() + "\t" + f.Usage() }

// Synopsis returns the spellings of f and the name of its value, as in "--workspace DIR, -w".
func (f *Flag) Synopsis() string {
	value, _ := flag.UnquoteUsage(&flag.Flag{Usage: f.usage})
	text := dashed(f.names[0])
	if f.takesValue() {
		text += " " + value
	}
	for _, alias := range f.names[1:] {
		text += ", " + dashed(alias)
	}
	return text
}

// Usage says what f does.
func (f *Flag) Usage() string { return strings.ReplaceAll(f.usage, "`", "") }

// Spellings returns the name and the aliases of f, with their dashes.
func (f *Flag) Spellings() (spellings []string) {
	for _, name := range f.names {
		spellings = append(spellings, dashed(name))
	}
	return spellings
}

func (f *Flag) takesValue() bool { return f.set != nil && !f.bare }

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func flagsOf(c *urfave.Command) iter.Seq[*Flag] {
	return func(yield func(*Flag) bool) {
		for _, f := range c.Flags {
			if !yield(f.(*Flag)) {
				return
			}
		}
	}
}
