package importer

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// fromCodex reads Codex's config.toml.
//
//   - The [profiles.NAME] that profile names is applied first.
//   - sandbox_mode gives the built-in of that name, writable_roots gives write, and network_access the mode open.
//   - default_permissions, [permissions.NAME] and features.network_proxy give their paths, domains and sockets, over
//     contained where not all is readable. The network's mode limited gives "GET,OPTIONS HOST:*/*" for each domain.
//   - approval_policy gives approval: on-failure is on-request, and granular goes by sandbox_approval.
//   - shell_environment_policy gives env.
func (d *draft) fromCodex(root *table) {
	d.Description = "Imported from Codex"
	if name := root.string("profile"); name != "" {
		all := root.table("profiles")
		if !all.has(name) {
			root.fail("profile", " names "+name+", which is not in this file")
		}
		root.overlay(all.table(name))
	}
	var network *table
	if name := root.string("default_permissions"); name == "" {
		network = d.codexMode(root)
	} else {
		network = d.codexPermissions(root, name)
	}
	d.codexNetwork(network, root.table("features"))
	d.codexApproval(root)
	d.codexVariables(root.table("shell_environment_policy").strictExcept("experimental_use_profile"))
}

// codexMode returns an empty table: these settings have none for the network.
func (d *draft) codexMode(root *table) (network *table) {
	network = root.child("network", nil)
	// The three modes have cordon's names.
	mode := root.choice("sandbox_mode", "read-only", "workspace-write", "danger-full-access")
	d.Extends = cmp.Or(mode, "read-only")
	if mode == "" {
		d.note("sandbox_mode", "it is not set, so the profile is read-only; Codex itself may write in a project that you trust")
	}
	if mode != "workspace-write" {
		return network
	}
	t := root.table("sandbox_workspace_write").strictExcept()
	for _, path := range d.paths(t, "writable_roots", d.normalizePath) {
		d.grant(&d.Filesystem.Write, "write", path)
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
	return network
}

func (d *draft) codexApproval(root *table) {
	const key = "approval_policy"
	if !root.holdsTable(key) {
		policy := root.choice(key, "untrusted", "on-request", "on-failure", "never")
		d.Approval = profiles.Approval(strings.Replace(policy, "on-failure", "on-request", 1))
		return
	}
	granular := root.table(key).table("granular")
	d.Approval = profiles.ApprovalNever
	if granular.bool("sandbox_approval") {
		d.Approval = profiles.ApprovalOnRequest
	}
}

// codexPermissions follows a named set of permissions down to the built-in that it extends, if any.
// It returns their table for the network.
func (d *draft) codexPermissions(root *table, name string) (network *table) {
	const deepest = 16
	network = root.child("network", nil)
	if root.has("sandbox_mode") {
		root.fail("sandbox_mode", " and default_permissions are both set; keep the one that Codex should follow")
	}
	all := root.table("permissions")
	var chain []*table
	for name != "" && name[0] != ':' {
		if !all.has(name) || len(chain) == deepest {
			all.fail(name, " is not defined, or extends itself")
			return network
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
		return network
	}
	t := chain[0].strictExcept()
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
	d.codexFiles(t.table("filesystem").strictExcept("glob_scan_max_depth"), roots)
	network = t.table("network")
	d.Network.Mode = profiles.NetworkNone
	if network.bool("enabled") {
		d.Network.Mode = profiles.NetworkOpen
	}
	return network
}

// codexAccess ranks what a path may be given. Of two spellings of one path the stricter holds.
var codexAccess = []string{"write", "read", "deny", "none"}

func (d *draft) codexFiles(t *table, roots []string) {
	modes := map[string]string{}
	for _, key := range t.keys() {
		bases := []string{key}
		switch key {
		case ":workspace_roots", ":project_roots":
			bases = roots
		case ":root":
			bases = []string{"/"}
		case ":minimal":
			if mode := t.choice(key, codexAccess...); mode == "deny" || mode == "none" {
				d.cannotImport(t.path+key, "the system is always readable")
			}
			continue
		case ":tmpdir", ":slash_tmp":
			if !t.holdsTable(key) && t.choice(key, codexAccess...) != "write" {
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
			mode := scoped.choice(name, codexAccess...)
			for _, base := range bases[:min(len(bases), max(0, maxRules+1-len(modes)))] {
				if scoped != t {
					base = filepath.Join(base, name)
				}
				base = d.normalizePath(base)
				if slices.Index(codexAccess, mode) > slices.Index(codexAccess, modes[base]) {
					modes[base] = mode
				}
			}
		}
	}
	if len(modes) > maxRules {
		d.overLimit(len(modes))
		return
	}
	for _, root := range roots {
		root = d.normalizePath(root)
		if d.Extends == "workspace-write" && modes[root] == "" {
			modes[root] = "write"
		}
	}
	d.codexModes(modes, strings.TrimSuffix(t.path, "."))
}

func (d *draft) codexModes(modes map[string]string, from string) {
	readsAll := d.Extends != "contained"
	if mode, set := modes["/"]; set {
		readsAll = mode == "read" || mode == "write"
	}
	// Every built-in reads the workspace, whatever is said of a folder above it.
	inWorkspace := cmp.Or(modes["."], modes[d.normalizePath(d.workspace)], d.modeAbove(d.workspace, modes))
	switch {
	case inWorkspace == "deny", inWorkspace == "none":
		d.failOnWorkspace(from)
	case !readsAll:
		d.readOnlyListed(from, inWorkspace != "", modes["."] == "write")
	case modes["."] == "write":
		d.Extends = "workspace-write"
	default:
		d.Extends = "read-only"
	}
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		path, mode := source{name, from + " " + name}, modes[name]
		above := d.modeAbove(name, modes)
		switch {
		case name == "/" && mode != "write", name == "." && (mode == "write" || mode == "read"):
		case mode == "write":
			d.grant(&d.Filesystem.Write, mode, path)
		case mode != "read":
			d.hide(path)
		// Here a read only takes writing away, and unlike a read, protect needs no file to be there.
		case above == "write", above == "" && readsAll && filepath.IsLocal(d.absolute(name)):
			d.protect(path)
		// What cannot be granted may still lie in the workspace of some run.
		case !d.grant(&d.Filesystem.Read, mode, path):
			d.protect(path)
		}
	}
}

// modeAbove returns the mode of the nearest folder above path that has one.
func (d *draft) modeAbove(path string, modes map[string]string) string {
	for path = d.absolute(path); path != "." && path != "/"; {
		path = filepath.Dir(path)
		if mode := modes[d.normalizePath(path)]; mode != "" {
			return mode
		}
	}
	return ""
}
