package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// SecretWords mark a variable as a secret if a word of its name ends in one.
var SecretWords = []string{"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "CREDENTIAL", "CREDENTIALS"}

// SecretWholeWords do so only as a whole word, and not as the whole name.
var SecretWholeWords = []string{"KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "JWT", "DSN", "WEBHOOK"}

// SecretPrefixes mark a value as a secret, whatever its name.
var SecretPrefixes = []string{"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "npm_", "pypi-", "hf_", "AGE-SECRET-KEY-"}

func secretLooking(name, value string) bool {
	upper := strings.ToUpper(name)
	switch {
	case upper == "SSH_AUTH_SOCK", strings.HasPrefix(upper, "GIT_CONFIG_KEY_"): // a path, and a setting's name
		return false
	case upper == "BW_SESSION", strings.HasPrefix(upper, "OP_SESSION_"):
		return true
	}
	for word := range strings.FieldsFuncSeq(upper, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		if slices.ContainsFunc(SecretWords, func(end string) bool { return strings.HasSuffix(word, end) }) ||
			upper != "PWD" && slices.Contains(SecretWholeWords, word) {
			return true
		}
	}
	if len(value) >= 20 && slices.ContainsFunc(SecretPrefixes, func(start string) bool { return strings.HasPrefix(value, start) }) {
		return true
	}
	if strings.Contains(value, "PRIVATE KEY-----") || strings.Contains(strings.ToLower(value), "authorization:") {
		return true
	}
	// A URL with a password in it.
	for _, after := range strings.Split(value, "://")[1:] {
		authority, _, _ := strings.Cut(after, "/")
		if user, _, found := strings.Cut(authority, "@"); found && strings.Contains(user, ":") {
			return true
		}
	}
	return false
}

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
		if best == nil || r.Origin.Layer > best.Origin.Layer || fixed(r) > fixed(best) || fixed(r) == fixed(best) && r.Kind == profiles.EnvDrop {
			best = r
		}
	}
	if best != nil && best.Kind == profiles.EnvDrop {
		return false
	}
	return named || !p.Engine.Confined && p.profile.Waives(profiles.PromiseCredentials) || !secretLooking(name, value)
}

// environment returns the command's variables.
func (p *planner) environment() []string {
	env := make([]string, 0, len(p.Host.Env)+8)
	for _, variable := range p.Host.Env {
		if name, value, _ := strings.Cut(variable, "="); p.keeps(name, value) {
			env = append(env, variable)
		} else if strings.HasPrefix(name, "GIT_CONFIG_VALUE_") && secretLooking(name, value) {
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
