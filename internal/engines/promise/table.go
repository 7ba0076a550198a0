package promise

import (
	"slices"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// Table has a row for each promise. docs/engines.md is checked against it.
var Table = []Row{
	{profiles.PromiseFiles, Cells{
		Landlock: {Text: "ABI 3", lost: func(f Facts) bool { return f.ABI < landlock.TruncateABI }},
		Host:     never,
	}},
	{profiles.PromiseCredentials, Cells{
		Landlock: {Text: "outside writable roots", lost: inWritableRoot(profiles.PromiseCredentials)},
		Host:     never,
	}},
	{profiles.PromiseProtect, Cells{
		Landlock: {Text: "if nothing is writable", lost: inWritableRoot(profiles.PromiseProtect)},
		Host:     never,
	}},
	{profiles.PromiseMetadata, Cells{Landlock: never, Host: never}},
	{profiles.PromisePrivateTmp, Cells{Landlock: never, Host: never}},
	{profiles.PromisePrivateProc, Cells{Landlock: never, Host: never}},
	{profiles.PromiseLandlock, Cells{
		Namespaces: secondWall, Container: secondWall,
		Host: never,
	}},
	{profiles.PromiseHostSockets, Cells{
		Namespaces: abstractSockets, Container: abstractSockets,
		Landlock: {Text: "ABI 9", lost: func(f Facts) bool { return f.ABI < landlock.ConnectABI }},
		Host:     never,
	}},
	{profiles.PromiseKillTree, Cells{Landlock: never, Host: never}},
	{profiles.PromiseFileRules, Cells{
		Landlock: {Text: "outside writable roots; no mounts", lost: func(f Facts) bool {
			return slices.Contains(f.Swallowed, profiles.PromiseFileRules) || hasRule(f, profiles.Mount)
		}},
		Host: {Text: "no", lost: func(f Facts) bool {
			return f.Profile.Git != profiles.GitWrite || f.Profile.Unlisted != profiles.UnlistedRead ||
				hasRule(f, profiles.Read, profiles.Hide, profiles.HideUntracked, profiles.Protect, profiles.Mount)
		}},
	}},
	{profiles.PromiseNetwork, Cells{
		Namespaces: ownNetwork, Container: ownNetwork, Kernel: ownNetwork,
		Landlock: {Text: "none and host", lost: func(f Facts) bool { return NeedsProxy(f.Profile) }},
		Host:     {Text: "no", lost: func(f Facts) bool { return f.Profile.Network != profiles.NetworkHost }},
	}},
	{profiles.PromiseSeccomp, Cells{
		Host: {Text: "no", lost: func(f Facts) bool { return f.Profile.Seccomp != profiles.SeccompNone }},
	}},
	// Package limits finds this out at the launch, and refuses by itself.
	{profiles.PromiseLimits, Cells{
		Namespaces: withCgroup, Container: withCgroup, Kernel: {Text: "with a cgroup; no processes"},
		Landlock: {Text: "with a cgroup; no tmpSize"}, Host: {Text: "no"},
	}},
}

var (
	never = Cell{Text: "no", lost: func(Facts) bool { return true }}

	secondWall = Cell{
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
		return len(p.Deny) > 0
	}
	return p.Network != profiles.NetworkNone
}

func inWritableRoot(p profiles.Promise) func(Facts) bool {
	return func(f Facts) bool { return slices.Contains(f.Swallowed, p) }
}

func hasRule(f Facts, kinds ...profiles.PathKind) bool {
	return slices.ContainsFunc(f.Profile.Paths, func(r profiles.PathRule) bool { return slices.Contains(kinds, r.Kind) })
}
