package supervisor

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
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
		case d.Kind == proxy.Resolve:
			host, port = d.Target, uint64(t.guessSSHPort(d.Target))
		case err != nil:
			continue
		}
		if fix := t.Plan.SSHFix(host, uint16(port), d.Kind == proxy.Resolve); fix != "" {
			denials[i].Fix = policy.Fix{SSH: fix}
		}
	}
}

// maxSSHGuesses bounds how often a failed command makes cordon read the user's known_hosts.
const maxSSHGuesses = 16

// guessSSHServers returns those that the command line names or, if that gives git no address, the repository's remotes.
// Each has a port. Some may be words that name no server.
func (t *Task) guessSSHServers() (servers []login.Target) {
	line := strings.Join(t.Args, " ")
	words := strings.Fields(line)
	runs := func(programs ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(programs, path.Base(word)) })
	}
	collect := func(addresses []string, allAreSSH bool) {
		for _, address := range addresses {
			server, err := login.ParseTarget(address)
			if err == nil && (allAreSSH || server.User != "" || strings.HasPrefix(address, "ssh:")) {
				server.Port = cmp.Or(server.Port, login.DefaultPort)
				servers = append(servers, server)
			}
		}
	}
	collect(words, runs("ssh", "scp", "sftp"))
	if len(servers) == 0 && runs("git") && !strings.Contains(line, "://") {
		if repo := git.Enclosing(t.Plan.Dir); repo != nil {
			collect(repo.RemoteURLs(), true)
		}
	}
	return servers
}

// guessSSHPort returns 0 unless a lookup, which holds no port, seems to have been for SSH.
func (t *Task) guessSSHPort(host string) uint16 {
	for _, server := range t.guessSSHServers() {
		if server.Name == host {
			return server.Port
		}
	}
	return 0
}

// explainOffline is for a failed command that has sent packets with no network. Nobody has seen where to.
func (t *Task) explainOffline() error {
	fix := "--allow-host HOST, or --net open; cordon learn -- COMMAND finds the hosts"
	servers := t.guessSSHServers()
	for _, server := range servers[:min(len(servers), maxSSHGuesses)] {
		if value := t.Plan.SSHFix(server.Name, server.Port, true); value != "" {
			fix = policy.Fix{SSH: value}.String() + " for that server; for others, " + fix
			break
		}
	}
	return fault.New("the command seems to have tried the network, which is off", fix)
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
