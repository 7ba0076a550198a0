package importer

import "github.com/cordon/cordon/profiles"

// srtTuning are the keys beside network and filesystem that loosen sandbox-runtime or say where its helpers are.
var srtTuning = []string{
	"ignoreViolations", "enableWeakerNestedSandbox", "enableWeakerNetworkIsolation", "allowAppleEvents", "allowPty",
	"ripgrep", "mandatoryDenySearchDepth", "seccomp", "bwrapPath", "socatPath", "javaAgentJarPath", "windows", "git",
}

// fromSRT reads the settings of sandbox-runtime, which lets a command read everything and write nothing unless told.
//
//   - allowWrite, denyWrite, allowRead and denyRead give write, protect, read and hide, over read-only.
//   - allowedDomains gives network.allow, on every port unless it names one. localhost:PORT is a host port.
//   - deniedDomains and deniedResolvedAddresses give network.deny, and strictAllowlist the approval never.
//   - credentials gives hide and env.drop.
func (d *draft) fromSRT(root *table) {
	if !root.has("network") && !root.has("filesystem") {
		root.fail("", `sandbox-runtime's settings have "network" and "filesystem", and this file has neither`)
	}
	root.strictExcept(srtTuning...).strictExcept("$schema")
	d.Description = "Imported from sandbox-runtime"
	d.applyFiles(d.srtFiles(root.table("filesystem"), d.normalizePath))
	if d.srtNetwork(root.table("network")) {
		d.Approval = profiles.ApprovalNever
	}
	d.srtCredentials(root.table("credentials"), d.normalizePath)
}

func (d *draft) srtFiles(t *table, resolve func(string) string) fileRules {
	if t.strictExcept("allowGitConfig").bool("disabled") {
		d.note(t.path+"disabled", "the file rules stay in force; the profile danger-full-access has none")
	}
	return fileRules{
		denyRead: d.paths(t, "denyRead", resolve), allowRead: d.paths(t, "allowRead", resolve),
		denyWrite: d.paths(t, "denyWrite", resolve), allowWrite: d.paths(t, "allowWrite", resolve),
	}
}

// srtNetwork reports whether nobody may be asked about a host that is not listed.
func (d *draft) srtNetwork(t *table) (strict bool) {
	t.strictExcept("allowUnixSockets", "allowMachLookup", "deniedDomainReasons", "tlsTerminate")
	d.srtDomains(t)
	for _, rule := range t.strings("deniedResolvedAddresses") {
		d.denyHost(rule, t.path+"deniedResolvedAddresses")
	}
	for _, key := range []string{"httpProxyPort", "socksProxyPort", "mitmProxy", "parentProxy"} {
		if t.strictExcept(key).has(key) && (len(d.Network.Allow) > 0 || d.Network.Mode == profiles.NetworkOpen) {
			d.cannotImport(t.path+key, "connections would not pass through that proxy, which may filter them")
		}
	}
	return t.bool("strictAllowlist")
}

// srtDomains reads the part of the network's settings that fence has too, and returns allowLocalBinding.
func (d *draft) srtDomains(t *table) (binds bool) {
	for _, rule := range t.strings("deniedDomains") {
		d.denyHost(rule, t.path+"deniedDomains")
	}
	for _, rule := range t.strings("allowedDomains") {
		d.allowHost(rule, t.path+"allowedDomains")
	}
	if t.bool("allowAllUnixSockets") {
		d.note(t.path+"allowAllUnixSockets", "name each of the host's sockets in filesystem.sockets")
	}
	binds = t.bool("allowLocalBinding")
	if binds {
		d.note(t.path+"allowLocalBinding", "a server can listen on the sandbox's own loopback; network.publish offers a port to the host")
	}
	return binds
}

// srtCredentials withholds each one whole, so no other key of an entry can be stricter.
func (d *draft) srtCredentials(t *table, resolve func(string) string) {
	t.strictExcept("allowPlaintextInject", "awsPairs", "sigv4")
	noteMask := func(entry *table, from string) {
		if entry.choice("mode", "deny", "mask") == "mask" {
			d.note(from, "it is withheld; --secret NAME@HOST has the proxy put a variable's value into requests to a host")
		}
	}
	for _, entry := range t.list("files") {
		path := resolve(entry.string("path"))
		d.hide(source{path, t.path + "files " + path})
		noteMask(entry, t.path+"files "+path)
	}
	for _, entry := range t.list("envVars") {
		name := entry.string("name")
		d.addRestriction(&d.Env.Drop, "env", name, t.path+"envVars "+name)
		noteMask(entry, t.path+"envVars "+name)
	}
}
