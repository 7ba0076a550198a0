package nsjail

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/profiles"
)

// venue is where a command runs: in a sandbox of its own, or in a session.
type venue interface {
	// find works out the command's policy.
	find(c *Cmd) (terms, error)
	// open makes the sandbox ready for a command with these descriptors. It calls planned
	// once what is left cannot take long; until then a signal ends the calling process.
	open(o *order, fds []int, planned func()) error
	// terminal returns the master and the peer of a private terminal.
	terminal(o *order) ([]int, error)
	// start takes the three streams, unless the command detaches, and then those of o.Descriptors.
	start(o *order, fds []int) error
	signal(pid1.Verb, syscall.Signal)
	// next waits until the command has ended, or else has stopped.
	next() (result Result, ended bool)
	// close follows whatever came before. pipes are those to which processes may still write.
	close(result *Result, pipes []int)
}

// terms are what a command runs under.
type terms struct {
	profile *profiles.Profile
	host    plan.Host
	// approved and secrets are what earlier commands of the session were granted and given.
	approved []string
	secrets  []scrub.Secret
}

// visit is one run of a Cmd, as its caller sees it.
type visit struct {
	*Cmd
	*running
	venue
	order
	streams *streams
	secrets *scrub.Set
	control jobControl
	// offered is set if grants are to be offered.
	offered *terms
}

func (v *visit) run() (result Result) {
	v.venue = new(alone)
	if v.Session != nil || v.Cmd.Detach {
		v.venue = new(guest)
	}
	if v.ctx == nil && !v.Cmd.Detach {
		v.control.catch()
		defer v.control.release()
	}
	err := v.begin()
	result.fail(err)
	if err == nil {
		result = v.attend()
	}
	pipes := v.streams.end(&result)
	v.close(&result, pipes)
	closeAll(pipes)
	result.scrub(v.secrets)
	return result
}

func (v *visit) begin() error {
	c := v.Cmd
	t, err := v.find(c)
	if err != nil {
		return err
	}
	v.order = order{
		Args: c.Args, From: t.host.Dir, Dir: c.Dir, Env: c.Env, EnvRules: t.profile.Env, Umask: umask(), Ignored: signals.Ignored(),
		Timeout: t.profile.Timeout, Observe: c.Observe, Turn: c.Turn, Detach: c.Detach,
	}
	if c.Env == nil {
		v.order.Env = t.host.Env
	}
	if c.Session != nil {
		v.Locators = plan.Locators(t.host.Env)
	}
	var extra []int
	if extra, v.Descriptors, err = c.extraFiles(); err != nil {
		return err
	}
	v.prepareOffer(t)
	if v.Approved, err = c.admit(t.profile, t.host, t.approved); err != nil {
		return err
	}
	if v.Secrets, err = loadSecrets(t.profile, t.host); err != nil {
		return err
	}
	v.secrets = scrub.New(slices.Concat(t.secrets, v.Secrets))
	if c.Detach {
		return v.start(&v.order, extra)
	}
	if v.streams, err = c.openStreams(v.secrets); err != nil {
		return err
	}
	if err := v.open(&v.order, slices.Concat(v.streams.fds[:], extra), v.control.arm); err != nil {
		return err
	}
	if relay := v.streams.relay; relay != nil {
		ends, err := v.terminal(&v.order)
		if err != nil {
			return err
		}
		if err := v.streams.attach(ends[0], ends[1]); err != nil {
			return err
		}
		v.Terminals = relay.FDs
	}
	err = v.start(&v.order, slices.Concat(v.streams.fds[:], extra))
	v.streams.handedOver()
	return err
}

// umask reads the process's without setting it, which another thread would feel.
func umask() int {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := bytes.Cut(status, []byte("\nUmask:\t"))
	mask, err := strconv.ParseUint(string(rest[:min(4, len(rest))]), 8, 12)
	if err != nil {
		return 0o077 // without /proc no sandbox starts
	}
	return int(mask)
}
