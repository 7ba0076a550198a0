// Package limits bounds the memory, CPU time and processes of a sandbox's
// commands, and tells what each of them used. It runs on the host, and trusts
// the kernel's cgroup files, which no command can write.
//
// The limits are set on one cgroup, and each command has its own below that:
//
//	cordon-run-ID/   the limits; holds no process
//	    1/, 2/, …    one command each, for its figures
//
// So a command that mounts its own cgroup finds nothing there to lift. Neither
// the supervisor nor init is in it, so no limit can kill them.
package limits

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// The limits, as a profile and a Result name them.
const (
	Memory    = "memory"
	CPUs      = "cpus"
	Processes = "processes"
	TmpSize   = "tmpSize"
)

// Sandbox says what the commands run in.
type Sandbox struct {
	// Init is the process that forks the commands, or zero if there will be none.
	Init int
	// Namespaces says that it has a user namespace and private temporary folders.
	Namespaces bool
	// OwnKernel says that the commands' processes are another kernel's, which this one cannot count.
	OwnKernel bool
	// Unconfined says that a command has the user's own access to the cgroup files.
	Unconfined bool
}

// Group is one set of limits, for any number of commands at once. A nil Group
// is no limits, and all its methods work.
type Group struct {
	want     profiles.Limits
	sandbox  Sandbox
	enforced []string
	// unenforced says why a limit does not hold.
	unenforced error
	// cgroups holds one for each hierarchy in use.
	cgroups []*cgroup
	// usesRlimit says that RLIMIT_NPROC stands in for a cgroup.
	usesRlimit bool

	mu       sync.Mutex
	temp     *tempSpace
	commands int
	// lingering are the cgroups of ended commands that still held a process.
	lingering []string
}

// Open applies want. A limit that cannot be enforced is an error, unless waived.
func Open(want profiles.Limits, waived bool, sandbox Sandbox) (*Group, error) {
	asked := names(want)
	if len(asked) == 0 {
		return nil, nil
	}
	g := &Group{want: want, sandbox: sandbox}
	if sandbox.OwnKernel {
		want.Processes = 0 // it would bind the runtime's own threads
	}
	var failed map[string]error
	g.cgroups, failed = makeCgroups(want, sandbox.Init)
	if sandbox.OwnKernel {
		failed[Processes] = fault.New("this engine has a kernel of its own, whose processes the host does not count",
			"limit memory in its place")
	} else if failed[Processes] != nil && sandbox.Namespaces && !realRoot() {
		g.usesRlimit, failed[Processes] = true, nil
	}
	if want.TmpSize > 0 && !sandbox.Namespaces {
		failed[TmpSize] = fault.New("this engine has no temporary file system of its own", "use the namespaces engine")
	}
	var broken []string
	var cause error
	for _, name := range asked {
		err := failed[name]
		if err == nil {
			g.enforced = append(g.enforced, name)
		}
		if err == nil && sandbox.Unconfined && name != TmpSize {
			err = fault.New("nothing keeps the command from leaving its cgroup", "use the namespaces engine")
		}
		if err == nil {
			continue
		}
		broken = append(broken, name)
		if cause == nil {
			cause = err
		}
	}
	if cause == nil {
		return g, nil
	}
	fix := "run without: --waive " + string(profiles.PromiseLimits)
	if remedy := fault.Fix(cause); remedy != "" {
		fix = remedy + "; or " + fix
	}
	g.unenforced = fault.WithFix(fmt.Errorf("cannot limit %s: %w", strings.Join(broken, ", "), cause), fix)
	if !waived {
		return nil, errors.Join(g.unenforced, g.Close())
	}
	return g, nil
}

// names lists the limits that are set.
func names(want profiles.Limits) (set []string) {
	for _, limit := range [...]struct {
		name string
		set  bool
	}{{Memory, want.Memory > 0}, {CPUs, want.CPUs > 0}, {Processes, want.Processes > 0}, {TmpSize, want.TmpSize > 0}} {
		if limit.set {
			set = append(set, limit.name)
		}
	}
	return set
}

// realRoot reports whether the user is the one whom RLIMIT_NPROC does not bind.
// In a container that need not be uid 0, but it is always the owner of /proc.
func realRoot() bool {
	var st unix.Stat_t
	return unix.Stat("/proc", &st) != nil || int(st.Uid) == unix.Getuid()
}

// Enforced names the limits that are applied.
func (g *Group) Enforced() []string {
	if g == nil {
		return nil
	}
	return slices.Clone(g.enforced)
}

// Waived reports whether the waiver was needed.
func (g *Group) Waived() bool { return g.WaivedError() != nil }

// WaivedError returns the error that the waiver set aside, or nil.
func (g *Group) WaivedError() error {
	if g == nil {
		return nil
	}
	return g.unenforced
}

// Close kills what is left in the cgroups, and removes them.
func (g *Group) Close() (err error) {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.cgroups {
		err = errors.Join(err, c.close())
	}
	g.temp.close()
	g.cgroups, g.temp, g.lingering = nil, nil, nil
	return err
}
