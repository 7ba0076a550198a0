package importer

// fenceDenied are the commands that fence refuses unless command.useDefaults is false.
var fenceDenied = []string{
	"chroot", "dd if=", "docker run --privileged", "docker run -v /:/", "fdisk", "halt", "init 0", "init 6", "insmod", "kexec",
	"mkfs", "mkfs.btrfs", "mkfs.ext2", "mkfs.ext3", "mkfs.ext4", "mkfs.ntfs", "mkfs.vfat", "mkfs.xfs", "modprobe", "nsenter", "parted",
	"poweroff", "reboot", "rmmod", "shutdown", "systemctl halt", "systemctl poweroff", "systemctl reboot", "unshare",
}

// fromFence reads fence.json.
//
//   - filesystem and the domains convert as sandbox-runtime's do, but denyRead always wins, and * is the mode open.
//   - defaultDenyRead makes the base contained, and allowLocalOutboundPorts gives network.hostPorts.
//   - command.deny and fenceDenied give commands.deny, without the exceptions of command.allow.
func (d *draft) fromFence(root *table) {
	root.strictExcept("$schema", "allowPty", "forceNewSession", "devices", "macos")
	d.Description = "Imported from fence"
	if root.string("extends") != "" {
		d.cannotImport("extends", "the rules that it names are not in this file; `fence config show` prints them all")
	}
	d.fenceFiles(root.table("filesystem").strictExcept("allowGitConfig", "allowExecute", "wslInterop"))
	d.fenceNetwork(root.table("network").strictExcept("allowUnixSockets", "httpProxyPort", "socksProxyPort",
		"upstreamProxy", "defaultAction"))
	d.fenceCommands(root.table("command").strictExcept("acceptSharedBinaryCannotRuntimeDeny"))
	d.fenceSSH(root.table("ssh").strictExcept("allowAllCommands", "inheritDeny"))
}

func (d *draft) fenceFiles(t *table) {
	// Unlike sandbox-runtime's, its denyRead wins over every grant.
	rules := fileRules{
		hidden: d.paths(t, "denyRead", d.normalizePath), allowRead: d.paths(t, "allowRead", d.normalizePath),
		denyWrite: d.paths(t, "denyWrite", d.normalizePath), allowWrite: d.paths(t, "allowWrite", d.normalizePath),
	}
	if t.bool("defaultDenyRead") {
		rules.onlyListed = t.path + "defaultDenyRead"
	}
	if t.bool("strictDenyRead") {
		d.cannotImport(t.path+"strictDenyRead", "the system is always readable")
	}
	d.applyFiles(rules)
}

func (d *draft) fenceNetwork(t *table) {
	binds := d.srtDomains(t)
	const key = "allowLocalOutboundPorts"
	ports := take[[]uint16](t, key, "a list of ports")
	if !t.boolOr("allowLocalOutbound", binds) {
		return
	}
	for _, port := range ports {
		if port == 0 {
			t.fail(key, " is not a list of ports")
		}
		d.Network.HostPorts = append(d.Network.HostPorts, port)
	}
}

func (d *draft) fenceCommands(t *table) {
	for _, command := range t.strings("deny") {
		d.restrictCommand(&d.Commands.Deny, source{command, t.path + "deny " + command})
	}
	if t.boolOr("useDefaults", true) {
		for _, command := range fenceDenied {
			d.restrictCommand(&d.Commands.Deny, source{command, t.path + "useDefaults " + command})
		}
	}
	if len(t.strings("allow")) > 0 {
		d.note(t.path+"allow", "in a profile a denial has no exceptions")
	}
	const scope = "cordon judges the command line, not the programs that a command starts"
	if t.choice("runtimeExecPolicy", "path", "argv") == "argv" {
		d.cannotImport(t.path+"runtimeExecPolicy", scope)
	} else if len(d.Commands.Deny) > 0 {
		d.note(t.path+"runtimeExecPolicy", scope+"; to keep a program from those too, hide its file")
	}
}

func (d *draft) fenceSSH(t *table) {
	rules := 0
	for _, key := range []string{"allowedHosts", "deniedHosts", "allowedCommands", "deniedCommands"} {
		rules += len(t.strings(key))
	}
	if rules > 0 {
		addOnce(&d.Commands.Deny, "ssh")
		d.note("ssh", "a profile has no rules for what ssh does, so ssh is denied")
	}
}
