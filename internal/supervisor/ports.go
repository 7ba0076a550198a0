package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
)

// binding is a port that the profile asks for, and the host's port that it has.
type binding struct {
	asked profiles.Port
	host  uint16
}

func (b binding) port() profiles.Port { return profiles.Port{Host: b.host, Inside: b.asked.Inside} }

func portsOf(bindings []binding) (ports []profiles.Port) {
	for _, b := range bindings {
		ports = append(ports, b.port())
	}
	return ports
}

func findBinding(bindings []binding, asked profiles.Port) (host uint16) {
	if i := slices.IndexFunc(bindings, func(b binding) bool { return b.asked == asked }); i >= 0 {
		return bindings[i].host
	}
	return 0
}

// published are a sandbox's ports. A session changes them while its commands read them.
type published struct {
	mu       sync.Mutex
	bindings []binding
}

// Ports returns those that are published now.
func (s *Sandbox) Ports() []profiles.Port {
	s.published.mu.Lock()
	defer s.published.mu.Unlock()
	return portsOf(s.published.bindings)
}

// Ports returns those of the session's last sandbox, which the next one takes again.
func (p *Persistent) Ports() []profiles.Port { return portsOf(p.bindings) }

// currentNetwork is the plan's, with the ports that have been published since.
func (s *Sandbox) currentNetwork() netns.Config {
	config := s.Plan.Network.Config
	for _, port := range s.Ports() {
		config.Publish = append(slices.Clip(config.Publish), port.Inside)
	}
	return config
}

// CanSetPorts reports whether the running sandbox can take the published ports of another plan.
func (s *Sandbox) CanSetPorts(planned *plan.Plan) bool {
	return s.Plan.BrokersSockets() ||
		!slices.ContainsFunc(planned.Network.Config.Publish, func(port uint16) bool { return !s.Plan.Network.Config.CanPublish(port) })
}

// SetPorts makes the running sandbox's published ports those of another profile. If it fails, they stay as they were.
func (s *Sandbox) SetPorts(profile *profiles.Profile, result *Result) (err error) {
	if s.Plan.Network.Shared {
		return nil
	}
	if s.proxy == nil {
		if s.proxy, err = proxy.Start(proxy.Config{Policy: s.Plan.Network.Policy, Log: s.log}); err != nil {
			return err
		}
		s.reachInside()
	}
	if !s.proxy.ReachesInside() {
		event, fds, err := s.Ask(&protocol.Request{Verb: protocol.Publish})
		if err == nil && len(fds) != 1 {
			fsat.CloseAll(fds)
			err = errors.New(event.Text)
		}
		if err == nil {
			err = s.proxy.Attach(netns.Sockets{Kinds: []netns.Kind{netns.Publisher}, FDs: fds})
		}
		if err != nil {
			return fmt.Errorf("cannot reach the sandbox's ports: %w", err)
		}
	}
	notes, err := s.publish(profile)
	result.AddNotes(notes...)
	s.rememberPorts()
	return err
}

// publish takes the profile's ports on the host, and gives up any others. If it fails, it changes nothing.
func (s *Sandbox) publish(profile *profiles.Profile) (notes []error, err error) {
	s.published.mu.Lock()
	defer s.published.mu.Unlock()
	old := s.published.bindings
	var next []binding
	for _, asked := range inOrderOfClaim(profile) {
		b := binding{asked, findBinding(old, asked)}
		var note error
		if b.host == 0 {
			b.host, note, err = s.takePort(asked, slices.Concat(old, next))
		}
		switch {
		case errors.Is(err, unix.EADDRINUSE) && slices.Contains(profile.SavedPorts, asked):
			// Every run in the project asks for a saved port, and only one can have it.
			err, note = nil, fault.New(
				fmt.Sprintf("port %d, which cordon allow saved, is in use on the host, so this run does not publish it", asked.Host),
				"stop what listens there, if this run needs it; or cordon allow --remove --publish "+asked.String())
		case err != nil:
			s.unpublish(next, old)
			return nil, err
		default:
			next = append(next, b)
		}
		if note != nil {
			notes = append(notes, note)
		}
	}
	s.unpublish(old, next)
	s.published.bindings = next
	return notes, nil
}

// rememberPorts has the session's next sandbox take the ports that this one has.
func (s *Sandbox) rememberPorts() {
	if s.Session != nil {
		s.Session.bindings = s.published.bindings
	}
}

// inOrderOfClaim puts first the ports that must be had, then the saved ones, and last those that cordon chooses.
func inOrderOfClaim(profile *profiles.Profile) []profiles.Port {
	rank := func(port profiles.Port) int {
		switch {
		case port.Host == 0:
			return 2
		case slices.Contains(profile.SavedPorts, port):
			return 1
		}
		return 0
	}
	ports := slices.Clone(profile.Publish)
	slices.SortStableFunc(ports, func(a, b profiles.Port) int { return cmp.Compare(rank(a), rank(b)) })
	return ports
}

// takePort listens on the host. The note tells of a port that cordon has chosen.
func (s *Sandbox) takePort(asked profiles.Port, own []binding) (host uint16, note, err error) {
	if i := slices.IndexFunc(own, func(b binding) bool { return b.host == asked.Host }); i >= 0 {
		err := fmt.Errorf("cannot publish %s: the host's port leads to port %d inside (%w)", asked, own[i].asked.Inside, unix.EADDRINUSE)
		return 0, nil, fault.WithFix(err, fmt.Sprintf("have cordon choose another: --publish 0:%d", asked.Inside))
	}
	if asked.Host == 0 && s.Session != nil {
		// Its callers have been told the number, so a rebuild keeps it if it can.
		if former := findBinding(s.Session.bindings, asked); former != 0 {
			if host, err = s.proxy.Publish(former, asked.Inside); err == nil {
				return host, nil, nil
			}
		}
	}
	if host, err = s.proxy.Publish(asked.Host, asked.Inside); err == nil && asked.Host == 0 {
		note = fmt.Errorf("port %d is published at localhost:%d", asked.Inside, host)
	}
	return host, note, err
}

func (s *Sandbox) unpublish(bindings, kept []binding) {
	for _, b := range bindings {
		if !slices.Contains(kept, b) {
			s.proxy.Unpublish(b.host)
		}
	}
}
