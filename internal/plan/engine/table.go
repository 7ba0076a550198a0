package engine

import (
	"slices"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

var traits = [families]Traits{
	namespaces: {Confined: true, Namespaces: true},
	container:  {Confined: true, Namespaces: true, Runtime: true},
	kernel:     {Confined: true, Namespaces: true, Runtime: true, OwnKernel: true},
	inPlace:    {Confined: true},
	host:       {},
}

// Table has a row for each promise. docs/engines.md is checked against it.
var Table = []Row{
	{profiles.PromiseFiles, cells{
		inPlace: {Text: "with the broker, or ABI 3", lost: func(f Facts) bool {
			return !f.Brokered && f.ABI < landlock.TruncateABI
		}},
		host: never,
	}},
	{profiles.PromiseCredentials, cells{
		inPlace: {Text: "with the broker", lost: inWritableRoot(profiles.PromiseCredentials)},
		host:    never,
	}},
	{profiles.PromiseProtect, cells{
		inPlace: {Text: "with the broker", lost: inWritableRoot(profiles.PromiseProtect)},
		host:    never,
	}},
	{profiles.PromiseMetadata, cells{
		inPlace: {Text: "with the broker", lost: func(f Facts) bool { return !f.Brokered }},
		host:    never,
	}},
	{profiles.PromisePrivateTmp, cells{inPlace: never, host: never}},
	{profiles.PromisePrivateProc, cells{inPlace: never, host: never}},
	{profiles.PromiseLandlock, cells{
		namespaces: withLandlock, container: withLandlock,
		host: never,
	}},
	{profiles.PromiseHostSockets, cells{
		namespaces: abstractSockets, container: abstractSockets,
		inPlace: {Text: "with the broker, or ABI 9", lost: func(f Facts) bool { return !f.Brokered && f.ABI < landlock.ConnectABI }},
		host:    never,
	}},
	{profiles.PromiseKillTree, cells{inPlace: never, host: never}},
	{profiles.PromiseFileRules, cells{
		inPlace: {Text: "with the broker; no mounts", lost: func(f Facts) bool {
			return slices.Contains(f.InWritableRoot, profiles.PromiseFileRules) || hasRule(f, profiles.Mount)
		}},
		host: {Text: "no", lost: func(f Facts) bool {
			return f.Profile.Git != profiles.GitWrite || f.Profile.Unlisted != profiles.UnlistedRead ||
				hasRule(f, profiles.Read, profiles.Hide, profiles.HideUntracked, profiles.Protect, profiles.Mount)
		}},
	}},
	{profiles.PromiseNetwork, cells{
		namespaces: ownNetwork, container: ownNetwork, kernel: ownNetwork,
		inPlace: {
			Text: "with the broker, or none and host", ceded: ownNetwork.ceded,
			lost: func(f Facts) bool { return !f.Brokered && NeedsProxy(f.Profile) },
		},
		host: {Text: "no", lost: func(f Facts) bool { return f.Profile.Network != profiles.NetworkHost }},
	}},
	{profiles.PromiseSeccomp, cells{
		host: {Text: "no", lost: func(f Facts) bool { return f.Profile.Seccomp != profiles.SeccompNone }},
	}},
	// Package limits finds this out at the launch, and refuses by itself.
	{profiles.PromiseLimits, cells{
		namespaces: withCgroup, container: withCgroup, kernel: {Text: "with a cgroup; no processes"},
		inPlace: {Text: "with a cgroup; no tmpSize"}, host: {Text: "no"},
	}},
}

var (
	never = Cell{Text: "no", lost: func(Facts) bool { return true }}

	withLandlock = Cell{
		Text: "ABI 2", lost: func(f Facts) bool { return f.ABI < landlock.FilesABI },
		// An inner sandbox cannot mount under Landlock's file rules.
		ceded: func(f Facts) bool { return f.Profile.Seccomp == profiles.SeccompNested },
	}

	// Abstract sockets, such as X11's, belong to the network namespace.
	abstractSockets = Cell{Text: "with --net host, ABI 6", lost: func(f Facts) bool {
		return f.ABI < landlock.ScopeABI && f.Profile.Network == profiles.NetworkHost
	}}

	// The plan refuses rules on the host's network with a message of its own.
	ownNetwork = Cell{ceded: func(f Facts) bool { return f.Profile.Network == profiles.NetworkHost && NeedsProxy(f.Profile) }}

	withCgroup = Cell{Text: "with a cgroup"}
)

// NeedsProxy reports whether a profile's network is more than all or nothing.
func NeedsProxy(p *profiles.Profile) bool {
	switch {
	case len(p.HostPorts)+len(p.Publish) > 0:
		return true
	case p.Network == profiles.NetworkHost:
		_, isLimited := p.RequestLimit()
		return isLimited || len(p.Deny) > 0
	}
	return p.Network != profiles.NetworkNone
}

func inWritableRoot(p profiles.Promise) func(Facts) bool {
	return func(f Facts) bool { return slices.Contains(f.InWritableRoot, p) }
}

func hasRule(f Facts, kinds ...profiles.PathKind) bool {
	return slices.ContainsFunc(f.Profile.Paths, func(r profiles.PathRule) bool { return slices.Contains(kinds, r.Kind) })
}
