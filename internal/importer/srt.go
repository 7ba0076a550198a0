package importer

import (
	"slices"

	"github.com/cordon/cordon/profiles"
)

// fromSRT reads the settings of sandbox-runtime, which lets a command read everything and write nothing unless told.
func (d *draft) fromSRT(root *table) {
	if !root.has("network") && !root.has("filesystem") {
		root.fail("", `sandbox-runtime's settings have "network" and "filesystem", and this file has neither`)
	}
	d.Description, d.Extends = "Imported from sandbox-runtime", "read-only"
	d.srtFiles(root.table("filesystem"))
	d.srtNetwork(root.table("network"))

	credentials := root.table("credentials")
	for _, kind := range []struct {
		key, field, flag string
		list             *[]string
	}{{"files", "path", "hide", &d.Filesystem.Hide}, {"envVars", "name", "env", &d.Env.Drop}} {
		for _, entry := range credentials.list(kind.key) {
			name := d.tidy(entry.string(kind.field))
			from := credentials.path + kind.key + " " + name
			if d.add(kind.list, kind.flag, name, from); entry.choice("mode", "deny", "mask") == "mask" {
				d.note(from, "it is withheld, as no proxy puts a credential into requests; cordon secret gives a command the real one")
			}
		}
	}
}

func (d *draft) srtFiles(t *table) {
	files := &d.Filesystem
	paths := func(key string) []string {
		list := t.strings(key)
		if d.rules += len(list); d.rules > maxRules {
			return nil
		}
		d.rules -= len(list)
		for i := range list {
			list[i] = d.tidy(list[i])
		}
		return list
	}
	denyRead, allowRead, denyWrite, allowWrite := paths("denyRead"), paths("allowRead"), paths("denyWrite"), paths("allowWrite")
	if t.bool("disabled") {
		d.note(t.path+"disabled", "the file rules stay in force; the profile danger-full-access has none")
	}
	// There denyWrite wins at any depth, and allowRead at the same path. In a profile the
	// more specific path wins, then the stricter rule, and a read takes writing away.
	for _, path := range denyRead {
		if !slices.Contains(allowRead, path) {
			d.add(&files.Hide, "hide", path, t.path+"denyRead "+path)
		}
	}
	for _, path := range denyWrite {
		d.add(&files.Protect, "protect", path, t.path+"denyWrite "+path)
	}
	for _, path := range allowWrite {
		switch {
		case d.within(path, denyWrite):
		case path == ".":
			d.Extends = "workspace-write"
		default:
			d.grant(&files.Write, "write", path, t.path+"allowWrite")
		}
	}
	granted := slices.Clone(files.Write)
	if d.Extends == "workspace-write" {
		granted = append(granted, ".")
	}
	for _, path := range allowRead {
		switch writable := d.within(path, granted) && !d.within(path, denyWrite); {
		case writable && path == ".":
		case writable:
			d.grant(&files.Write, "write", path, t.path+"allowRead")
		default:
			d.grant(&files.Read, "read", path, t.path+"allowRead")
		}
	}
}

func (d *draft) srtNetwork(t *table) {
	allowed, ports := t.strings("allowedDomains"), ":*"
	for _, key := range []string{"deniedDomains", "deniedResolvedAddresses"} {
		for _, rule := range t.strings(key) {
			if rule == "*" {
				allowed = nil
			} else if !d.add(&d.Network.Deny, "deny-host", rule, t.path+key+" "+rule) && len(rule) > 2 && rule[:2] == "*:" {
				ports = ""
				d.note(t.path+key+" "+rule, "in its place, a host with no port gets only 80 and 443")
			}
		}
	}
	for _, rule := range allowed {
		d.allowHost(rule, ports, t.path+"allowedDomains")
	}
	if t.bool("strictAllowlist") {
		d.Approval = profiles.ApprovalNever
	}
	if t.bool("allowLocalBinding") {
		d.note(t.path+"allowLocalBinding", "a server can listen on the sandbox's own loopback; network.publish offers a port to the host")
	}
	if t.bool("allowAllUnixSockets") {
		d.note(t.path+"allowAllUnixSockets", "name each of the host's sockets in filesystem.sockets")
	}
}
