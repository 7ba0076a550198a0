package login

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ConnectName is the name under which cordon-proxy is ssh's ProxyCommand.
const ConnectName = "ssh-connect"

// Client describes the files with which ssh in the sandbox makes the logins.
type Client struct {
	// Supply puts a file in the sandbox, and returns its path there.
	Supply func(name, content string) string
	// Agent is the filter's socket. Route is a file with the ProxyCommand.
	Agent, Route string
	// User is the caller's name, where the sandbox has another.
	User string
}

// Config returns an ssh_config for the logins' hosts alone. Another config can follow it in the same file.
func (c Client) Config(logins []Login) string {
	// A name by itself means the target that was given by name alone, if there is one.
	logins = slices.Clone(logins)
	slices.SortStableFunc(logins, func(a, b Login) int {
		return cmp.Or(min(int(a.Target.Port), 1)-min(int(b.Target.Port), 1), min(len(a.Target.User), 1)-min(len(b.Target.User), 1))
	})
	var text strings.Builder
	var names, hosts []string
	for i, l := range logins {
		fmt.Fprintf(&text, "Host %s\n", l.Target.Name)
		if !slices.Contains(names, l.Target.Name) {
			c.writeServer(&text, l)
		}
		names, hosts = append(names, l.Target.Name), append(hosts, l.HostName)
		// ssh finds NAME.pub, and then the key in the agent.
		for j, key := range l.Identities {
			file := c.Supply(fmt.Sprintf("ssh_key_%d_%d.pub", i, j), key.Line())
			fmt.Fprintf(&text, "  IdentityFile %s\n", Quote(strings.TrimSuffix(file, ".pub")))
		}
		for j, key := range l.Certificates {
			file := c.Supply(fmt.Sprintf("ssh_certificate_%d_%d.pub", i, j), key.Line())
			fmt.Fprintf(&text, "  CertificateFile %s\n", Quote(file))
		}
	}
	// A name's address is made up, so ssh is not to record it.
	fmt.Fprintf(&text, `Match host %s
  IdentityAgent %s
  GlobalKnownHostsFile %s
  CheckHostIP no
  UpdateHostKeys no
  Include %s
Host *
`, strings.Join(hosts, ","), Quote(c.Agent), Quote(c.Supply("known_hosts", KnownHosts(logins))), Quote(c.Route))
	return text.String()
}

// Quote makes one word of a path in an ssh_config. The path holds no double quote or backslash.
func Quote(path string) string {
	if strings.ContainsAny(path, " \t'#=") {
		return `"` + path + `"`
	}
	return path
}

func (c Client) writeServer(text *strings.Builder, l Login) {
	fmt.Fprintf(text, "  HostName %s\n  Port %d\n", l.HostName, l.Port)
	if user := cmp.Or(l.User, c.User); isUser(user) {
		fmt.Fprintf(text, "  User %s\n", user)
	}
	if l.KeyAlias != "" {
		fmt.Fprintf(text, "  HostKeyAlias %s\n", l.KeyAlias)
	}
	if l.IdentitiesOnly {
		text.WriteString("  IdentitiesOnly yes\n")
	}
}

// KnownHosts returns the logins' lines. Each is written anew, as the user's may name other hosts too.
func KnownHosts(logins []Login) string {
	var lines []string
	for _, l := range logins {
		for _, k := range l.Known {
			line := strings.TrimPrefix(string(k.Marker)+" "+l.knownAs()+" "+k.Key.Line(), " ")
			if !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return strings.Join(lines, "")
}
