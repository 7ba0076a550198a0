package main

import (
	"slices"
	"strconv"
	"strings"
)

// bwrap gives cordon-bwrap and bubblewrap the same command lines.
func bwrap(s *scene) error {
	if err := s.shell(s.home, "mkdir many; cd many; seq 300 | xargs mkdir"); err != nil {
		return err
	}
	defer func() { _ = s.shell(s.home, "rm -r many") }()
	usual := strings.Fields("bwrap --unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp")
	var binds []string
	for i := 1; i <= 300; i++ {
		path := s.home + "/many/" + strconv.Itoa(i)
		binds = append(binds, "--ro-bind", path, path)
	}
	for _, line := range []struct {
		what   string
		args   []string
		rounds int
	}{
		{"one bind", strings.Fields("bwrap --ro-bind / /"), 300},
		{"all namespaces, /dev and /proc", usual, 300},
		{"those, a workspace and 30 masks", s.bubblewrap(), 300},
		{"those and 300 binds", slices.Concat(s.bubblewrap(), binds), 30},
	} {
		t, err := s.race(line.rounds, s.in([]string{s.dir + "/bin/cordon-bwrap"}, line.args[1:], nothing), s.in(line.args, nothing))
		switch {
		case err != nil:
			return err
		case len(line.args) < len(binds):
			row("cordon-bwrap / bubblewrap: "+line.what, t[0], t[1], "ms", "goal: at most 1")
		default:
			row("bubblewrap / cordon-bwrap: "+line.what, t[1], t[0], "ms", "goal: at least 20")
		}
	}
	return nil
}
