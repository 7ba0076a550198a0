package nsjail

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/profiles"
)

// guest is the venue of a command that enters a session.
type guest struct {
	*link
	cmd *Cmd
}

// ofOneCommand reports whether a flag sets nothing for the rest of a session.
func ofOneCommand(flag profiles.Flag) bool {
	return flag.Name == "env" || flag.Name == "secret" || flag.Name == "timeout"
}

func (o Options) namesPolicy() bool {
	return o.Profile != "" || o.NoProject || slices.ContainsFunc(o.Flags, func(f profiles.Flag) bool { return !ofOneCommand(f) && f.Name != "idle" })
}

// charter returns how to start a session with these options. Its supervisor has no current folder.
func (o Options) charter(stage Staging) (charter, error) {
	host, _, err := o.locate()
	if info, statErr := os.Stat(o.Profile); statErr == nil && strings.Contains(o.Profile, "/") && (!info.Mode().IsRegular() || strings.HasPrefix(o.Profile, "/dev/")) {
		return charter{}, fault.New("a session reads its profile again and again, which it cannot do with "+o.Profile, "save it as a file")
	}
	absolute := func(name string) string {
		if isFile := strings.Contains(name, "/") || strings.HasSuffix(name, ".json"); !isFile || filepath.IsAbs(name) || strings.HasPrefix(name, "~/") {
			return name
		}
		dir, _ := filepath.EvalSymlinks(host.Dir) // it has just been found
		return filepath.Join(dir, name)
	}
	o.Profile, o.Flags = absolute(o.Profile), slices.DeleteFunc(slices.Clone(o.Flags), ofOneCommand)
	for i, flag := range o.Flags {
		if flag.Name == "seccomp" {
			o.Flags[i].Value = absolute(flag.Value)
		}
	}
	if o.Workspace != "" {
		o.Workspace = host.Workspace
	}
	return charter{Options: o, dir: host.Dir, stage: stage}, err
}

func (g *guest) find(c *Cmd) (t terms, err error) {
	if g.link, err = c.enter(); err != nil {
		return t, err
	}
	g.cmd = c
	c.warn(g.notes...)
	g.notes = nil
	own, ownRequest, err := c.locate()
	if err != nil && !g.private {
		return t, err
	}
	options := c.Options
	if !options.namesPolicy() {
		options = g.Options
		options.Flags = append(options.Flags, c.Flags...)
	}
	options.Workspace = g.Workspace
	host, request, err := options.locateFrom(g.dir)
	if err == nil {
		t.profile, err = profiles.Load(request)
	}
	if err != nil {
		return t, err
	}
	differences := g.differences(t.profile.Policy())
	// An unattached home has no workspace, so the caller may be anywhere.
	detached := g.home != "" && g.Workspace == ""
	switch {
	case g.private:
	case own.Attached && (detached || ownRequest.Workspace != g.workspace), !own.Attached && !detached && !fsat.Within(ownRequest.Workspace, g.workspace):
		differences = append(differences, "+ workspace: "+ownRequest.Workspace, "- workspace: "+g.workspace)
	default:
		host.Dir = own.Dir
	}
	if c.Stage != Direct && c.Stage != g.stage {
		differences = append(differences, "+ staging: "+c.Stage.name(), "- staging: "+g.stage.name())
	}
	if len(differences) > 0 {
		return t, fault.New(
			fmt.Sprintf("session %s runs with another policy (+ is asked for, - is the session's): %s", g.name, strings.Join(differences, "; ")),
			fmt.Sprintf("to enter it as it is, give no policy flag but -w %s; or widen it with cordon session allow %[2]s FLAG…, or cordon session stop %[2]s", fault.ShellWord(g.workspace), g.name))
	}
	// What needs approval depends on what the session has been granted since.
	if len(g.grants) > 0 {
		request.Flags = slices.Concat(request.Flags, g.grants)
		if t.profile, err = profiles.Load(request); err != nil {
			return t, err
		}
	}
	t.host, t.approved, t.secrets = host, g.approved, g.secrets
	return t, nil
}

// enter connects to the command's session, and starts it if need be.
func (c *Cmd) enter() (*link, error) {
	switch {
	case c.Stage == StageAndDiscard:
		return nil, fault.New("a session cannot throw its changes away", "run the command on its own")
	case c.Session != nil && c.Session.own != nil:
		return c.Session.connect()
	}
	name := randomName("job-")
	if c.Session != nil {
		name = c.Session.name
	}
	return dial{name: name, found: func(former *charter) (charter, error) {
		next, err := c.charter(c.Stage)
		next.transient = c.Session == nil
		if former == nil || err != nil {
			return next, err
		}
		if request, _ := c.Request(); former.dormant != "" && !fsat.Within(request.Workspace, former.dormant) {
			return next, nil // the name is being used for another project
		}
		// What a command leaves unsaid is the session's, so a crash or a pause must not widen it.
		if !c.namesPolicy() {
			next.Options, next.dir = former.Options, former.dir
		} else if c.Workspace == "" {
			next.Workspace, next.dir = former.Workspace, former.dir
		}
		next.stage = cmp.Or(c.Stage, former.stage)
		return next, nil
	}}.connect()
}

// differences lets a command ask for what the session began with, and for any of its grants.
func (g *guest) differences(asked []string) (differences []string) {
	for _, line := range asked {
		if !slices.Contains(g.policy, line) && !slices.Contains(g.widened, line) {
			differences = append(differences, "+ "+line)
		}
	}
	for _, line := range g.widened {
		if !slices.Contains(asked, line) && slices.Contains(g.policy, line) {
			differences = append(differences, "- "+line)
		}
	}
	return differences
}

func (g *guest) open(_ *order, _ []int, planned func()) error {
	planned()
	return nil
}

func (g *guest) terminal(o *order) ([]int, error) {
	r, fds, err := g.ask(&call{errand: callTerminal, order: *o})
	if err == nil {
		g.notes, err = append(g.notes, r.result.notes...), r.result.err()
	}
	return fds, err
}

func (g *guest) start(o *order, streams []int) error {
	if err := g.conn.Send(&call{errand: callRun, order: *o}, streams...); err != nil {
		return g.lost(err)
	}
	return nil
}

func (g *guest) signal(verb pid1.Verb, s syscall.Signal) {
	_ = g.conn.Send(&call{errand: callSignal, verb: verb, signal: s}) // next learns of a lost session
}

func (g *guest) next() (Result, bool) {
	r, _, err := g.hear()
	for r.more && len(r.result.notes) > 0 {
		g.cmd.warn(r.result.notes...)
		r, _, err = g.hear()
	}
	r.result.fail(err)
	return r.result, !r.more
}

func (g *guest) close(result *Result, pipes []int) {
	if g.link == nil {
		return
	}
	result.note(g.notes...)
	if result.Job != "" && len(pipes) > 0 {
		_ = g.conn.Send(&call{errand: callAdopt}, pipes...) // a session that has ended has no use for them
	}
	g.link.close()
	if g.transient && g.fresh && result.Job == "" {
		_ = NamedSession(g.name).Stop() // or else it stops when it has been idle
	}
}
