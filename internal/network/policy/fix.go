package policy

import (
	"iter"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Fix is what to add to a policy to lift a refusal. At most one of AllowHost, AllowRequest, SSH and HostPort is set.
type Fix struct {
	// AllowHost is the text of a rule.
	AllowHost string
	// AllowRequest is the text of a request rule.
	AllowRequest string
	// SSH is a value of --ssh, for a server at which the user has a login.
	SSH string
	// StayOpen is set under an open network, which either flag alone would turn into an allow list.
	StayOpen bool
	HostPort uint16
}

func (p Policy) fix(host Host, port uint16) Fix {
	target := host.WithPort(port)
	if host.Name != "" && isWebPort(port) {
		target = host.Name
	}
	return Fix{AllowHost: target, StayOpen: p.Mode == Open}
}

// Flags yields the name and the value of each flag.
func (f Fix) Flags() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		if f.StayOpen && !yield("net", string(Open)) {
			return
		}
		switch {
		case f.AllowHost != "":
			yield("allow-host", f.AllowHost)
		case f.AllowRequest != "":
			yield("allow-request", f.AllowRequest)
		case f.SSH != "":
			yield("ssh", f.SSH)
		case f.HostPort != 0:
			yield("host-port", strconv.Itoa(int(f.HostPort)))
		}
	}
}

// String returns the flags, quoted for a shell.
func (f Fix) String() string {
	var words []string
	for name, value := range f.Flags() {
		words = append(words, "--"+name, fault.ShellWord(value))
	}
	return strings.Join(words, " ")
}
