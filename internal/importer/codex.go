package importer

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// coreVariables is what inherit = "core" keeps.
var coreVariables = []string{"HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TEMP", "TMP", "TMPDIR", "USER"}

// fromCodex reads Codex's config.toml.
func (d *draft) fromCodex(root *table) {
	d.Description = "Imported from Codex"
	if name := root.string("profile"); name != "" {
		all := root.table("profiles")
		if !all.has(name) {
			root.fail("profile", " names "+name+", which is not in this file")
		}
		root.overlay(all.table(name))
	}
	if name := root.string("default_permissions"); name != "" {
		d.codexPermissions(root, name)
	} else {
		d.codexMode(root)
	}
	d.codexApproval(root)
	d.codexVariables(root.table("shell_environment_policy"))
}

func (d *draft) codexMode(root *table) {
	// The three modes have cordon's names.
	mode := root.choice("sandbox_mode", "read-only", "workspace-write", "danger-full-access")
	if d.Extends = cmp.Or(mode, "read-only"); mode == "" {
		d.note("sandbox_mode", "it is not set, so the profile is read-only; Codex itself may write in a project that you trust")
	}
	if mode != "workspace-write" {
		return
	}
	t := root.table("sandbox_workspace_write")
	for _, path := range t.strings("writable_roots") {
		d.grant(&d.Filesystem.Write, "write", path, t.path+"writable_roots")
	}
	if t.bool("network_access") {
		d.Network.Mode = profiles.NetworkOpen
		d.note(t.path+"network_access", `the host's loopback and private addresses stay closed; the mode "host" opens them`)
	}
	for _, key := range []string{"exclude_slash_tmp", "exclude_tmpdir_env_var"} {
		if t.bool(key) {
			d.note(t.path+key, "temporary folders are private, and stay writable")
		}
	}
}

func (d *draft) codexApproval(root *table) {
	const key = "approval_policy"
	if !root.holdsTable(key) {
		policy := root.choice(key, "untrusted", "on-request", "on-failure", "never")
		d.Approval = profiles.Approval(strings.Replace(policy, "on-failure", "on-request", 1))
		return
	}
	granular := root.table(key).table("granular")
	if d.Approval = profiles.ApprovalNever; granular.bool("sandbox_approval") {
		d.Approval = profiles.ApprovalOnRequest
	}
}

// codexPermissions follows a named set of permissions down to the built-in that it extends, if any.
func (d *draft) codexPermissions(root *table, name string) {
	const deepest = 16
	all := root.table("permissions")
	var chain []*table
	for name != "" && name[0] != ':' {
		if !all.has(name) || len(chain) == deepest {
			all.fail(name, " is not defined, or extends itself")
			return
		}
		chain = append(chain, all.table(name))
		name = chain[len(chain)-1].string("extends")
	}
	// Without a built-in beneath it, nothing is readable but what is listed.
	d.Extends = map[string]string{
		"": "contained", ":read-only": "read-only", ":workspace": "workspace-write",
		":danger-full-access": "danger-full-access", ":danger-no-sandbox": "danger-full-access",
	}[name]
	if d.Extends == "" {
		root.fail("default_permissions", " leads to the unknown built-in "+name)
	}
	if len(chain) == 0 {
		return
	}
	t := chain[0]
	for _, parent := range chain[1:] {
		parent.overlay(t)
		t.overlay(parent)
	}
	d.Description = cmp.Or(t.string("description"), d.Description)
	roots, others := []string{"."}, t.table("workspace_roots")
	for _, path := range others.keys() {
		if others.bool(path) {
			roots = append(roots, path)
		}
	}
	d.codexFiles(t.table("filesystem"), roots)
	d.codexNetwork(t.table("network"))
}

func (d *draft) codexFiles(t *table, roots []string) {
	modes, readsAll := map[string]string{}, d.Extends != "contained"
	if d.Extends == "workspace-write" {
		for _, root := range roots {
			modes[d.tidy(root)] = "write"
		}
	}
	for _, key := range t.keys() {
		bases := []string{key}
		switch key {
		case ":workspace_roots", ":project_roots":
			bases = roots
		case ":root":
			bases = []string{"/"}
		case ":minimal", ":tmpdir", ":slash_tmp":
			// The system is always readable, and temporary folders are private.
			if !t.holdsTable(key) && t.string(key) != "write" && key != ":minimal" {
				d.note(t.path+key, "temporary folders are private, and stay writable")
			}
			continue
		}
		if key == "glob_scan_max_depth" || strings.HasPrefix(bases[0], ":") {
			continue
		}
		scoped, names := t, []string{key}
		if t.holdsTable(key) {
			scoped = t.table(key)
			names = scoped.keys()
		}
		for _, name := range names {
			mode := scoped.choice(name, "read", "write", "deny", "none")
			for _, base := range bases[:min(len(bases), max(0, maxRules+1-len(modes)))] {
				if scoped != t {
					base = filepath.Join(base, name)
				}
				modes[d.tidy(base)] = mode
			}
		}
	}
	d.codexModes(modes, readsAll, strings.TrimSuffix(t.path, "."))
}

func (d *draft) codexModes(modes map[string]string, readsAll bool, from string) {
	files := &d.Filesystem
	if readsAll = readsAll || modes["/"] == "read" || modes["/"] == "write"; modes["/"] == "deny" || modes["/"] == "none" {
		readsAll = false
	}
	switch {
	case !readsAll:
		if d.Extends = "contained"; modes["."] != "write" {
			files.Read = []string{"."}
		}
		d.note(from, "the profile contained stands in for it, which also reads the workspace and the toolchains in the home")
	case modes["."] == "write":
		d.Extends = "workspace-write"
	default:
		d.Extends = "read-only"
	}
	for _, path := range slices.Sorted(maps.Keys(modes)) {
		switch mode := modes[path]; {
		case path == "/" && mode != "write", path == "." && (mode == "write" || mode == "read"):
		case mode == "write":
			d.grant(&files.Write, mode, path, from)
		case mode != "read":
			d.add(&files.Hide, "hide", path, from+" "+path)
		case filepath.IsLocal(d.absolute(path)) && !d.within(path, files.Hide):
			// In the workspace a read only takes writing away, and unlike a read, protect needs no file to be there.
			d.add(&files.Protect, "protect", path, from+" "+path)
		default:
			d.grant(&files.Read, mode, path, from)
		}
	}
}

func (d *draft) codexNetwork(t *table) {
	if d.Network.Mode = profiles.NetworkNone; !t.bool("enabled") {
		return
	}
	if d.Network.Mode = profiles.NetworkOpen; t.has("domains") {
		d.Network.Mode = profiles.NetworkAllow
	}
	domains, deniesAll := t.table("domains"), false
	for _, pattern := range domains.keys() {
		allow, rules, from := domains.choice(pattern, "allow", "deny") == "allow", []string{pattern}, t.path+"domains"
		if apex, ok := strings.CutPrefix(pattern, "**."); ok {
			rules = []string{apex, "*." + apex}
		}
		for _, rule := range rules {
			switch {
			case rule == "*" && allow:
				d.Network.Mode = profiles.NetworkOpen
			case rule == "*":
				deniesAll = true
			case allow:
				d.allowHost(rule, ":*", from)
			default:
				d.add(&d.Network.Deny, "deny-host", rule, from+" "+rule)
			}
		}
	}
	if deniesAll {
		d.Network.Mode, d.Network.Allow, d.Network.HostPorts = profiles.NetworkNone, nil, nil
	}
	sockets := t.table("unix_sockets")
	for _, path := range sockets.keys() {
		if sockets.choice(path, "allow", "deny", "none") == "allow" {
			d.grant(&d.Filesystem.Sockets, "socket", path, t.path+"unix_sockets")
		}
	}
}

// codexVariables follows Codex's order: inherit, exclude, set, include_only. Its patterns ignore case, and a profile's do not.
func (d *draft) codexVariables(t *table) {
	inherit, exclude, only := t.choice("inherit", "all", "core", "none"), t.strings("exclude"), t.strings("include_only")
	if d.rules += len(exclude) + len(only); d.rules > maxRules {
		return
	}
	matches := func(patterns []string, name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name)) // a bad pattern matches nothing
			return matched
		})
	}
	included := func(name string) bool { return len(only) == 0 || matches(only, name) }
	kept := only
	switch inherit {
	case "core":
		kept = slices.DeleteFunc(slices.Clone(coreVariables), func(name string) bool { return !included(name) })
	case "none":
		kept = nil
	}
	if len(only) > 0 || inherit == "core" || inherit == "none" {
		d.Env.Drop = []string{"*"}
	}
	for _, name := range kept {
		if from := t.path + "include_only " + name; strings.ContainsAny(name, "?=") {
			d.note(from, "a profile's patterns have only *")
		} else if !matches(exclude, name) {
			d.add(&d.Env.Keep, "env", name, from)
		}
	}
	for _, pattern := range exclude {
		pattern = strings.NewReplacer("?", "*", "=", "*").Replace(pattern)
		for _, spelling := range []string{pattern, strings.ToUpper(pattern), strings.ToLower(pattern)} {
			d.add(&d.Env.Drop, "env", spelling, t.path+"exclude "+pattern)
		}
	}
	set := t.table("set")
	for _, name := range set.keys() {
		var valid []string
		if value := set.string(name); included(name) && !strings.Contains(name, "=") && d.add(&valid, "env", name+"="+value, set.path+name) {
			if d.Env.Set == nil {
				d.Env.Set = map[string]string{}
			}
			d.Env.Set[name] = value
		}
	}
}
