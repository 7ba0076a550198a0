package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// keeps decides on one of the caller's variables.
func (p *planner) keeps(name, value string) bool {
	var best *profiles.EnvRule
	named := false
	fixed := func(r *profiles.EnvRule) int { return 2*len(r.Name) - 3*strings.Count(r.Name, "*") }
	for i := range p.profile.Env {
		r := &p.profile.Env[i]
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
		return false
	}
	return named || !p.Engine.Confined && p.profile.Waives(profiles.PromiseCredentials) || !looksSecret(name, value)
}

// environment returns the command's variables.
func (p *planner) environment() []string {
	env := make([]string, 0, len(p.Host.Env)+8)
	for _, variable := range p.Host.Env {
		if name, value, _ := strings.Cut(variable, "="); p.keeps(name, value) {
			env = append(env, variable)
		} else if strings.HasPrefix(name, "GIT_CONFIG_VALUE_") && looksSecret(name, value) {
			env = append(env, name+"=") // git refuses to start if one of the series is missing
		}
	}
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
	for _, variable := range env {
		if len(variable) > len(name) && variable[len(name)] == '=' && variable[:len(name)] == name {
			return variable[len(name)+1:]
		}
	}
	return ""
}

func setenv(env []string, name, value string) []string {
	return append(slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }), name+"="+value)
}
