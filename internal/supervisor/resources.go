package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/mounts"
)

// acquire takes what the plan says that the host must hold, and returns the mounts of the layers that it has locked.
// Close releases all of it, after a failure too.
func (s *Sandbox) acquire() (layers []mounts.Op, err error) {
	p, store := s.Plan, *s.Host.State
	if s.Profile.Home != "" {
		if s.home, err = homes.Use(store, s.Profile.Home); err != nil {
			return nil, err
		}
	}
	if !p.Engine.Confined {
		return nil, nil
	}
	if p.Sealed.Image.Name != "" {
		if s.system, err = homes.OpenSystem(store, s.home, p.Sealed.Image, p.Sealed.Top); err != nil {
			return nil, err
		}
		layers = s.system.Mounts
	}
	if s.ownFilter, err = ownFilter(s.Profile, store); err != nil {
		return nil, err
	}
	if s.Stage != nil {
		if err := s.Stage.Begin(p.Staging); err != nil {
			return nil, err
		}
	}
	if p.Network.Proxied() {
		if err := GuardKeys(s.Profile, nil); err != nil {
			return nil, err
		}
		config := proxy.Config{Policy: p.Network.Policy, Env: s.Host.Env, Log: s.log}
		config.Roots, config.Logins, config.Brokered = p.Roots, p.Logins, p.BrokersSockets()
		if s.proxy, err = proxy.Start(config); err != nil {
			return nil, err
		}
		if s.PortNotes, err = s.publish(s.Profile); err != nil {
			return nil, err
		}
	}
	if s.lease == nil {
		if err := s.acquirePrivate(); err != nil {
			return nil, err
		}
	}
	if err := s.carrySettings(); err != nil {
		return nil, err
	}
	if err := s.lendLogins(); err != nil {
		return nil, err
	}
	if s.Guard, err = guard.Begin(store, s.Host.RunID, p.Guard, p.Scratch); err != nil {
		return nil, fmt.Errorf("prepare the run: %w", err)
	}
	for file, text := range p.Copies {
		if err := fsat.Host.WriteFile(file, []byte(text), 0o644); err != nil {
			return nil, fmt.Errorf("write the copy of a tool's settings: %w", err)
		}
	}
	return slices.Concat(layers, s.lease.Mounts), s.createTrust()
}

// errNoRemap is also what a host that forbids user namespaces leads to, since an id mapping is one.
var errNoRemap = errors.New("without an idmapped mount")

// openRemaps returns a detached, idmapped mount for each of the plan's Remaps. The caller closes them.
func (s *Sandbox) openRemaps() (trees []int, err error) {
	for _, remap := range s.Plan.Remaps {
		fd, err := mounts.Remap(remap.Path, remap.Inode, remap.UID, remap.GID)
		if err != nil {
			fsat.CloseAll(trees)
			return nil, fault.WithFix(
				fmt.Errorf("root cannot act as uid %d, which owns %s, %w: %w", remap.UID, remap.Path, errNoRemap, err),
				fmt.Sprintf("run cordon as uid %d, or with -p container --engine landlock, or chown -R root %s",
					remap.UID, fault.ShellWord(remap.Path)))
		}
		trees = append(trees, fd)
	}
	return trees, nil
}
