package hint

import (
	"maps"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/network/tcptable"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
)

// A bind to port 0 gets one of these in a new network namespace, whatever the host's range is.
const firstEphemeral, lastEphemeral = 32768, 60999

// Listeners finds the servers of one command that seem to wait for somebody outside. It is not safe for concurrent use.
type Listeners struct {
	Network netns.Config
	// HostDir, if set, is the host's net folder of /proc. A port that is taken there is published at another.
	HostDir string
	// Brokered, if set, stands for the folder that Poll is given: the sandbox has no network namespace.
	Brokered func() tcptable.Ports
	// count is that of the sockets at the last poll, and examined what it was when the tables were last read.
	count, examined int
	// existing is how many sockets were there before the command.
	existing int
	// pending are the ports that were found then, with their sockets. decided are those that are not looked at again.
	pending map[uint16]string
	decided map[uint16]bool
}

// IgnoreExisting has Poll find nothing while there are no more sockets than now.
func (l *Listeners) IgnoreExisting(dir string) { l.existing = l.countIn(dir) }

// Poll looks at a net folder of /proc. It tells of a server once: at the third poll that finds it running,
// unless something in the sandbox has connected to it, as a test does.
func (l *Listeners) Poll(dir string) (hints []Hint) {
	count := l.countIn(dir)
	steady := count == l.count
	l.count, l.existing = count, min(l.existing, count)
	if !steady {
		l.examined = 0
	}
	if len(l.pending) == 0 && (!steady || count == l.examined || count == l.existing) {
		return nil
	}
	ports, earlier := l.read(dir), l.pending
	l.examined, l.pending = count, map[uint16]string{}
	if l.decided == nil {
		l.decided = map[uint16]bool{}
	}
	for _, port := range slices.Sorted(maps.Keys(ports.Listening)) {
		switch socket := ports.Listening[port]; {
		case l.decided[port], l.Network.Serves(port), port >= firstEphemeral && port <= lastEphemeral:
		case ports.Connected[port]:
			l.decided[port] = true
		case earlier[port] != socket:
			l.pending[port] = socket
		default:
			l.decided[port] = true
			number := strconv.Itoa(int(port))
			hints = append(hints, Hint{report.Publish, number, "a server listens on it only inside the sandbox", l.fix(port)})
		}
	}
	return hints[:min(len(hints), maxHints)]
}

func (l *Listeners) countIn(dir string) int {
	if l.Brokered != nil {
		return len(l.Brokered().Listening)
	}
	return tcptable.Count(dir)
}

func (l *Listeners) read(dir string) tcptable.Ports {
	if l.Brokered != nil {
		return l.Brokered()
	}
	return tcptable.Read(dir)
}

func (l *Listeners) fix(port uint16) plan.Remedy {
	wanted := profiles.Port{Host: port, Inside: port}
	if l.HostDir != "" && tcptable.Read(l.HostDir).Listening[port] != "" {
		wanted.Host = 0
	}
	return flag("publish", wanted.String())
}
