package plan

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// addHostSockets masks the sockets that are bound now, if Landlock cannot refuse them.
func (p *planner) addHostSockets() error {
	if p.landlocksFiles() && p.LandlockABI >= landlock.ConnectABI {
		return nil
	}
	p.searched = true
	table, err := local.ReadSystemFile("/proc/net/unix")
	if err != nil {
		return fmt.Errorf("list the host's sockets: %w", err)
	}
	mark, seen := &rule{kind: kindHostSocket}, map[string]bool{}
	for line := range strings.Lines(string(table)) {
		_, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !ok || seen[name] {
			continue
		}
		seen[name] = true
		if found := p.resolve("/" + name); found.file.Type() == unix.S_IFSOCK {
			p.place(found.path, mark)
		}
	}
	return nil
}
