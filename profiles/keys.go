package profiles

import "strconv"

// keys holds only constants and plain functions, so that the linker lays it
// out and a launch pays nothing for it.
var keys = []key{
	{name: "$schema", shape: shapeString, about: "Where an editor finds the schema. cordon does not read it."},
	{name: "version", shape: shapeVersion, about: "The version of the profile format."},
	{name: "description", shape: shapeString, about: "One line for cordon profile list."},
	{
		name: "extends", shape: shapeString, check: checkPath,
		about: "The profile to build on: a name, or a file relative to this one.",
	},

	{name: "filesystem", shape: shapeSection, about: "File rules. A path is absolute, starts with ~/ or is relative to the workspace."},
	{
		section: "filesystem", name: "read", shape: shapeStrings,
		flag: "read", usage: "let the command read `PATH`, and not change it",
		about: "Paths to read but not write.",
		check: checkPath, apply: addPath, classify: classifyRead, entries: pathEntries,
	},
	{
		section: "filesystem", name: "write", shape: shapeStrings,
		flag: "write", alias: "add-dir", usage: "let the command change `PATH`",
		about: "Paths to read and write.",
		check: checkPath, apply: addPath, classify: classifyGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "hide", shape: shapeStrings,
		flag: "hide", usage: "hide `PATH`, which may be a glob",
		about: "Paths or globs that can be neither read nor written.",
		check: checkGlob, apply: addPath, classify: alwaysRestricts, entries: pathEntries,
	},
	{
		section: "filesystem", name: "hideUntracked", shape: shapeStrings,
		about: "Paths or globs to hide unless git tracks them.",
		check: checkGlob, apply: addPath, classify: alwaysRestricts, entries: pathEntries,
	},
	{
		section: "filesystem", name: "protect", shape: shapeStrings,
		flag: "protect", usage: "keep `PATH`, which may be a glob, from being changed, removed or renamed",
		about: "Paths or globs that cannot be changed, removed or renamed.",
		check: checkGlob, apply: addPath, classify: alwaysRestricts, entries: pathEntries,
	},
	{
		section: "filesystem", name: "mounts", shape: shapeMounts,
		flag: "mount", usage: "show a host path elsewhere: `SRC:DST[:rw]`",
		about: "Host paths to show at another place.",
		apply: addPath, classify: classifyGrant, entries: pathEntries,
	},
	{section: mountSection, name: "source", shape: shapeString, check: checkPath, about: "The path on the host."},
	{
		section: mountSection, name: "target", shape: shapeString, check: checkTarget, pattern: "^/",
		about: "The absolute path in the sandbox.",
	},
	{section: mountSection, name: "write", shape: shapeBool, about: "Whether the command may write there."},
	{
		section: "filesystem", name: "expose", shape: shapeStrings,
		flag: "expose", usage: "uncover the credential at `PATH`",
		about: "Credentials to uncover.",
		check: checkPath, apply: addPath, classify: classifyGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "sockets", shape: shapeStrings,
		flag: "socket", usage: "let the command connect to the host's socket `PATH`",
		about: "Host sockets that the command may connect to.",
		check: checkPath, apply: addPath, classify: classifyGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "devices", shape: shapeStrings,
		flag: "device", usage: "let the command use the device `PATH`, or gpu",
		about: "Devices to pass in: a path, or gpu.",
		check: checkPath, apply: addPath, classify: classifyGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "toolchains", shape: shapeStrings,
		about: "Paths that stay readable unless unlisted is read. They may be missing.",
		check: checkPath, apply: addPath, classify: classifyToolchain, entries: pathEntries,
	},
	{
		section: "filesystem", name: "git", shape: shapeString,
		flag: "git", usage: "what git may change: `MODE` is read-only, commit or write",
		about:  "How much of a repository the command may change.",
		values: []string{string(GitReadOnly), string(GitCommit), string(GitWrite)}, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.Git = GitMode(s.text) },
		get:   func(p *Profile) string { return string(p.Git) },
	},
	{
		section: "filesystem", name: "gitSign", shape: shapeBool,
		flag: "git-sign", usage: "sign commits with your key, which stays outside; selects --git commit",
		about:  "Whether git's commits and tags are signed with your key, which stays outside.",
		values: []string{"false", "true"}, classify: classifyGitSign,
		apply: func(p *Profile, s setting) { p.GitSign = s.text == "true" },
		get:   gitSignText,
	},
	{
		section: "filesystem", name: "writes", shape: shapeString,
		flag: "writes", usage: "how writable folders are guarded: `MODE` is broker or watched",
		about:  "broker has cordon make each change, where the host allows it; watched has it clean up afterwards.",
		values: []string{string(WritesBroker), string(WritesWatched)}, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.Writes = Writes(s.text) },
		get:   func(p *Profile) string { return string(p.Writes) },
	},
	{
		section: "filesystem", name: "unlisted", shape: shapeString,
		about:  "What the command gets of a path that no rule names.",
		values: []string{string(UnlistedNone), string(UnlistedNames), string(UnlistedRead)}, classify: classifyUnlisted,
		apply: func(p *Profile, s setting) { p.Unlisted = Unlisted(s.text) },
		get:   func(p *Profile) string { return string(p.Unlisted) },
	},
	{
		section: "filesystem", name: "caches", shape: shapeBool,
		about:  "Whether the command gets private, warm caches, and keeps tools' state in its home.",
		values: []string{"false", "true"}, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.Caches = s.text == "true" },
		get:   func(p *Profile) string { return strconv.FormatBool(p.Caches) },
	},
	{
		section: "filesystem", name: "cachePaths", shape: shapeStrings,
		about: "More caches: folders that start with the host's contents, and are private to the project.",
		check: checkPath, apply: addPath, classify: classifyGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "cacheLimit", shape: shapeSize,
		about: "The disk that all projects' caches and private homes may take, such as 50GiB. Not accepted from a project.",
		least: 1 << 20, pattern: sizePattern, classify: classifyCacheLimit,
		apply: func(p *Profile, s setting) { p.CacheLimit = size(s.text) },
		get:   func(p *Profile) string { return sizeText(p.CacheLimit) },
	},
	{
		section: "filesystem", name: "fileTools", shape: shapeString,
		about:  "What an agent's file tools reach: the granted folders, or all that commands see.",
		values: []string{string(FileToolsWorkspace), string(FileToolsSandbox)}, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.FileTools = FileTools(s.text) },
		get:   func(p *Profile) string { return string(p.FileTools) },
	},

	{name: "network", shape: shapeSection, about: "Network rules."},
	{
		section: "network", name: "mode", shape: shapeString,
		flag: "net", usage: "the network: `MODE` is none, allow, open or host",
		about:  "none is loopback alone; allow and open go through the proxy; host shares the host's network.",
		values: []string{string(NetworkNone), string(NetworkAllow), string(NetworkOpen), string(NetworkHost)}, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.Network, p.modeOrigin = NetworkMode(s.text), s.origin },
		get:   func(p *Profile) string { return string(p.Network) },
	},
	{
		section: "network", name: "allow", shape: shapeStrings,
		flag: "allow-host", usage: "reach `HOST[:PORT]`, a *.domain, a range or an @group; selects --net allow",
		about: "Hosts to reach: HOST, *.DOMAIN, an address or range, each with an optional :PORT or :*, or an @group.",
		check: checkHost, apply: addHost, classify: classifyAllow, entries: hostEntries,
	},
	{
		section: "network", name: "requests", shape: shapeStrings,
		flag: "allow-request", usage: "send a host only requests like `RULE`: 'GET api.example.com/v1/*'; selects --net allow",
		about: "Requests to allow, as METHOD[,METHOD] HOST[:PORT]/PATH. A host that is named here gets no others.",
		check: checkRequest, apply: addRequest, classify: classifyRequest, entries: requestEntries,
	},
	{
		section: "network", name: "deny", shape: shapeStrings,
		flag: "deny-host", usage: "refuse `HOST[:PORT]`, whatever else allows it",
		about: "Hosts to refuse, whatever else allows them.",
		check: checkHost, apply: addHost, classify: alwaysRestricts, entries: hostEntries,
	},
	{
		section: "network", name: "ssh", shape: shapeStrings,
		flag: "ssh", usage: "log in to `[USER@]HOST[:PORT]` with your SSH agent; the keys stay outside",
		about: "Hosts to reach and log in to with the user's SSH agent: [USER@]HOST[:PORT], an ssh:// URL or an alias.",
		check: checkSSH, apply: addSSH, classify: classifySSH, entries: sshEntries,
	},
	{
		section: "network", name: "hostPorts", shape: shapePorts,
		flag: "host-port", usage: "reach port `N` of the host's loopback, as localhost",
		about: "Ports of the host's loopback to reach as localhost.",
		check: checkPort, apply: addPort, classify: classifyPort, entries: portEntries,
	},
	{
		section: "network", name: "publish", shape: shapePublished, pattern: "^[0-9]+:[0-9]+$",
		flag: "publish", usage: "offer the server on `[HOST:]PORT` on the host's loopback; HOST 0 picks a free port",
		about: "Ports of servers inside to offer on the host's loopback: a number, or \"HOST:INSIDE\". Host port 0 is any free one.",
		check: checkPublished, apply: addPublished, classify: classifyPublished, entries: publishedEntries,
	},
	{
		section: "network", name: "route", shape: shapeString,
		flag: "net-route", usage: "how connections reach the proxy: `ROUTE` is auto, veth or loopback",
		about:  "How connections reach the proxy: by a veth, unaware, or by proxy variables. The policy is the same.",
		values: []string{string(RouteAuto), string(RouteVeth), string(RouteLoopback)}, classify: alwaysRestricts,
		apply: func(p *Profile, s setting) { p.Route = Route(s.text) },
		get:   func(p *Profile) string { return string(p.Route) },
	},

	{name: "env", shape: shapeSection, about: "Rules for environment variables."},
	{
		section: "env", name: "keep", shape: shapeStrings,
		flag: "env", usage: "keep the variable `NAME`, or set NAME=VALUE",
		about: "Variables to pass in; * matches any text.",
		check: checkVariablePattern, pattern: "^[^=]+$",
		apply: addVariable, classify: classifyVariable, entries: variableEntries,
	},
	{
		section: "env", name: "drop", shape: shapeStrings,
		about: "Variables to leave out; * matches any text.",
		check: checkVariablePattern, pattern: "^[^=]+$",
		apply: addVariable, classify: alwaysRestricts, entries: variableEntries,
	},
	{
		section: "env", name: "set", shape: shapeVariables,
		about: "Variables to set.",
		check: checkVariableName, pattern: "^[^=*]+$",
		apply: addVariable, classify: classifyVariable, entries: variableEntries,
	},

	{
		name: "secrets", shape: shapeSecrets,
		flag: "secret", usage: "use the secret `NAME[@HOST]`; with a host, its value stays outside and the proxy adds it to requests",
		about: "Secrets that the command gets as variables, and that are scrubbed from its output.",
		apply: addSecret, classify: classifySecret, entries: secretEntries,
	},
	{
		section: secretSection, name: "name", shape: shapeString, check: checkSecretName, pattern: "^[A-Za-z_][A-Za-z0-9_]*$",
		about: "The name of the secret and of its variable.",
	},
	{
		section: secretSection, name: "hosts", shape: shapeStrings, check: checkSecretHost,
		about: "The only hosts that get the value: HOST, HOST:PORT or *.DOMAIN. The command gets a stand-in.",
	},
	{
		section: secretSection, name: "from", shape: shapeSource, values: []string{string(FromStore), string(FromEnv)},
		about: "Where the value is. By default in the store, or else, with hosts, in the caller's variable.",
	},
	{
		section: sourceSection, name: "command", shape: shapeStrings,
		about: "A program on the host, and its arguments, that prints the value.",
	},
	{
		name: "seccomp", shape: shapeString,
		flag: "seccomp", usage: "the system call `FILTER`: default, nested, none or a Docker/OCI file",
		about:  "The system call filter: a built-in one, or a Docker/OCI file relative to this one.",
		values: []string{SeccompDefault, SeccompNested, SeccompNone}, orFile: true, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.Seccomp, p.SeccompJSON = s.text, nil },
		get:   func(p *Profile) string { return p.Seccomp },
	},

	{name: "limits", shape: shapeSection, about: "Limits on the run."},
	{
		section: "limits", name: "timeout", shape: shapeString,
		flag: "timeout", usage: "end the command after `DURATION`, such as 90s",
		about: "How long the command may run, such as 90s or 1h30m.",
		check: checkTimeout, pattern: durationPattern, classify: classifyDuration,
		apply: func(p *Profile, s setting) { p.Timeout = duration(s.text) },
		get:   func(p *Profile) string { return durationText(p.Timeout) },
	},
	{
		section: "limits", name: "memory", shape: shapeSize,
		flag: "memory", usage: "limit the sandbox's memory to `SIZE`, such as 2GiB",
		about: "The most memory that the sandbox may use, such as 2GiB.",
		least: 1 << 20, pattern: sizePattern, classify: classifyAmount,
		apply: func(p *Profile, s setting) { p.Limits.Memory = size(s.text) },
		get:   func(p *Profile) string { return sizeText(p.Limits.Memory) },
	},
	{
		section: "limits", name: "cpus", shape: shapeNumber,
		flag: "cpus", usage: "limit it to the time of `N` CPUs, such as 0.5",
		about: "How many CPUs' worth of time the sandbox may use, such as 0.5.",
		least: 0.01, most: 8192, classify: classifyAmount,
		apply: func(p *Profile, s setting) { p.Limits.CPUs = number(s.text) },
		get:   func(p *Profile) string { return numberText(p.Limits.CPUs) },
	},
	{
		section: "limits", name: "processes", shape: shapeInteger,
		flag: "processes", usage: "limit it to `N` processes and threads",
		about: "The most processes and threads in the sandbox.",
		least: 1, most: 4_000_000, classify: classifyAmount,
		apply: func(p *Profile, s setting) { p.Limits.Processes = int(number(s.text)) },
		get:   func(p *Profile) string { return numberText(float64(p.Limits.Processes)) },
	},
	{
		section: "limits", name: "tmpSize", shape: shapeSize,
		flag: "tmp-size", usage: "limit its private temporary space to `SIZE`",
		about: "The size of the private temporary space, such as 1GiB.",
		least: 4 << 10, pattern: sizePattern, classify: classifyAmount,
		apply: func(p *Profile, s setting) { p.Limits.TmpSize = size(s.text) },
		get:   func(p *Profile) string { return sizeText(p.Limits.TmpSize) },
	},
	{
		section: "limits", name: "idle", shape: shapeString,
		flag: "idle", usage: "stop a session after `DURATION` with no command",
		about: "How long a session lasts with no command.",
		check: checkTimeout, pattern: durationPattern, classify: classifyDuration,
		apply: func(p *Profile, s setting) { p.Limits.Idle = duration(s.text) },
		get:   func(p *Profile) string { return durationText(p.Limits.Idle) },
	},

	{name: "commands", shape: shapeSection, about: "Rules for commands. Each is a command's first words, such as git push."},
	{
		section: "commands", name: "allow", shape: shapeStrings,
		about: "Commands that run unasked when approval is untrusted.",
		check: checkPrefix, apply: addCommand, classify: classifyCommand, entries: commandEntries,
	},
	{
		section: "commands", name: "ask", shape: shapeStrings,
		about: "Commands that run only when the person agrees.",
		check: checkPrefix, apply: addCommand, classify: alwaysRestricts, entries: commandEntries,
	},
	{
		section: "commands", name: "deny", shape: shapeStrings,
		about: "Commands to refuse, whatever else allows them.",
		check: checkPrefix, apply: addCommand, classify: alwaysRestricts, entries: commandEntries,
	},
	{
		section: "commands", name: "perTurn", shape: shapeInteger,
		about: "The most commands that an agent may run in one turn.",
		least: 1, most: 200, classify: classifyAmount,
		apply: func(p *Profile, s setting) { p.Commands.PerTurn = int(number(s.text)) },
		get:   func(p *Profile) string { return numberText(float64(p.Commands.PerTurn)) },
	},
	{
		section: "commands", name: "background", shape: shapeBool,
		about:  "Whether a command may go on after its caller has returned.",
		values: []string{"false", "true"}, classify: classifyRank,
		apply: func(p *Profile, s setting) { p.Commands.Background = s.text == "true" },
		get:   func(p *Profile) string { return strconv.FormatBool(p.Commands.Background) },
	},
	{
		name: "approval", shape: shapeString,
		flag: "approval", usage: "when to ask: `POLICY` is untrusted, on-request or never",
		about:  "When the person is asked: before anything that may change state, before widening, or never.",
		values: []string{string(ApprovalUntrusted), string(ApprovalOnRequest), string(ApprovalNever)}, classify: classifyApproval,
		apply: func(p *Profile, s setting) { p.Approval, p.ApprovalOrigin = Approval(s.text), s.origin },
		get:   func(p *Profile) string { return string(p.Approval) },
	},
	{
		name: "log", shape: shapeString,
		flag: "log", usage: "append each decision to `FILE`, as a line of JSON",
		about: "The file to which each decision is appended, as a line of JSON.",
		check: checkPath, apply: setLog, classify: classifyLog,
		get: func(p *Profile) string { return p.Log },
	},
	{
		name: "engine", shape: shapeString,
		flag: "engine", usage: "the `ENGINE`: auto, namespaces, landlock, host, or an OCI runtime such as runsc",
		about: "What runs the command: one of these, or a name from runtimes. host is no sandbox.",
		values: []string{
			string(EngineNamespaces), string(EngineAuto), string(EngineHost), string(EngineLandlock),
			string(EngineRunsc), string(EngineRunc), string(EngineCrun), string(EngineKrun),
		},
		check: checkEngine, pattern: namePattern, classify: classifyEngine,
		apply: func(p *Profile, s setting) { p.Engine = Engine(s.text) },
		get:   func(p *Profile) string { return string(p.Engine) },
	},
	{
		name: "runtimes", shape: shapeVariables,
		about: "More engines: each name's OCI runtime, by its absolute path. Not accepted from a project.",
		check: checkRuntime, checkValue: checkProgram, pattern: namePattern,
		apply: addRuntime, classify: classifyRuntime, entries: runtimeEntries,
	},
	{
		name: "image", shape: shapeString,
		flag: "image", usage: "use the image `NAME` as the root, in place of the host's system",
		about: "The name of the image to use as the root; empty for the host's system.",
		check: checkImage, pattern: "^$|" + imagePattern, classify: classifyChoice,
		apply: func(p *Profile, s setting) { p.Image = s.text },
		get:   func(p *Profile) string { return p.Image },
	},
	{
		name: "home", shape: shapeString,
		flag: "home", usage: "work in the sealed home `NAME`",
		about: "The name of the sealed home to work in; empty for your own.",
		check: checkHome, pattern: "^$|" + namePattern, classify: classifyChoice,
		apply: func(p *Profile, s setting) { p.Home = s.text },
		get:   func(p *Profile) string { return p.Home },
	},
	{
		name: "shared", shape: shapeBool,
		about:  "Whether a sealed home sees the folder that all homes share.",
		values: []string{"false", "true"}, classify: classifyShared,
		apply: func(p *Profile, s setting) { p.NoShared = s.text == "false" },
		get:   sharedText,
	},
	{
		name: "waive", shape: shapeStrings,
		flag: "waive", usage: "run although this host cannot keep the promises `NAME,…`",
		about: "Promises to do without where they cannot be kept.",
		values: []string{
			string(PromiseFiles), string(PromiseCredentials), string(PromiseFileRules), string(PromiseProtect),
			string(PromiseMetadata), string(PromisePrivateTmp), string(PromisePrivateProc),
			string(PromiseHostSockets), string(PromiseNetwork), string(PromiseLandlock),
			string(PromiseSeccomp), string(PromiseKillTree), string(PromiseLimits),
		},
		apply: addWaiver, classify: classifyWaiver, entries: waiverEntries,
	},

	{name: "agent", shape: shapeSection, about: "What cordon agent NAME runs, in the profile agent-NAME. Not accepted from a project."},
	{
		section: "agent", name: "program", shape: shapeString,
		about: "The agent's program: a name in PATH, or an absolute path.",
		check: checkAgentProgram, apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "args", shape: shapeStrings,
		about: "Arguments that come before the user's.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "sandboxArgs", shape: shapeStrings,
		about: "Options, as FLAG or FLAG VALUE, that turn the agent's own sandbox on. They need the filter nested.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "install", shape: shapeString,
		about: "The command that installs the program, for the message when it is missing.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "version", shape: shapeString,
		about: "The version of the program that this profile was tested with.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "state", shape: shapeRecords,
		about: "Folders in whose place the agent gets its own, which last for the project.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent.state", name: "path", shape: shapeString, check: checkAgentPath,
		about: "The folder. It starts with ~/ or an XDG variable.",
	},
	{
		section: "agent.state", name: "variable", shape: shapeString, check: checkSecretName,
		about: "The variable that moves it on the host. Inside it is set to the path.",
	},
	{
		section: "agent", name: "settings", shape: shapeRecords,
		about: "The user's files and folders that are copied into the state, less their secrets.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent.settings", name: "path", shape: shapeString, check: checkAgentPath,
		about: "A path in one of the state folders.",
	},
	{
		section: "agent.settings", name: "from", shape: shapeString, check: checkAgentPath,
		about: "Where the host has it instead, unless the folder's variable is set.",
	},
	{
		section: "agent.settings", name: "only", shape: shapeStrings,
		about: "The only keys to copy, with dots between their parts. A part may be * or $PROJECT.",
	},
	{
		section: "agent.settings", name: "omit", shape: shapeStrings,
		about: "Keys to leave out, written likewise.",
	},
	{
		section: "agent.settings", name: "set", shape: shapeObject,
		about: "Values that the copy has at each start. A key may be $PROJECT.",
	},
	{
		section: "agent", name: "local", shape: shapeStrings,
		about: "Entries of the project's protected folders, as FOLDER/NAME, that the agent keeps in its state.",
		check: checkLocalPath, apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "keys", shape: shapeRecords,
		about: "API keys. The first that is stored or exported is bound to its hosts.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent.keys", name: "name", shape: shapeString, check: checkSecretName,
		about: "The name of the secret and of its variable.",
	},
	{
		section: "agent.keys", name: "hosts", shape: shapeStrings, check: checkSecretHost,
		about: "The only hosts that get the value.",
	},
	{
		section: "agent.keys", name: "baseUrl", shape: shapeString, check: checkSecretName,
		about: "A variable with the URL of a gateway, which then gets the value instead.",
	},
	{
		section: "agent.keys", name: "also", shape: shapeStrings, check: checkSecretName,
		about: "More variables that get the stand-in.",
	},
	{
		section: "agent.keys", name: "file", shape: shapeString, check: checkAgentPath,
		about: "A JSON file in a state folder that gets the stand-in.",
	},
	{
		section: "agent.keys", name: "fileKey", shape: shapeString,
		about: "The member of that file that holds it; by default the key's name.",
	},
	{
		section: "agent.keys", name: "fallback", shape: shapeBool,
		about: "Whether a login comes before this key, if that is only exported.",
	},
	{
		section: "agent.keys", name: "env", shape: shapeStrings, check: checkAssignment,
		about: "Variables to set when this key is in use, as NAME=VALUE.",
	},
	{
		section: "agent.keys", name: "requests", shape: shapeStrings, check: checkRequest,
		about: "The only requests that its hosts get, under the network mode allow.",
	},
	{
		section: "agent.keys", name: "args", shape: shapeStrings,
		about: "More arguments, when this key is the one in use.",
	},
	{
		section: "agent", name: "allKeys", shape: shapeBool,
		about: "Whether the agent gets each of its keys that is stored or exported, and not only the first.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "keyOptional", shape: shapeBool,
		about: "Whether the agent is started when there is no key and no login.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent", name: "logins", shape: shapeRecords,
		about: "Logins that the agent keeps in files on the host. With no key, all that exist are lent.",
		apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
	{
		section: "agent.logins", name: "name", shape: shapeString, check: checkLoginName,
		about: "The login's name. A later layer's entry of that name adds to it.",
	},
	{
		section: "agent.logins", name: "path", shape: shapeString, check: checkAgentPath,
		about: "Its JSON file, in one of the state folders.",
	},
	{
		section: "agent.logins", name: "from", shape: shapeString, check: checkAgentPath,
		about: "Where the host has it instead, unless the folder's variable is set.",
	},
	{
		section: "agent.logins", name: "command", shape: shapeString,
		about: "The command that logs in on the host, for messages.",
	},
	{
		section: "agent.logins", name: "fallback", shape: shapeBool,
		about: "Lend it only if no earlier entry is lent.",
	},
	{
		section: "agent.logins", name: "access", shape: shapeString, check: checkLoginKey,
		about: "The key of the access token or API key, with dots between its parts.",
	},
	{
		section: "agent.logins", name: "also", shape: shapeStrings, check: checkLoginKey,
		about: "More keys that hold that token.",
	},
	{
		section: "agent.logins", name: "refresh", shape: shapeString, check: checkLoginKey,
		about: "The key of the refresh token.",
	},
	{
		section: "agent.logins", name: "id", shape: shapeString, check: checkLoginKey,
		about: "The key of the ID token.",
	},
	{
		section: "agent.logins", name: "expires", shape: shapeString, check: checkLoginKey,
		about: "The key of the access token's expiry. With none, a JWT's own counts.",
	},
	{
		section: "agent.logins", name: "refreshExpires", shape: shapeString, check: checkLoginKey,
		about: "The key of the refresh token's expiry.",
	},
	{
		section: "agent.logins", name: "refreshed", shape: shapeString, check: checkLoginKey,
		about: "The key of the last refresh's time, in RFC 3339.",
	},
	{
		section: "agent.logins", name: "scopes", shape: shapeString, check: checkLoginKey,
		about: "The key of the granted scopes.",
	},
	{
		section: "agent.logins", name: "keep", shape: shapeStrings, check: checkLoginKey,
		about: "Keys with no secret that the agent needs too.",
	},
	{
		section: "agent.logins", name: "claims", shape: shapeStrings,
		about: "The claims that a JWT's stand-in keeps, besides exp.",
	},
	{
		section: "agent.logins", name: "variable", shape: shapeString, check: checkSecretName,
		about: "A variable that gets the stand-in, in place of a file.",
	},
	{
		section: "agent.logins", name: "env", shape: shapeStrings, check: checkLoginVariable,
		about: "Variables to set when the login is lent, as NAME=VALUE.",
	},
	{
		section: "agent.logins", name: "args", shape: shapeStrings,
		about: "More arguments, when the login is lent.",
	},
	{
		section: "agent.logins", name: "requests", shape: shapeStrings, check: checkLoginRequest,
		about: "The only requests that get the access token, as request rules.",
	},
	{
		section: "agent.logins", name: "url", shape: shapeString, check: checkLoginURL,
		about: "The OAuth token endpoint.",
	},
	{
		section: "agent.logins", name: "clientId", shape: shapeString,
		about: "The agent's OAuth client.",
	},
	{
		section: "agent.logins", name: "agentHasSecret", shape: shapeBool,
		about: "Take the client secret from the agent's own refresh request.",
	},
	{
		section: "agent.logins", name: "json", shape: shapeBool,
		about: "Send the refresh request as JSON, not as a form.",
	},
	{
		section: "agent.logins", name: "locks", shape: shapeStrings, check: checkLoginLock,
		about: "The agent's own locks on the file: $DIR/NAME for flock, and with a last / for a folder.",
	},
	{
		section: "agent", name: "telemetry", shape: shapeStrings,
		about: "Hosts or requests whose refusal is harmless, and is not given as the cause of a failure.",
		check: checkTelemetry, apply: applyAgent, classify: neverRestricts, entries: agentEntries,
	},
}
