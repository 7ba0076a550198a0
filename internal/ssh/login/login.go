package login

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

// Account is the user, and the way to that user's files.
type Account struct {
	Home, User, UID string
	Getenv          func(name string) string
	// Read returns "" for a file that is missing, or is not to be trusted.
	Read func(path string) string
	Glob func(pattern string) []string
}

// Login is what a Target comes to.
type Login struct {
	Target Target
	// Host and Port are where ssh connects. HostName is Host as ssh spells it.
	Host     policy.Host
	HostName string
	Port     uint16
	// User is the one that ssh logs in as if it is told no other, or "" for the caller's own name.
	User string
	// KeyAlias, if set, stands for the host and port in known_hosts.
	KeyAlias string
	Known    []KnownKey
	// KnownByName says that the keys are not recorded for this very port.
	KnownByName bool
	// Agent is the path of the agent's socket, or "".
	Agent string
	// Identities are the keys that ssh tries first, and with IdentitiesOnly the only ones.
	Identities, Certificates []Key
	IdentitiesOnly           bool
	// NotCarried names the settings that ssh would have followed, and that have no effect in the sandbox.
	NotCarried []string
}

// defaultIdentities are what ssh tries if no IdentityFile is set, in its order.
var defaultIdentities = []string{
	"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ecdsa_sk", "~/.ssh/id_ed25519", "~/.ssh/id_ed25519_sk",
}

// Resolve returns an error with a fix unless the host has a known key. The Login then has NotCarried alone.
func Resolve(account Account, target Target) (Login, error) {
	c := readConfig(account, target)
	l := Login{
		Target: target, HostName: c.hostName(), User: cmp.Or(target.User, c.value("user")),
		KeyAlias: strings.ToLower(c.value("hostkeyalias")), Agent: c.agent(), IdentitiesOnly: c.isOn("identitiesonly"),
		NotCarried: c.unjudged,
	}
	for _, keyword := range notCarried {
		if c.isOn(strings.ToLower(keyword)) {
			l.NotCarried = append(l.NotCarried, keyword)
		}
	}
	for _, step := range []func(*config) error{l.findServer, l.findKnown, l.findIdentities} {
		if err := step(c); err != nil {
			return Login{NotCarried: l.NotCarried}, err
		}
	}
	return l, nil
}

func (c *config) port() string {
	if c.target.Port != 0 {
		return strconv.Itoa(int(c.target.Port))
	}
	if port := c.value("port"); port != "" && port != "ssh" {
		return port
	}
	return strconv.Itoa(DefaultPort)
}

func (c *config) agent() string {
	switch value := c.value("identityagent"); {
	case value == "" || value == "SSH_AUTH_SOCK":
		return c.Getenv("SSH_AUTH_SOCK")
	case value == "none":
		return ""
	case value[0] == '$' && !strings.HasPrefix(value, "${"):
		return c.Getenv(value[1:])
	default:
		return c.expand(value)
	}
}

func (l *Login) findServer(c *config) (err error) {
	bad := func(keyword, value string) error {
		return fault.New(fmt.Sprintf("%q is no %s that cordon can use", value, keyword), "correct it, or ~/.ssh/config")
	}
	port, err := strconv.ParseUint(c.port(), 10, 16)
	if err != nil || port == 0 {
		return bad("Port", c.port())
	}
	l.Port = uint16(port)
	l.Host, err = policy.ParseHost(l.HostName)
	switch {
	case err != nil || !isName(l.HostName):
		return bad("HostName", l.HostName)
	case l.User != "" && !isUser(l.User):
		return bad("User", l.User)
	case l.KeyAlias != "" && !isWord(l.KeyAlias, "._-+:@[]"):
		return bad("HostKeyAlias", l.KeyAlias)
	}
	return nil
}

// Principal is the name that a certificate of the host must be for.
func (l *Login) Principal() string { return cmp.Or(l.KeyAlias, l.HostName) }

// knownAs is the name that ssh looks for in known_hosts.
func (l *Login) knownAs() string {
	if l.KeyAlias != "" || l.Port == DefaultPort {
		return l.Principal()
	}
	return fmt.Sprintf("[%s]:%d", l.HostName, l.Port)
}

func (l *Login) findKnown(c *config) error {
	var text strings.Builder
	for _, file := range slices.Concat(
		c.paths("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		c.paths("globalknownhostsfile", "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"),
	) {
		text.WriteString(c.Read(file) + "\n")
	}
	l.Known, l.KnownByName = findKnown(text.String(), l.knownAs()), l.KeyAlias != ""
	// As ssh does, take the keys of the host's usual port where nothing vouches for another.
	if !slices.ContainsFunc(l.Known, func(k KnownKey) bool { return k.Marker != Revoked }) && l.knownAs() != l.Principal() {
		l.Known, l.KnownByName = append(l.Known, findKnown(text.String(), l.Principal())...), true
	}
	if vouches(l.Known) {
		return nil
	}
	command := "ssh " + Target{User: l.Target.User, Name: l.Target.Name}.String()
	if l.Target.Port != 0 {
		command = fmt.Sprintf("ssh -p %d%s", l.Port, command[len("ssh"):])
	}
	cause := "no known_hosts file has a key for " + l.knownAs()
	if len(l.Known) > 0 {
		cause = "known_hosts has only revoked keys for " + l.knownAs()
	}
	if slices.Equal(c.values["userknownhostsfile"], []string{"/dev/null"}) {
		return fault.New(cause+", since its UserKnownHostsFile is /dev/null", "name a real file in ~/.ssh/config, and connect once: "+command)
	}
	return fault.New(cause, "connect once outside the sandbox, and check the key that is shown: "+command)
}

func (l *Login) findIdentities(c *config) error {
	files := c.paths("identityfile", defaultIdentities...)
	certificates := c.paths("certificatefile")
	for _, file := range files {
		file = strings.TrimSuffix(file, ".pub") // only the public half is ever read
		if key := parseKey(strings.Fields(c.Read(file + ".pub"))); key != "" {
			l.Identities = append(l.Identities, key)
		}
		if c.values["certificatefile"] == nil {
			certificates = append(certificates, file+"-cert.pub")
		}
	}
	for _, file := range certificates {
		if key := parseKey(strings.Fields(c.Read(file))); key != "" {
			l.Certificates = append(l.Certificates, key)
		}
	}
	if !l.IdentitiesOnly || len(l.Identities)+len(l.Certificates) > 0 {
		return nil
	}
	fix := "name the key with IdentityFile in ~/.ssh/config"
	if len(files) > 0 && c.values["identityfile"] != nil {
		fix = fmt.Sprintf("ssh-keygen -y -f %s > %[1]s.pub", fault.ShellWord(strings.TrimSuffix(files[0], ".pub")))
	}
	return fault.New("IdentitiesOnly is set, and no IdentityFile has its public key beside it", fix)
}

// paths returns the files that a keyword names. A relative one would depend on the current folder, and is left out.
func (c *config) paths(keyword string, defaults ...string) (files []string) {
	named := c.values[keyword]
	if named == nil {
		named = defaults
	}
	for _, file := range named {
		if expanded := c.expand(file); path.IsAbs(expanded) {
			files = append(files, expanded)
		}
	}
	return files
}
