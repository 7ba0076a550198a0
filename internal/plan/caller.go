package plan

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// relocate takes the first steps of Make again, on a copy.
func (p *Plan) relocate(profile *profiles.Profile, host Host) (*planner, error) {
	own := *p
	own.files = hostFiles{}
	relocated := &planner{Plan: &own, Host: host, profile: profile}
	if err := relocated.locate(); err != nil {
		return nil, err
	}
	return relocated, relocated.seal()
}

// ForCaller returns the Dir and Env of a command whose caller has another folder,
// other variables or other rules for them than the plan was made for.
func (p *Plan) ForCaller(callerDir string, callerEnv []string, rules []profiles.EnvRule) (dir string, env []string, err error) {
	profile, host := *p.givenProfile, p.givenHost
	profile.Env, host.Dir, host.Env = rules, callerDir, callerEnv
	relocated, err := p.relocate(&profile, host)
	if err != nil {
		return "", nil, err
	}
	own := relocated.Plan
	own.Env = relocated.environment()
	relocated.sealEnvironment()
	if own.Engine.Confined {
		relocated.dropProxyVariables()
	}
	own.Env = relocated.pointAtPrivateFolders(own.Env)
	given := slices.Clone(own.Env)
	// What the plan itself set or took away describes the sandbox, as does the folder that it made for $TMPDIR.
	for _, variable := range slices.Concat(p.inherited, p.Env, []string{"TMPDIR="}) {
		name, _, _ := strings.Cut(variable, "=")
		planned := getenv(p.Env, name)
		if planned == getenv(p.inherited, name) && (name != "TMPDIR" || !p.Engine.Confined) ||
			slices.ContainsFunc(rules, func(r profiles.EnvRule) bool {
				return r.Kind != profiles.EnvDrop && r.Name == name && planned == "" ||
					r.Kind == profiles.EnvSet && r.Name == name
			}) {
			continue
		}
		own.Env = setenv(own.Env, name, planned)
		if planned == "" {
			own.Env = own.Env[:len(own.Env)-1]
		}
	}
	return own.Dir, p.trustForCaller(own.Env, given), nil
}
