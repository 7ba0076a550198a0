package supervisor

import (
	"fmt"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/ssh/login"
	"github.com/cordon/cordon/netns"
)

// adaptToRoute follows init's Ready, which says what became of the route auto.
func (s *Sandbox) adaptToRoute() error {
	if s.route.Route != netns.RouteLoopback {
		return nil
	}
	for file, text := range s.Plan.Network.OnLoopback {
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil { // in place, as it is mounted
			return fmt.Errorf("set ssh up for the loopback route: %w", err)
		}
	}
	return nil
}

// suggestSSH puts --ssh in place of --allow-host where the user has a login that the command would otherwise lack.
func (t *Task) suggestSSH(denials []proxy.Denial) {
	for i, d := range denials[:min(len(denials), maxRefusalsShown)] {
		host, portText, err := net.SplitHostPort(d.Target)
		port, _ := strconv.ParseUint(portText, 10, 16)
		switch {
		case d.Fix.AllowHost != d.Target: // such as for a private address behind the name
			continue
		case d.Kind == proxy.Resolve && namesSSHHost(t.Args, d.Target):
			host, port = d.Target, login.DefaultPort
		case d.Kind == proxy.Resolve:
			host = d.Target
		case err != nil:
			continue
		}
		if fix := t.Plan.SSHFix(host, uint16(port), d.Kind == proxy.Resolve); fix != "" {
			denials[i].Fix = policy.Fix{SSH: fix}
		}
	}
}

// namesSSHHost guesses from a command line whether a lookup, which holds no port, was for SSH.
func namesSSHHost(args []string, host string) bool {
	words := strings.Fields(strings.Join(args, " "))
	runsSSH := slices.ContainsFunc(words, func(word string) bool { return slices.Contains([]string{"ssh", "scp", "sftp"}, path.Base(word)) })
	return slices.ContainsFunc(words, func(word string) bool {
		target, err := login.ParseTarget(word)
		return err == nil && target.Name == host && target.Port == 0 && (runsSSH || target.User != "" || strings.HasPrefix(word, "ssh:"))
	})
}

// explainKeylessSSH is for a failed command that has reached an SSH server, and had no key to log in with.
func (t *Task) explainKeylessSSH(connections []report.Connection) error {
	i := slices.IndexFunc(connections, func(c report.Connection) bool { return c.Port == login.DefaultPort })
	if i < 0 {
		return nil
	}
	fix := t.Plan.SSHFix(connections[i].Host, login.DefaultPort, false)
	if fix == "" {
		return nil
	}
	return fault.New("the command reached the SSH server "+connections[i].Host+", for which none of your keys is lent",
		policy.Fix{SSH: fix}.String())
}
