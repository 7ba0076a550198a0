package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// replan takes the first steps of Make again, on a copy.
func (p *Plan) replan(profile *profiles.Profile, host Host) (*planner, error) {
	own := *p
	own.files = hostFiles{}
	again := &planner{Plan: &own, Host: host, profile: profile}
	if err := again.locate(); err != nil {
		return nil, err
	}
	return again, again.seal()
}

// Setting returns the Dir and Env of a command whose caller has another folder,
// other variables or other rules for them than the plan was made for.
func (p *Plan) Setting(callerDir string, callerEnv []string, rules []profiles.EnvRule) (dir string, env []string, err error) {
	profile, host := *p.madeFrom, p.madeFor
	profile.Env, host.Dir, host.Env = rules, callerDir, callerEnv
	again, err := p.replan(&profile, host)
	if err != nil {
		return "", nil, err
	}
	own := again.Plan
	own.Env = again.environment()
	again.sealEnvironment()
	if own.Engine.Confined {
		again.dropProxyVariables()
	}
	// What the plan itself set or took away describes the sandbox, as does the folder that it made for $TMPDIR.
	for _, variable := range slices.Concat(p.inherited, p.Env, []string{"TMPDIR="}) {
		name, _, _ := strings.Cut(variable, "=")
		planned := getenv(p.Env, name)
		if planned == getenv(p.inherited, name) && (name != "TMPDIR" || !p.Engine.Confined) ||
			slices.ContainsFunc(rules, func(r profiles.EnvRule) bool {
				return r.Kind != profiles.EnvDrop && r.Name == name && planned == "" || r.Kind == profiles.EnvSet && r.Name == name
			}) {
			continue
		}
		own.Env = setenv(own.Env, name, planned)
		if planned == "" {
			own.Env = own.Env[:len(own.Env)-1]
		}
	}
	return own.Dir, own.Env, nil
}

// FileRoots returns the folders and files that an agent's file tools may read,
// or write, as they are named inside. The sandbox's own rules hold besides.
func (p *Plan) FileRoots(write bool) (roots []string) {
	if p.madeFrom.FileTools == profiles.FileToolsSandbox {
		return []string{"/"}
	}
	again, err := p.replan(p.madeFrom, p.madeFor)
	if err != nil {
		return nil // the workspace has gone
	}
	for _, r := range again.profile.Paths {
		switch {
		case r.Kind == profiles.Mount && (r.Writable || !write):
			roots = append(roots, path.Clean(r.Target))
		case r.Kind == profiles.Write && r.Path == "/": // that grants no folder, and only says that there is no wall
			roots = append(roots, again.workspace)
		case r.Kind == profiles.Write, r.Kind == profiles.Read && !write:
			roots = append(roots, again.resolve(again.absolute(r.Path)).path)
		}
	}
	if p.madeFrom.Home != "" {
		roots = append(roots, p.Sealed.Home, p.Sealed.Shared)
		if !p.Sealed.Detached {
			roots = append(roots, again.workspace)
		}
	}
	return roots
}

// Project returns the folder at which a relative name starts: the workspace, or the home that stands in for one.
func (p *Plan) Project() string {
	if p.Sealed.Detached {
		return p.Sealed.Home
	}
	return p.madeFor.Workspace
}
