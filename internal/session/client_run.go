package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// TakeNotes returns what there is to tell of the session's start, once.
func (c *Client) TakeNotes() (notes []error) {
	notes, c.notes = c.notes, nil
	return notes
}

// Granted returns the keys of the commands that are approved for the session, and the secrets that it scrubs.
func (c *Client) Granted() (approved []string, secrets []scrub.Secret) {
	return c.approved, c.secrets
}

// PolicyFor returns the profile of a command that asks for these options. It refuses those that differ from the session's.
func (c *Client) PolicyFor(asked options.Options, stage supervisor.Staging) (profile *profiles.Profile, host plan.Host, err error) {
	_ = c.conn.Send(&call{method: methodExpect}) // Run learns of a lost session
	own, ownRequest, err := asked.Locate()
	if err != nil && !c.private {
		return nil, host, err
	}
	opts := asked
	if !opts.NamesPolicy() {
		opts = c.Options
		opts.Flags = append(opts.Flags, asked.Flags...)
	}
	opts.Workspace = c.Workspace
	host, request := own, opts.InPlaceOf(ownRequest)
	if err != nil || own.Dir != c.dir || asked.Workspace != c.Workspace {
		host, request, err = opts.LocateFrom(c.dir)
	}
	if err == nil {
		profile, err = options.LoadProfile(request)
	}
	if err != nil {
		return nil, host, err
	}
	policy, err := basePolicy(profile, request)
	if err != nil {
		return nil, host, err
	}
	differences := c.differences(policy)
	// A stored secret brings its hosts along, and so asks for a policy too.
	namesSecret := slices.ContainsFunc(asked.Flags, func(f profiles.Flag) bool { return f.Name == "secret" })
	if len(differences) > 0 && !asked.NamesPolicy() && !namesSecret {
		return nil, host, fault.New("the profile's files have changed since session "+c.name+
			" began (+ is new, - has gone): "+strings.Join(differences, "; "), fixChangedFiles(c.name))
	}
	// An unattached home has no workspace, so the caller may be anywhere.
	detached := c.home != "" && c.Workspace == ""
	switch {
	case c.private:
	case own.Attached && (detached || ownRequest.Workspace != c.workspace),
		!own.Attached && !detached && !fsat.Within(ownRequest.Workspace, c.workspace):
		differences = append(differences, "+ workspace: "+ownRequest.Workspace, "- workspace: "+c.workspace)
	default:
		host.Dir = own.Dir
	}
	if stage != supervisor.Direct && stage != c.stage {
		differences = append(differences, "+ staging: "+stage.Name(), "- staging: "+c.stage.Name())
	}
	if len(differences) > 0 {
		return nil, host, c.refuseOtherPolicy(differences)
	}
	// What needs approval depends on what the session has been granted since.
	if len(c.grants) > 0 {
		request.Flags = slices.Concat(request.Flags, c.grants)
		if profile, err = options.LoadProfile(request); err != nil {
			return nil, host, err
		}
	}
	return profile, host, nil
}

func (c *Client) refuseOtherPolicy(differences []string) error {
	const cause = "session %s runs with another policy (+ is asked for, - is the session's): %s"
	const fix = "to enter it as it is, give no policy flag but -w %s; " +
		"add a path, a host or a port with cordon session allow %[2]s FLAG…; for anything else, cordon session stop %[2]s"
	return fault.New(fmt.Sprintf(cause, c.name, strings.Join(differences, "; ")), fmt.Sprintf(fix, fault.ShellWord(c.workspace), c.name))
}

// Connect connects to a command's session, and starts it if need be. With no session, the command gets one of its own.
func Connect(s *Handle, asked options.Options, stage supervisor.Staging) (*Client, error) {
	switch {
	case stage == supervisor.StageAndDiscard:
		return nil, fault.New("a session cannot throw its changes away", "run the command on its own")
	case s != nil && s.own != nil:
		return s.connect()
	}
	name := randomName("job-")
	if s != nil {
		name = s.name
	}
	return dialer{name: name, configure: func(former *config) (config, error) {
		next, err := newConfig(asked, stage)
		next.transient = s == nil
		if former == nil || err != nil {
			return next, err
		}
		if request, _ := asked.Request(); former.dormant != "" && !fsat.Within(request.Workspace, former.dormant) {
			return next, nil // the name is being used for another project
		}
		// What a command leaves unsaid is the session's, so a crash or a pause must not widen it.
		if !asked.NamesPolicy() {
			next.Options, next.dir = former.Options, former.dir
		} else if asked.Workspace == "" {
			next.Workspace, next.dir = former.Workspace, former.dir
		}
		next.stage = cmp.Or(stage, former.stage)
		return next, nil
	}}.connect()
}

// differences lets a command ask for what the session began with, and for any of its grants.
func (c *Client) differences(asked []string) (differences []string) {
	for _, line := range asked {
		if !slices.Contains(c.policy, line) && !slices.Contains(c.widened, line) {
			differences = append(differences, "+ "+line)
		}
	}
	for _, line := range c.widened {
		if !slices.Contains(asked, line) && slices.Contains(c.policy, line) {
			differences = append(differences, "- "+line)
		}
	}
	return differences
}

// Terminal returns the master and the peer of a private terminal.
func (c *Client) Terminal(request *supervisor.RunRequest) ([]int, error) {
	r, fds, err := c.ask(&call{method: methodTerminal, run: *request})
	if err == nil {
		c.notes, err = append(c.notes, r.result.Notes...), r.result.Err()
	}
	return fds, err
}

// Ports returns those that are published for the command, which is yet to be run.
func (c *Client) Ports(request *supervisor.RunRequest) ([]profiles.Port, error) {
	r, _, err := c.ask(&call{method: methodPorts, run: *request})
	c.notes = append(c.notes, r.result.Notes...)
	return r.result.Ports, cmp.Or(err, r.result.Err())
}

// Run starts the command. It takes the three streams, unless it detaches, and then its other descriptors.
func (c *Client) Run(request *supervisor.RunRequest, streams []int) error {
	if err := c.conn.Send(&call{method: methodRun, run: *request}, streams...); err != nil {
		return c.explainLost(err)
	}
	return nil
}

// Signal has init signal the command.
func (c *Client) Signal(verb protocol.Verb, s syscall.Signal) {
	_ = c.conn.Send(&call{method: methodSignal, verb: verb, signal: s}) // Next learns of a lost session
}

// Next waits until the command has ended, or else has stopped. hear gets the notes that come meanwhile.
func (c *Client) Next(hear func(error)) (supervisor.Result, bool) {
	r, _, err := c.receive()
	for r.more && len(r.result.Notes) > 0 {
		fault.Tell(hear, r.result.Notes...)
		r, _, err = c.receive()
	}
	r.result.Fail(err)
	return r.result, !r.more
}

// Finish closes the connection. If the command has left a job, the session takes the pipes to which that may write.
func (c *Client) Finish(result *supervisor.Result, pipes []int) {
	result.AddNotes(c.notes...)
	if result.Job != "" && len(pipes) > 0 {
		_ = c.conn.Send(&call{method: methodAdoptPipes}, pipes...) // a session that has ended has no use for them
	}
	c.close()
	if c.transient && c.startedServer && result.Job == "" {
		_ = Named(c.name).Stop() // or else it stops when it has been idle
	}
}
