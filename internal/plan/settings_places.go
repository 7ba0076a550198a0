package plan

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/sensitive"
	"github.com/cordon/cordon/profiles"
)

// settingsPlace is where one of a tool's files is.
type settingsPlace struct {
	// all are the files that some variable would make it read, and active those that it reads on the host.
	all, active []string
	// moved says that the variable which leads to active is not passed to the command.
	moved bool
}

// settingsPaths expands an entry of settings.Tool's Places.
func (p *planner) settingsPaths(place string) (found settingsPlace) {
	isDecided := false
	add := func(spelled string, moved bool) {
		var files []string
		if path.IsAbs(spelled) { // a relative one is the project's, and Go takes "off"
			files = p.matchingFiles(spelled)
		}
		found.all = append(found.all, files...)
		if !isDecided {
			isDecided, found.active, found.moved = true, files, moved
		}
	}
	if path.IsAbs(place) { // a prefix may have a space in it
		add(place, false)
		return found
	}
	for entry := range strings.FieldsSeq(place) {
		if entry[0] != '$' {
			add(p.absolute(entry), false)
			continue
		}
		name, _, _ := strings.Cut(entry[1:], "/")
		rest := entry[1+len(name):]
		if value := getenv(p.Plan.Env, name); value != "" {
			add(value+rest, false)
		} else if value := getenv(p.Host.Env, name); value != "" && !p.dropsByName(name) {
			add(value+rest, true)
		}
		if name == "XDG_CONFIG_HOME" {
			add(p.Home+"/.config"+rest, false)
		}
		// A session's later command may have another value, and must find a copy there too.
		for _, locator := range p.Locators {
			if value, ok := strings.CutPrefix(locator, name+"="); ok && path.IsAbs(value) {
				found.all = append(found.all, p.matchingFiles(value+rest)...)
			}
		}
	}
	return found
}

// matchingFiles returns the files that a last part such as *.toml stands for, or else the path itself.
func (p *planner) matchingFiles(spelled string) (files []string) {
	dir, suffix, isPattern := strings.Cut(spelled, "/*.")
	if !isPattern {
		return []string{spelled}
	}
	if found := p.resolve(dir); found.file.IsDir() {
		entries, _ := local.ListPath(found.path, maxListed) // then the tool cannot list it either
		for _, e := range entries {
			if strings.HasSuffix(e.Name, "."+suffix) {
				files = append(files, dir+"/"+e.Name)
			}
		}
	}
	slices.Sort(files)
	return files
}

// inPrefixes returns the files of a name that exist in the installations on PATH, the weakest first.
func (p *planner) inPrefixes(name string) (files []string) {
	if name == "" {
		return nil
	}
	if p.prefixes == nil {
		p.prefixes = p.findPrefixes()
	}
	for _, prefix := range slices.Backward(p.prefixes) {
		if file := join(prefix, name); p.resolve(file).file.IsRegular() {
			files = append(files, file)
		}
	}
	return files
}

func (p *planner) findPrefixes() (prefixes []string) {
	add := func(prefix string) {
		if prefix != "/" && prefix != p.home && !slices.Contains(prefixes, prefix) && !p.isHostile(prefix) {
			prefixes = append(prefixes, prefix)
		}
	}
	for entry := range strings.SplitSeq(getenv(p.Plan.Env, "PATH"), ":") {
		// Not those of Windows under WSL, at which each look takes milliseconds.
		if path.IsAbs(entry) && path.Base(entry) == "bin" && !strings.HasPrefix(entry, "/mnt/c/") {
			add(path.Dir(path.Clean(entry)))
		}
	}
	// These were found through links and version managers.
	for _, t := range p.toolchains {
		if !t.LeftOut && p.files.at(t.Path).IsDir() {
			add(strings.TrimSuffix(t.Path, "/bin"))
		}
	}
	add("/usr/local")
	return prefixes
}

// dropsByName reports whether a rule drops a variable by more than "*".
func (p *planner) dropsByName(name string) bool {
	return slices.ContainsFunc(p.profile.Env, func(r profiles.EnvRule) bool {
		matches, _ := path.Match(r.Name, name)
		return r.Kind == profiles.EnvDrop && r.Name != "*" && matches
	})
}

// settingsVariable is settings.Sandbox's Variable.
func (p *planner) settingsVariable(name string) (value string, passed bool) {
	passed = getenv(p.Plan.Env, name) != "" || p.profile.Secret(name) != nil
	value = cmp.Or(getenv(p.Plan.Env, name), getenv(p.Host.Env, name))
	if sensitive.Pair(name, value) || !passed && p.dropsByName(name) {
		value = ""
	}
	// A session's later commands may lack it, so a value that can stand in the copy does.
	return value, passed || value == "" && slices.Contains(p.Passed, name)
}

// reachesProxy reports whether a tool can use the proxy that its settings name. Through the gateway it needs none.
func (p *planner) reachesProxy(proxy string) bool {
	if p.Network.Shared {
		return true
	}
	if _, rest, found := strings.Cut(proxy, "://"); found {
		proxy, _, _ = strings.Cut(rest, "/")
	}
	host, port, err := policy.ParseTarget(proxy)
	if err != nil {
		return false
	}
	if host.IsLoopback() {
		// Maven and Gradle give the port apart.
		return slices.ContainsFunc(p.profile.HostPorts, func(open uint16) bool {
			return open == port || !strings.HasSuffix(proxy, ":"+strconv.Itoa(int(port)))
		})
	}
	return slices.ContainsFunc(p.profile.Allow, func(r profiles.HostRule) bool {
		allowed, _, err := policy.ParseTarget(r.Text)
		return err == nil && allowed == host
	})
}
