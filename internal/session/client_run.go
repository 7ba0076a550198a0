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
func (client *Client) TakeNotes() (notes []error) {
	notes, client.notes = client.notes, nil
	return notes
}

// Granted returns the keys of the commands that are approved for the session, and the secrets that it scrubs.
func (client *Client) Granted() (approved []string, secrets []scrub.Secret) {
	return client.approved, client.secrets
}

// PolicyFor returns the profile of a command that asks for these options. It refuses those that differ from the session's.
func (client *Client) PolicyFor(asked options.Options, stage supervisor.Staging) (profile *profiles.Profile, host plan.Host, err error) {
	own, ownRequest, err := asked.Locate()
	if err != nil && !client.private {
		return nil, host, err
	}
	opts := asked
	if !opts.NamesPolicy() {
		opts = client.Options
		opts.Flags = append(opts.Flags, asked.Flags...)
	}
	opts.Workspace = client.Workspace
	host, request, err := opts.LocateFrom(client.dir)
	if err == nil {
		profile, err = options.LoadProfile(request)
	}
	if err != nil {
		return nil, host, err
	}
	differences := client.differences(profile.Policy())
	// An unattached home has no workspace, so the caller may be anywhere.
	detached := client.home != "" && client.Workspace == ""
	switch {
	case client.private:
	case own.Attached && (detached || ownRequest.Workspace != client.workspace), !own.Attached && !detached && !fsat.Within(ownRequest.Workspace, client.workspace):
		differences = append(differences, "+ workspace: "+ownRequest.Workspace, "- workspace: "+client.workspace)
	default:
		host.Dir = own.Dir
	}
	if stage != supervisor.Direct && stage != client.stage {
		differences = append(differences, "+ staging: "+stage.Name(), "- staging: "+client.stage.Name())
	}
	if len(differences) > 0 {
		return nil, host, fault.New(
			fmt.Sprintf("session %s runs with another policy (+ is asked for, - is the session's): %s", client.name, strings.Join(differences, "; ")),
			fmt.Sprintf("to enter it as it is, give no policy flag but -w %s; or widen it with cordon session allow %[2]s FLAG…, or cordon session stop %[2]s", fault.ShellWord(client.workspace), client.name))
	}
	// What needs approval depends on what the session has been granted since.
	if len(client.grants) > 0 {
		request.Flags = slices.Concat(request.Flags, client.grants)
		if profile, err = options.LoadProfile(request); err != nil {
			return nil, host, err
		}
	}
	return profile, host, nil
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
func (client *Client) differences(asked []string) (differences []string) {
	for _, line := range asked {
		if !slices.Contains(client.policy, line) && !slices.Contains(client.widened, line) {
			differences = append(differences, "+ "+line)
		}
	}
	for _, line := range client.widened {
		if !slices.Contains(asked, line) && slices.Contains(client.policy, line) {
			differences = append(differences, "- "+line)
		}
	}
	return differences
}

// Terminal returns the master and the peer of a private terminal.
func (client *Client) Terminal(o *supervisor.RunRequest) ([]int, error) {
	r, fds, err := client.ask(&call{method: methodTerminal, order: *o})
	if err == nil {
		client.notes, err = append(client.notes, r.result.Notes...), r.result.Err()
	}
	return fds, err
}

// Run starts the command. It takes the three streams, unless it detaches, and then its other descriptors.
func (client *Client) Run(o *supervisor.RunRequest, streams []int) error {
	if err := client.conn.Send(&call{method: methodRun, order: *o}, streams...); err != nil {
		return client.explainLost(err)
	}
	return nil
}

// Signal has init signal the command.
func (client *Client) Signal(verb protocol.Verb, s syscall.Signal) {
	_ = client.conn.Send(&call{method: methodSignal, verb: verb, signal: s}) // next learns of a lost session
}

// Next waits until the command has ended, or else has stopped. hear gets the notes that come meanwhile.
func (client *Client) Next(hear func(error)) (supervisor.Result, bool) {
	r, _, err := client.receive()
	for r.more && len(r.result.Notes) > 0 {
		fault.Tell(hear, r.result.Notes...)
		r, _, err = client.receive()
	}
	r.result.Fail(err)
	return r.result, !r.more
}

// Finish closes the connection. If the command has left a job, the session takes the pipes to which that may write.
func (client *Client) Finish(result *supervisor.Result, pipes []int) {
	result.AddNotes(client.notes...)
	if result.Job != "" && len(pipes) > 0 {
		_ = client.conn.Send(&call{method: methodAdoptPipes}, pipes...) // a session that has ended has no use for them
	}
	client.close()
	if client.transient && client.startedServer && result.Job == "" {
		_ = Named(client.name).Stop() // or else it stops when it has been idle
	}
}
