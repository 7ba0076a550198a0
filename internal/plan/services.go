package plan

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// serve has a mode of cordon-proxy serve a socket, and returns its path in the sandbox. It comes before build.
func (p *planner) serve(spec service.Spec) (socket string, err error) {
	if err := p.checkCanServe(spec.Feature); err != nil {
		return "", err
	}
	if p.Engine.InPlace() {
		spec.Path = p.servicePath(spec.Mode)
		p.Services = append(p.Services, spec)
		return p.socketInPlace(spec.Mode), nil
	}
	// Spec adds the number of descriptors that come before the sockets.
	op := mounts.Op{Kind: mounts.Socket, Mode: 0o600, ID: uint64(len(p.Services))}
	socket = p.placeForService(spec.Mode, kindSocket, op)
	if p.landlocksFiles() && p.LandlockABI >= landlock.ConnectABI {
		p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: socket, Rights: landlock.Connect})
	}
	p.Services = append(p.Services, spec)
	return socket, nil
}

// checkCanServe refuses an engine that cannot give the command a socket of the sandbox's own.
func (p *planner) checkCanServe(feature string) error {
	switch {
	case !p.Engine.Confined:
		return fault.New(fmt.Sprintf("%s needs a socket that only the sandbox can reach, and the %s engine has no mounts",
			feature, p.Engine.Name), "use --engine namespaces, or leave "+feature+" out")
	case !hasProxy(p.givenProfile, p.givenHost):
		return fault.New(feature+" needs a socket that only the sandbox can reach, which "+p.whyNoProxy()+" cannot make",
			"see cordon doctor, or leave "+feature+" out")
	case p.Engine.BehavesAs == profiles.EngineKrun:
		return fault.New(feature+" needs a unix socket, and none leads out of krun's virtual machine",
			"use --engine runsc, or leave "+feature+" out")
	}
	return nil
}

// supplyForService puts a read-only file beside the sockets, and returns its path.
func (p *planner) supplyForService(name, content string) string {
	if p.Engine.InPlace() {
		return p.addCopy(p.servicePath(name), content)
	}
	return p.placeForService(name, kindRead, mounts.Op{Kind: mounts.File, Mode: 0o644, Data: content})
}

// showCompanion puts cordon-proxy beside the sockets, as a program of that name, and returns its path.
func (p *planner) showCompanion(name, feature string) (string, error) {
	program, err := companion.Find("cordon-proxy", feature)
	if err != nil {
		return "", err
	}
	if p.Engine.InPlace() {
		p.Links = map[string]string{p.servicePath(name): p.resolve(program).path} // only git needs one there
		return p.servicePath(name), nil
	}
	return p.placeForService(name, kindRead, mounts.Op{Kind: mounts.Bind, Source: p.resolve(program).path}), nil
}

func (p *planner) placeForService(name string, k kind, op mounts.Op) string {
	op.Target = protocol.ServiceDir + "/" + name
	n := p.tree.root.ensure(op.Target)
	n.fixed = []mounts.Op{op}
	n.add(&rule{kind: k, key: "private", text: protocol.ServiceDir, origin: builtIn})
	return op.Target
}

// numberSockets points each Socket operation at its descriptor. first is the index of the first of those.
func (p *Plan) numberSockets(ops []mounts.Op, first int) {
	if len(p.Services) == 0 {
		return
	}
	for i := range ops {
		if ops[i].Kind == mounts.Socket {
			ops[i].ID += uint64(first)
		}
	}
}

// reachesHostSockets reports whether a runtime with its own kernel must let the command connect to any.
func (p *Plan) reachesHostSockets() bool {
	return len(p.Services) > 0 ||
		slices.ContainsFunc(p.givenProfile.Paths, func(r profiles.PathRule) bool { return r.Kind == profiles.Socket })
}
