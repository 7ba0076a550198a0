package profiles

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Fix is the flags that lift a refusal.
type Fix []Flag

// String returns the flags, printable and quoted for a shell.
func (f Fix) String() string {
	var words []string
	for _, flag := range f {
		switch k := findFlag(flag.Name); {
		case k == nil || k.shape != shapeBool:
			words = append(words, "--"+flag.Name, printableWord(flag.Value))
		case flag.Value == "true":
			words = append(words, "--"+flag.Name)
		default:
			words = append(words, "--"+flag.Name+"="+printableWord(flag.Value))
		}
	}
	return strings.Join(words, " ")
}

// printableWord quotes a word so that it is printable and still means the same to a shell.
func printableWord(word string) string {
	if fault.Printable(word) == word {
		return fault.ShellWord(word)
	}
	var out strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&out, `\%03o`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "$'" + out.String() + "'"
}

// Flag returns the flag that makes the rule.
func (r PathRule) Flag() Flag {
	value := r.Path
	if r.Kind == Mount {
		value += ":" + r.Target
		if r.Writable {
			value += ":rw"
		}
	}
	// The keys of sockets, devices and mounts are plural, and their flags are not.
	return Flag{Name: strings.TrimSuffix(string(r.Kind), "s"), Value: value}
}
