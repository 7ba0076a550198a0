package nsjail

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/profiles"
)

// These are what a supervisor does besides running commands. They need its lock.

// turns is a session's count of turns, and of what the current one has done.
type turns struct {
	// named is the caller's name for it, or empty.
	named  string
	ended  int
	inTurn int
	// titles are the commands whose changes have not been applied.
	titles []string
}

// label groups applied changes. As outside a session, a command that names no
// turn is one of its own; but a program that owns the session ends its turns itself.
func (s *server) label() string {
	if s.named == "" && s.private {
		return s.name + "." + strconv.Itoa(s.ended+1)
	}
	return s.named
}

func (s *server) endTurn(result *Result) error {
	if s.stage != Direct {
		if err := s.release(result, "the end of a turn"); err != nil {
			return err
		}
	}
	s.named, s.ended, s.inTurn = "", s.ended+1, 0
	return nil
}

// joinTurn ends the turn if a command names another.
func (s *server) joinTurn(named string, result *Result) error {
	if named == s.named || named == "" && s.stage != Undoable {
		return nil
	}
	err := s.endTurn(result)
	if err == nil {
		s.named = named
	}
	return err
}

func (s *server) addTitle(title string) {
	if s.stage == Undoable && len(s.titles) < maxPending {
		s.titles = append(s.titles, shorten(s.secrets.Set().String(title)))
	}
}

// regrant adds flags to the session's last layer, or takes them out.
func (s *server) regrant(flags []profiles.Flag, add bool, result *Result) error {
	grants := slices.DeleteFunc(slices.Clone(s.grants), func(f profiles.Flag) bool { return slices.Contains(flags, f) })
	if add {
		grants = append(grants, flags...)
	}
	request := s.request
	base, err := profiles.Load(request)
	if err != nil {
		return err
	} else if !slices.Equal(base.Policy(), s.policy) {
		return fault.New("the profile's files have changed since session "+s.name+" began", "change them back, or cordon session stop "+s.name)
	}
	request.Flags = slices.Concat(request.Flags, grants)
	profile, err := profiles.Load(request)
	if err != nil {
		return err
	}
	host := s.host
	host.State = nil
	if s.box != nil {
		host.StageName = s.box.host.StageName
	}
	planned, err := plan.Make(asLaunched(profile), host)
	if err != nil {
		return err
	}
	if add && asLaunched(profile).Engine == profiles.EngineLandlock && promise.NeedsProxy(profile) && !promise.NeedsProxy(base) {
		return fault.New("the landlock engine cannot allow one host or port, only the host's whole network", "cordon session allow "+s.name+" --net host")
	}
	onlyHosts := !slices.ContainsFunc(flags, func(f profiles.Flag) bool { return f.Name != "allow-host" && f.Name != "deny-host" })
	switch box := s.box; {
	case box == nil:
	case onlyHosts && box.profile.Network != profiles.NetworkNone && box.proxy != nil:
		policy := planned.Network.Policy
		policy.HostPorts = box.plan.Network.Policy.HostPorts
		box.proxy.SetPolicy(policy)
		box.offline = profile.Network == profiles.NetworkNone
	default:
		if err := s.release(result, "that grant"); err != nil && add {
			return err
		} else if err != nil {
			s.outdated = true
			result.note(fault.New("what runs in the session keeps the grant that was taken back, so no new command will start", fault.Fix(err)))
		}
	}
	former := s.profile
	s.profile = profile
	if add && s.box == nil {
		// Some grants fail only now, such as a port that is in use.
		if err := s.build(result); err != nil {
			s.profile = former
			return err
		}
		s.used = time.Now()
		s.linger()
	}
	s.widened, s.grants = profile.Policy(), grants
	return nil
}

func (s *server) absolute(name string) string {
	if len(name) == 0 || name[0] != '/' {
		return s.box.plan.Project() + "/" + name
	}
	return name
}

func outsideRoots(act, name, path string) error {
	return fault.WithFix(remoteError{fmt.Sprintf("cannot %s %s: %s is outside the folders granted for that", act, name, path), unix.EACCES},
		"--"+act+" "+fault.ShellWord(path))
}

// reach has init open a file for the file tools.
func (s *server) reach(verb pid1.Verb, name string) (int, error) {
	box, write := s.box, verb == pid1.Create
	path, act, roots := s.absolute(name), "read", s.readRoots
	if write {
		act, roots = "write", s.writeRoots
	}
	event, fds, err := box.ask(&pid1.Request{Verb: verb, Name: path, Roots: roots})
	switch {
	case err != nil:
		return -1, fmt.Errorf("%s %s: %w", act, name, err)
	case len(fds) == 1:
		return fds[0], nil
	case event.Step == pid1.StepJail:
		return -1, outsideRoots(act, name, event.Text)
	}
	err = remoteError{fmt.Sprintf("cannot %s %s: %s", act, name, event.Text), event.Errno}
	if box.confined() {
		if verdict := box.plan.Check(path, write); !verdict.Allowed {
			err = fault.WithFix(fmt.Errorf("%w (%s)", err, verdict.Rule), verdict.Fix)
		}
	}
	return -1, err
}

func (s *server) openFile(name string, result *Result) ([]int, error) {
	// A search opens thousands, and the plan may take a walk of the workspace.
	if err := s.enter(result, lingerTime); err != nil {
		return nil, err
	}
	fd, err := s.reach(pid1.Open, name)
	s.users, s.used = s.users-1, time.Now()
	s.linger()
	if err != nil {
		return nil, err
	}
	return []int{fd}, nil
}

func (s *server) writeFile(name string, data []byte, result *Result) error {
	if err := s.enter(result, 0); err != nil {
		return err
	}
	defer s.leave(result)
	fd, err := s.reach(pid1.Create, name)
	if err != nil {
		return err
	}
	s.addTitle("write " + fault.ShellWord(name))
	file := os.NewFile(uintptr(fd), name)
	return errors.Join(overwrite(file, data), file.Close())
}

// overwrite first writes the part by which the file grows, so that a full disk leaves it as it was.
func overwrite(file *os.File, data []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	over := min(info.Size(), int64(len(data)))
	if _, err := file.WriteAt(data[over:], over); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	if _, err := file.WriteAt(data[:over], 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(data)))
}
