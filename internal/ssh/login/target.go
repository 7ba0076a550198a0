// Package login works out what --ssh HOST means, from the user's ssh_config and known_hosts, as OpenSSH's client
// would. It runs on the host, and reads only the files that its caller hands it. It runs no program, and links no
// SSH library: package agent, in cordon-proxy, checks keys and signatures.
package login

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

// DefaultPort is SSH's.
const DefaultPort = 22

// Target is a value of --ssh.
type Target struct {
	// User, if set, is the only one to log in as.
	User string
	// Name is a host, an address or an alias, as ssh would be given it.
	Name string
	// Port is zero where ssh_config decides.
	Port uint16
}

const targetForms = "write HOST, HOST:PORT, USER@HOST, an ssh:// URL or an alias from ~/.ssh/config"

// ParseTarget reads [USER@]HOST[:PORT], an ssh:// URL or git's [USER@]HOST:PATH. A path is ignored.
func ParseTarget(text string) (Target, error) {
	target, err := parseTarget(strings.TrimSpace(text))
	if err != nil {
		if at := strings.LastIndexByte(text, '@'); at > 0 { // what stands before it may be a password
			text = "…" + text[at:]
		}
		return Target{}, fmt.Errorf("SSH host %q: %w", text, err)
	}
	return target, nil
}

func parseTarget(text string) (t Target, err error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if isURL && !strings.Contains("+"+strings.ToLower(scheme)+"+", "+ssh+") && scheme != "sftp" && scheme != "scp" {
		return t, fault.New("that is not the URL of an SSH server", targetForms)
	} else if isURL {
		text = rest
	}
	text, _, hasPath := strings.Cut(text, "/")
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		t.User, text = text[:at], text[at+1:]
		if !isUser(t.User) {
			return t, fault.New("what stands before the @ is not a user name", targetForms)
		}
	}
	var port string
	var hasPort bool
	t.Name, port, hasPort = cutPort(text)
	if err := checkName(t.Name); err != nil {
		return t, err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case hasPath && !hasPort && !isURL:
		return t, fault.New("a host has no path, and is not a range", targetForms)
	case port == "", hasPath && !isURL: // HOST:22/repo is a path to git too
	case err == nil && number > 0:
		t.Port = uint16(number)
	case isURL || strings.Trim(port, "0123456789*,-") == "" || t.User == "" && !strings.HasSuffix(port, ".git"):
		return t, fault.New("the port is not a number from 1 to 65535", "name each port by itself")
	}
	return t, nil
}

// cutPort leaves the colons of an IPv6 address alone.
func cutPort(text string) (name, port string, found bool) {
	if _, err := netip.ParseAddr(text); err == nil {
		return text, "", false
	}
	if inner, rest, closed := strings.Cut(text, "]"); closed && inner != "" && inner[0] == '[' && (rest == "" || rest[0] == ':') {
		return inner[1:], strings.TrimPrefix(rest, ":"), rest != ""
	}
	return strings.Cut(text, ":")
}

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// The texts that pass these checks are safe in an ssh_config and in known_hosts, where ssh takes them as they are.

func isUser(text string) bool { return isWord(text, `._-+@\=`) && !strings.HasSuffix(text, `\`) }

func isName(text string) bool { return isWord(text, "._-+:") }

func isWord(text, marks string) bool {
	return text != "" && len(text) <= 255 && text[0] != '-' && strings.Trim(text, alphanumeric+marks) == ""
}

func checkName(name string) error {
	if isName(name) {
		return nil
	} else if strings.ContainsAny(name, "*?") {
		return fault.New("keys are lent to hosts by name, and not by pattern", "name each host by itself")
	} else if host, err := policy.ParseHost(name); err == nil && isName(host.Name) {
		return fault.New("ssh takes names in ASCII", "write "+host.Name)
	}
	return fault.New("that is not a host name, an address or an alias", targetForms)
}

// String returns the canonical spelling, which ParseTarget accepts.
func (t Target) String() string {
	text := t.Name
	if t.Port != 0 && strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if t.Port != 0 {
		text += ":" + strconv.Itoa(int(t.Port))
	}
	if t.User != "" {
		text = t.User + "@" + text
	}
	return text
}
