package client

import (
	"errors"
	"slices"
	"syscall"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// backend is where a command runs: in a sandbox of its own, or in a session.
type backend interface {
	// loadPolicy works out the command's policy.
	loadPolicy(c *Cmd) (runPolicy, error)
	// open makes the sandbox ready for a command with these descriptors. It calls planned
	// once what is left cannot take long; until then a signal ends the calling process.
	open(o *supervisor.RunRequest, fds []int, planned func()) error
	// ports returns those that are published for the command.
	ports(o *supervisor.RunRequest) ([]profiles.Port, error)
	// terminal returns the master and the peer of a private terminal.
	terminal(o *supervisor.RunRequest) ([]int, error)
	// start takes the three streams, unless the command detaches, and then those of o.Descriptors.
	start(o *supervisor.RunRequest, fds []int) error
	signal(protocol.Verb, syscall.Signal)
	// next waits until the command has ended, or else has stopped.
	next() (result supervisor.Result, ended bool)
	// close follows whatever came before. pipes are those to which processes may still write.
	close(result *supervisor.Result, pipes []int)
}

// runPolicy are what a command runs under.
type runPolicy struct {
	profile *profiles.Profile
	host    plan.Host
	// approved and secrets are what earlier commands of the session were granted and given.
	approved []string
	secrets  []scrub.Secret
}

// invocation is one run of a Cmd, as its caller sees it.
type invocation struct {
	*Cmd
	*Process
	backend
	supervisor.RunRequest
	streams    *streams
	secrets    *scrub.Set
	jobControl jobControl
	// offered is set if grants are to be offered.
	offered *runPolicy
}

func (inv *invocation) run() (result supervisor.Result) {
	inv.backend = new(oneShot)
	if inv.Session != nil || inv.Cmd.Detach {
		inv.backend = new(sessionBackend)
	}
	if !inv.Embedded && !inv.Cmd.Detach {
		inv.jobControl.catcher = signals.NewCatcher()
		defer inv.jobControl.catcher.Stop()
	}
	err := inv.begin()
	result.Fail(err)
	if err == nil {
		result = inv.wait()
	}
	pipes := inv.streams.end(&result)
	inv.close(&result, pipes)
	fsat.CloseAll(pipes)
	result.Scrub(inv.secrets)
	return result
}

func (inv *invocation) begin() error {
	c := inv.Cmd
	t, err := inv.loadPolicy(c)
	if err != nil {
		return err
	}
	inv.RunRequest = supervisor.RunRequest{
		Args: c.Args, From: t.host.Dir, Dir: c.Dir, Env: c.Env, EnvRules: t.profile.Env, Umask: int(fsat.Umask()), Ignored: signals.Ignored(),
		Timeout: t.profile.Timeout, Observe: c.Observe, Turn: c.Turn, Detach: c.Detach, ListChanges: !c.SkipChanges,
		ExitTimeout: c.ExitTimeout,
	}
	if c.Env == nil {
		inv.RunRequest.Env = t.host.Env
	} else {
		inv.EnvRules = plan.RulesForGiven(t.profile, c.Env, t.host.Env)
	}
	if c.Session != nil {
		inv.Locators = plan.Locators(t.host.Env)
	}
	var extra []int
	if extra, inv.Descriptors, err = c.extraFiles(); err != nil {
		return err
	}
	inv.prepareOffer(t)
	request := approval.Command{Args: c.Args, Dir: c.Dir, Profile: t.profile, Host: t.host, Approved: t.approved}
	if inv.Approved, err = approval.Admit(c.Context, request, c.Approve); err != nil {
		return errors.Join(err, supervisor.LogRefusal(t.profile, t.host, t.secretsAtHand(c.Env), err))
	}
	if err := refuseLogAmong(extra, t.profile.Log); err != nil {
		return err
	}
	if c.FakeSecrets {
		inv.Secrets = t.fakeSecrets()
	} else if inv.Secrets, err = t.loadSecrets(c.Context, c.Env); err != nil {
		return err
	}
	if err := supervisor.GuardKeys(t.profile, inv.Secrets); err != nil {
		return err
	}
	inv.Bindings = t.profile.Bindings()
	inv.secrets = scrub.New(slices.Concat(t.secrets, inv.Secrets))
	if c.Detach {
		if err := inv.notePorts(t.profile); err != nil {
			return err
		}
		return inv.start(&inv.RunRequest, extra)
	}
	if inv.streams, err = c.openStreams(inv.secrets, t.profile.Log); err != nil {
		return err
	}
	if err := inv.open(&inv.RunRequest, slices.Concat(inv.streams.fds[:], extra), inv.jobControl.startForwarding); err != nil {
		return err
	}
	if err := inv.notePorts(t.profile); err != nil {
		return err
	}
	if relay := inv.streams.relay; relay != nil {
		ends, err := inv.terminal(&inv.RunRequest)
		if err != nil {
			return err
		}
		if err := inv.streams.attach(ends[0], ends[1]); err != nil {
			return err
		}
		inv.Terminals = relay.FDs
	}
	err = inv.start(&inv.RunRequest, slices.Concat(inv.streams.fds[:], extra))
	inv.streams.closeChildEnds()
	return err
}

// notePorts keeps the published ports for Process.Ports, before the command can start its server.
func (inv *invocation) notePorts(profile *profiles.Profile) error {
	if len(profile.Publish) == 0 {
		return nil
	}
	ports, err := inv.ports(&inv.RunRequest)
	inv.published.Store(&ports)
	return err
}
