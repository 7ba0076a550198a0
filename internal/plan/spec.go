package plan

import (
	"slices"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Launch is what the supervisor knows once it holds what the plan needs. None of it is policy.
type Launch struct {
	// Layers mount the image and the caches in the state folder. Their options name the layers that this run has locked.
	Layers []mounts.Op
	// Streams counts the descriptors that are sent first. The Remaps follow, then SavedTmp, then the Services' sockets.
	Streams int
	// SavedTmp are those of PersistentTmp, in its order, of which the session has the last sandbox's copy.
	SavedTmp []string
	Session  bool
	// Unobserved says that no command's refused calls will be reported.
	Unobserved bool
}

// Begin returns what init is told before Make, which its Spec will agree with.
func Begin(profile *profiles.Profile, host Host) *protocol.Begin {
	return &protocol.Begin{OwnNetwork: EngineFor(profile, host).Namespaces && profile.Network != profiles.NetworkHost}
}

// Spec returns all that init is told, to be sent as it is.
func (p *Plan) Spec(l Launch) (spec *protocol.Spec, err error) {
	spec = &protocol.Spec{
		Isolated: p.Engine.Namespaces, Confined: p.Engine.Confined, Session: l.Session,
		UID: p.givenHost.UID, GID: p.givenHost.GID, AsRoot: p.asRoot,
		OwnNetwork: p.Engine.Namespaces && !p.Network.Shared, Network: p.Network.Config,
	}
	if !spec.Confined {
		return spec, nil
	}
	spec.Mounts, spec.Landlock = slices.Concat(l.Layers, p.mounts), p.ruleset
	spec.Landlock.Rules = append(slices.Clip(p.ruleset.Rules), p.Reads.whole...)
	spec.Streams, spec.FilterFirst = l.Streams, l.Unobserved && !p.Engine.Runtime
	if l.Session {
		spec.Persistent = p.PersistentTmp()
	}
	for i, folder := range l.SavedTmp {
		op := &spec.Mounts[len(l.Layers)+p.tmpMount(folder)]
		*op = mounts.Op{Kind: mounts.Tree, Flags: op.Flags &^ mounts.FromInside, ID: uint64(len(p.Remaps) + i), Target: folder}
	}
	p.numberSockets(spec.Mounts, len(p.Remaps)+len(l.SavedTmp))
	if spec.Filter, err = p.builtInFilter(); err != nil {
		return nil, err
	}
	if p.Engine.Runtime {
		err = p.addRuntime(spec)
	}
	return spec, err
}

// builtInFilter leaves out a filter from the user's own file, which init could not live under.
func (p *Plan) builtInFilter() (filter seccomp.Program, err error) {
	if name := p.givenProfile.Seccomp; name == profiles.SeccompDefault || name == profiles.SeccompNested {
		if filter, err = seccomp.Builtin(name); err != nil {
			return nil, err
		}
	}
	if p.Writes.InPlace && p.Writes.Brokered() {
		if filter, err = forBrokerInPlace(filter); err != nil {
			return nil, err
		}
	}
	if p.Engine.InPlace() {
		return withoutNamespaces(filter, p.socketRules())
	}
	return filter, nil
}

// PersistentTmp returns the temporary folders that one of a session's sandboxes hands on to the next.
func (p *Plan) PersistentTmp() []string {
	return slices.DeleteFunc([]string{"/tmp", "/var/tmp", "/dev/shm"}, func(folder string) bool {
		sealed := slices.ContainsFunc(p.mounts, func(op mounts.Op) bool { return op.Kind == mounts.Seal && op.Target == folder })
		return sealed || p.tmpMount(folder) < 0
	})
}

// tmpMount returns the index of the mount that makes folder private and writable, or -1.
func (p *Plan) tmpMount(folder string) int {
	return slices.IndexFunc(p.mounts, func(op mounts.Op) bool {
		private := op.Kind == mounts.Tmpfs || op.Kind == mounts.Bind && op.Flags&mounts.FromInside != 0
		return op.Target == folder && private && op.Flags&mounts.Writable != 0
	})
}
