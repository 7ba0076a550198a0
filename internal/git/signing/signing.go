// Package signing holds what the plan and cordon-proxy share about --git-sign: the signer that the user's git settings
// describe. It runs on the host. The plan says which files it may trust.
package signing

import "github.com/cordon/cordon/internal/wire"

const (
	// Feature is the flag, for messages.
	Feature = "--git-sign"
	// Mode is cordon-proxy's mode, and the name of its socket in the sandbox.
	Mode = "sign"
	// Client is the name under which cordon-proxy is git's signing program in the sandbox.
	Client = "git-sign"
)

// Signer is how the user's git would sign on the host.
type Signer struct {
	// SSH says that the format is SSH's, and not OpenPGP.
	SSH bool
	// Program is absolute. Custom says that it is not gpg or ssh-keygen, and may know no arguments but git's.
	Program string
	Custom  bool
	// Key is what git in the sandbox calls the key: gpg's name for it, the file of an SSH key, or AgentKey.
	Key string
	// PublicKey, or else the first line that KeyCommand prints, is the key that AgentKey stands for.
	PublicKey  string
	KeyCommand []string
	// Dir is a folder that no sandbox sees, and that is removed after the run.
	Dir string
	// InImage says that the Client must run without the host's libraries.
	InImage bool
}

// AgentKey is the Key of an SSH key that has no file.
const AgentKey = "agent"

// Fields implements wire.Message.
func (s *Signer) Fields(c *wire.Codec) {
	for _, flag := range []*bool{&s.SSH, &s.Custom, &s.InImage} {
		wire.Bool(c, flag)
	}
	for _, text := range []*string{&s.Program, &s.Key, &s.PublicKey, &s.Dir} {
		wire.String(c, text)
	}
	wire.List(c, &s.KeyCommand, wire.String)
}
