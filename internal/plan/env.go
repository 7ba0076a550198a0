package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/sensitive"
	"github.com/cordon/cordon/profiles"
)

// envPolicy decides on the caller's variables.
type envPolicy struct {
	envRules     []profiles.EnvRule
	keepsSecrets bool
	callerEnv    []string
}

// envDecision is what the rules make of one of the caller's variables.
type envDecision struct {
	kept bool
	// rule is the keep or drop rule that matched, if any.
	rule *profiles.EnvRule
	// secret says why the variable looks like a secret, if that dropped it.
	secret string
}

func (p *envPolicy) judgeVariable(name, value string) envDecision {
	var best *profiles.EnvRule
	named := false
	fixed := func(r *profiles.EnvRule) int { return 2*len(r.Name) - 3*strings.Count(r.Name, "*") }
	for i := range p.envRules {
		r := &p.envRules[i]
		if matches, _ := path.Match(r.Name, name); r.Kind == profiles.EnvSet || !matches && r.Name != name && r.Name != "*" {
			continue
		}
		named = named || r.Kind == profiles.EnvKeep && r.Name == name
		if best == nil || r.Origin.Layer > best.Origin.Layer || fixed(r) > fixed(best) ||
			fixed(r) == fixed(best) && r.Kind == profiles.EnvDrop {
			best = r
		}
	}
	if best != nil && best.Kind == profiles.EnvDrop {
		return envDecision{rule: best}
	}
	if named || p.keepsSecrets {
		return envDecision{kept: true, rule: best}
	}
	secret := sensitive.Reason(name, value)
	if index, found := strings.CutPrefix(name, gitValuePrefix); found && secret == "" {
		key := getenv(p.callerEnv, gitKeyPrefix+index)
		secret = sensitive.Reason(key[strings.LastIndexByte(key, '.')+1:], value)
	}
	return envDecision{kept: secret == "", rule: best, secret: secret}
}

// environment returns the command's variables.
func (p *planner) environment() []string {
	p.envRules, p.callerEnv = p.profile.Env, p.Host.Env
	p.keepsSecrets = !p.Engine.Confined && p.profile.Waives(profiles.PromiseCredentials)
	env := make([]string, 0, len(p.Host.Env)+8)
	var secrets []string
	for _, variable := range p.Host.Env {
		name, value, _ := strings.Cut(variable, "=")
		switch d := p.judgeVariable(name, value); {
		case d.kept:
			env = append(env, variable)
		case d.secret != "":
			secrets = append(secrets, name)
		}
	}
	env = fillGitSettings(env, secrets)
	env = setenv(env, "PWD", p.Host.Dir)
	for _, r := range p.profile.Paths {
		if name := mountVariable(r.Target); name != "" && p.hasMounts {
			env = setenv(env, name, path.Clean(r.Target))
		}
	}
	if p.hasMounts && getenv(env, "CHROME_CONFIG_HOME") == "" {
		// Chromium does not start, even headless, unless it can write beside its profile, which is hidden.
		env = setenv(env, "CHROME_CONFIG_HOME", "/tmp")
	}
	if p.hasMounts && getenv(env, "FAKEROOTDONTTRYCHOWN") == "" {
		// fakeroot tries the real chown too, and overlooks only EPERM. An id that is not mapped gives EINVAL.
		// For the same reason such an id shows as 65534 in stat, and as 4294967295 in an ACL.
		env = setenv(env, "FAKEROOTDONTTRYCHOWN", "1")
	}
	if p.Engine.Confined && p.profile.Git != profiles.GitReadOnly {
		// A detached gc would be killed with the sandbox, and leave its locks.
		env = setenv(env, "GIT_CONFIG_PARAMETERS",
			strings.TrimSpace(getenv(env, "GIT_CONFIG_PARAMETERS")+" 'gc.autodetach=false' 'maintenance.autodetach=false'"))
	}
	for i, r := range p.profile.Env {
		if r.Kind == profiles.EnvSet && !slices.ContainsFunc(p.profile.Env[i:], func(later profiles.EnvRule) bool {
			matches, _ := path.Match(later.Name, r.Name)
			return later.Kind == profiles.EnvDrop && later.Origin.Layer > r.Origin.Layer && matches
		}) {
			env = setenv(env, r.Name, r.Value)
		}
	}
	return addGitParameters(env, p.gitParameters)
}

// Git reads numbered settings from these variables.
const (
	gitKeyPrefix   = "GIT_CONFIG_KEY_"
	gitValuePrefix = "GIT_CONFIG_VALUE_"
	gitPlaceholder = "cordon.dropped"
)

// fillGitSettings puts a setting with no meaning in the place of each that held a secret, since git refuses to start
// if one of the series is missing. An empty value alone would not do: an empty insteadOf matches every URL.
func fillGitSettings(env, dropped []string) []string {
	for _, name := range dropped {
		if index, found := strings.CutPrefix(name, gitValuePrefix); found {
			env, name = append(env, name+"="), gitKeyPrefix+index
		}
		if strings.HasPrefix(name, gitKeyPrefix) {
			env = setenv(env, name, gitPlaceholder)
		}
	}
	return env
}

// mountVariable names the variable that tells programs of a mount: DATA for
// /data, and MOUNT_NOTEBOOK for /mnt/notebook.
func mountVariable(target string) string {
	dir, name := path.Split(path.Clean(target))
	switch {
	case dir == "/" && name == "data":
		return "DATA"
	case dir != "/mnt/":
		return ""
	}
	return "MOUNT_" + strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(name))
}

func getenv(env []string, name string) string {
	value, _ := lookupEnv(env, name)
	return value
}

func lookupEnv(env []string, name string) (value string, found bool) {
	for _, variable := range env {
		if len(variable) > len(name) && variable[len(name)] == '=' && variable[:len(name)] == name {
			return variable[len(name)+1:], true
		}
	}
	return "", false
}

func setenv(env []string, name, value string) []string {
	return append(slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }), name+"="+value)
}
