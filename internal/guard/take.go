package guard

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// maxLive is how many files may be quarantined before the run is ended.
const maxLive = 100

// takeLive is take while the command still runs.
func (g *Guard) takeLive(s foundFile, action Action) error {
	if g.quarantine.Count() >= maxLive {
		return fault.New(fmt.Sprintf("ended the run: protected files were created more than %d times, last %s",
			maxLive, s.path),
			cmp.Or(allowFlag(s.path, action), "use a workspace that does not hold that path"))
	}
	// Under another name a hidden file would still be readable.
	err := g.quarantine.MoveLive(s.dir, s.name, s.path, reason(action), allowFlag(s.path, action), action != Hidden)
	if errors.Is(err, unix.EXDEV) {
		return fault.New("ended the run: the hidden path "+s.path+" appeared",
			"use a workspace that does not hold that path")
	}
	return err
}

func (g *Guard) take(s foundFile, action Action) error {
	return g.quarantine.Move(s.dir, s.name, s.path, reason(action), allowFlag(s.path, action))
}

func (g *Guard) takeFromGit(dir fsat.Dir, name, path, why string) error {
	return g.quarantine.Move(dir, name, path, why, "--git write")
}

func reason(action Action) string {
	if action == Hidden {
		return "it is a hidden path and appeared during the run"
	}
	return "it is a protected path and appeared during the run"
}

func allowFlag(path string, action Action) string {
	switch action {
	case Repository:
		return "--git write"
	case Hidden:
		// An agent reads this too, and must not be told how to uncover a credential.
		return ""
	}
	return "--write " + fault.ShellWord(path)
}
