package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// SealedVariables are all that a run with a home or an image keeps of the caller's.
var SealedVariables = []string{"TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "LC_*", "TZ"}

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// sealEnvironment adds the variables of an image and a home. A variable that
// the profile sets, or keeps by name, stays as it is.
func (p *planner) sealEnvironment() {
	if !p.isSealed() {
		return
	}
	s := &p.Sealed
	env := []string{"HOME=/root", "USER=" + p.sealedUser(), "LOGNAME=" + p.sealedUser(), "PROJECT_PATH=" + p.Workspace}
	if s.Detached {
		env = setenv(env, "PROJECT_PATH", s.Home)
	}
	var search string
	if p.profile.Image == "" {
		search = p.visiblePath()
	} else {
		// An image has few locales, and nobody is there to answer debconf.
		p.Plan.Env = slices.DeleteFunc(p.Plan.Env, func(v string) bool {
			name, _, _ := strings.Cut(v, "=")
			return isLocaleVariable(name) && !p.userNamed(name)
		})
		env = slices.Concat([]string{"LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"}, s.Image.Env,
			[]string{"PWD=" + p.Host.Dir}, env)
		search = cmp.Or(getenv(s.Image.Env, "PATH"), systemPath)
	}
	if s.Home != "" {
		search = s.Home + "/.local/bin:" + s.Home + "/go/bin:" + s.Home + "/.cargo/bin:" + search
		env = append(env, "HOME="+s.Home, "GOPATH="+s.Home+"/go",
			"NPM_CONFIG_PREFIX="+s.Home+"/.local",
			// pip turns to the home by itself, unless the distribution forbids it for the sake of a system that it
			// cannot reach here.
			"PIP_BREAK_SYSTEM_PACKAGES=1")
	}
	if s.Shared != "" {
		env = append(env, "SHARED_PATH="+s.Shared)
	}
	for _, variable := range append(env, "PATH="+search) {
		if name, value, _ := strings.Cut(variable, "="); !p.userNamed(name) {
			p.Plan.Env = setenv(p.Plan.Env, name, value)
		}
	}
}

func isLocaleVariable(name string) bool { return name == "LANGUAGE" || strings.HasPrefix(name, "LC_") }

// userNamed reports whether the command has a variable because the user named it.
func (p *planner) userNamed(name string) bool {
	return slices.ContainsFunc(p.profile.Env, func(r profiles.EnvRule) bool {
		return r.Name == name && r.Origin.Layer > 0 &&
			(r.Kind == profiles.EnvSet || r.Kind == profiles.EnvKeep && getenv(p.Plan.Env, name) != "")
	})
}

func (p *planner) callersPath() []string {
	return slices.DeleteFunc(strings.Split(getenv(p.Host.Env, "PATH"), ":"), func(dir string) bool { return !path.IsAbs(dir) })
}

// visiblePath keeps of the caller's PATH what lies in the system or in a grant.
func (p *planner) visiblePath() string {
	var granted []string
	for _, r := range p.profile.Paths {
		if r.Kind == profiles.Read || r.Kind == profiles.Write || r.Kind == profiles.Toolchain {
			granted = append(granted, p.resolve(p.absolute(r.Path)).path)
		}
	}
	system := slices.Concat(SystemFolders, passThrough)
	var kept []string
	for _, dir := range append(p.callersPath(), strings.Split(systemPath, ":")...) {
		found := p.resolve(dir).path
		holds := func(root string) bool { return fsat.Within(found, root) }
		if !slices.Contains(kept, dir) &&
			(slices.ContainsFunc(granted, holds) || slices.ContainsFunc(system, holds) && !fsat.Within(dir, p.Home)) {
			kept = append(kept, dir)
		}
	}
	return strings.Join(kept, ":")
}
