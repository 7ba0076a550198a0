package signing

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
)

// listTimeout ends a git that waits on a FIFO which an include names.
const listTimeout = 30 * time.Second

// Trust says what a config file may decide.
type Trust uint8

// The levels of trust.
const (
	// Writable is a file that a sandbox can write, or one that such a file includes. It decides nothing.
	Writable Trust = iota
	// Guarded is a file that cordon guards in a writable folder, as a repository's config is. It may name the key.
	Guarded
	// OutOfReach is a file in no folder that a sandbox writes. It may name a program too.
	OutOfReach
)

// Setting is one value of git's config.
type Setting struct {
	// Key is in lower case, but for its subsection. File is empty for a value from a variable.
	Key, Value, File string
	Trust            Trust
}

// Settings are in git's order, in which the last value of a key counts.
type Settings []Setting

// List has the host's git list its settings in dir, since only git knows which includeIf holds. That runs nothing that
// the settings name. env is all that git gets.
func List(git, dir string, env []string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, git, "config", "--list", "--null", "--show-scope", "--show-origin")
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	listing, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		line, _, _ := strings.Cut(string(exit.Stderr), "\n")
		err = errors.New(excerpt.Start(line, 200))
	}
	if err != nil {
		return "", fault.WithFix(fmt.Errorf("%s cannot list your settings: %w", git, err),
			"make git config --list --show-scope work here; it takes git 2.26 or later")
	}
	return string(listing), nil
}

// Parse reads what List has returned for dir. trust judges a file, which the repository has brought in or not.
func Parse(listing, dir string, trust func(file string, ofRepository bool) Trust) (settings Settings) {
	// The listing does not say which file has included which. So after a Writable file's include, all of its scope is.
	tainted := map[string]bool{}
	known := map[[2]string]Trust{}
	for fields := range slices.Chunk(strings.Split(listing, "\x00"), 3) {
		if len(fields) < 3 {
			break
		}
		scope, origin := fields[0], fields[1]
		s := Setting{Trust: OutOfReach}
		s.Key, s.Value, _ = strings.Cut(fields[2], "\n")
		if file, inFile := strings.CutPrefix(origin, "file:"); inFile {
			s.File = file
			if !path.IsAbs(file) {
				s.File = dir + "/" + file
			}
			id := [2]string{scope, file}
			if _, judged := known[id]; !judged {
				known[id] = trust(s.File, scope == "local" || scope == "worktree")
			}
			s.Trust = known[id]
		}
		if tainted[scope] {
			s.Trust = Writable
		}
		section, _, _ := strings.Cut(s.Key, ".")
		if s.Trust == Writable && (section == "include" || section == "includeif") {
			tainted[scope] = true
		}
		settings = append(settings, s)
	}
	return settings
}

// Last returns the setting that counts of some keys with one meaning. With none it is empty, and OutOfReach.
func (list Settings) Last(keys ...string) Setting {
	for _, s := range slices.Backward(list) {
		if slices.Contains(keys, s.Key) {
			return s
		}
	}
	return Setting{Trust: OutOfReach}
}

// require refuses a setting whose file is trusted less than that.
func (s Setting) require(least Trust) error {
	const move = "set it in your global git config, outside every folder that a sandbox writes"
	switch {
	case s.Trust >= least:
		return nil
	case s.Trust == Guarded:
		return fault.New(fmt.Sprintf("%s names a program in %s, which is in a folder that a sandbox can write", s.Key, s.File), move)
	}
	return fault.New(fmt.Sprintf("%s is set in %s, and a sandbox can write that file or one that may include it", s.Key, s.File),
		move+"; for a repository's own config, --git commit will do in place of --git write")
}
