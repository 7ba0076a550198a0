package main

import (
	"github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// layerFlags make up the last layer of the profile. The first name is the one that profiles knows.
var layerFlags = []struct {
	names []string
	usage string
}{
	{[]string{"write", "add-dir"}, "let the command change `PATH`"},
	{[]string{"read"}, "let the command read `PATH`, and not change it"},
	{[]string{"hide"}, "hide `PATH`, which may be a glob"},
	{[]string{"protect"}, "keep `PATH`, which may be a glob, from being changed, removed or renamed"},
	{[]string{"expose"}, "uncover the credential at `PATH`"},
	{[]string{"socket"}, "let the command connect to the host's socket `PATH`"},
	{[]string{"mount"}, "show a host path elsewhere: `SRC:DST[:rw]`"},
	{[]string{"device"}, "let the command use the device `PATH`, or gpu"},
	{[]string{"git"}, "what git may change: `MODE` is read-only, commit or write"},
	{[]string{"net"}, "the network: `MODE` is none or host"},
	{[]string{"env"}, "keep the variable `NAME`, or set NAME=VALUE"},
	{[]string{"timeout"}, "end the command after `DURATION`, such as 90s"},
	{[]string{"seccomp"}, "the system call `FILTER`: default, nested, none or a Docker/OCI file"},
	{[]string{"engine"}, "the `ENGINE`: auto, namespaces or host"},
	{[]string{"waive"}, "run although this host cannot keep the promises `NAME,…`"},
}

// laterFlags are named in the design and not built yet.
var laterFlags = []string{
	"allow-host", "host-port", "publish", "secret", "memory", "cpus", "processes", "tmp-size", "stage", "undoable", "turn",
	"explain", "report", "json", "session", "detach", "home", "image", "approval",
}

// recorder keeps each use of a flag, in order and byte for byte. The
// library's own lists split at commas and trim.
type recorder struct {
	name  string
	flags *[]profiles.Flag
}

func (r recorder) Set(value string) error {
	*r.flags = append(*r.flags, profiles.Flag{Name: r.name, Value: value})
	return nil
}

func (r recorder) String() string { return "" }

// sandboxFlags are the flags that choose a sandbox.
func (inv *invocation) sandboxFlags() []cli.Flag {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "profile", Aliases: []string{"p", "sandbox"}, Usage: "a profile's `NAME`, or its file"},
		&cli.BoolFlag{
			Name: "yolo", Aliases: []string{"dangerously-bypass-approvals-and-sandbox"}, DisableDefaultText: true,
			Usage: "no sandbox at all: the profile danger-full-access",
		},
		workspaceFlag(),
		&cli.BoolFlag{Name: "no-project", Usage: "ignore the workspace's .cordon.json", DisableDefaultText: true},
	}
	for _, flag := range layerFlags {
		// Each name is a flag of its own, as the library refuses two names of one flag together.
		for i, name := range flag.names {
			usage := flag.usage
			if i > 0 {
				usage = "the same as --" + flag.names[0] + " `PATH`"
			}
			flags = append(flags, &cli.GenericFlag{Name: name, Usage: usage, Value: recorder{flag.names[0], &inv.options.Flags}})
		}
	}
	return flags
}

func workspaceFlag() cli.Flag {
	return &cli.StringFlag{Name: "workspace", Aliases: []string{"w"}, Usage: "the workspace `DIR`", DefaultText: "the current folder"}
}

// readOptions completes the options from the flags that are not recorded.
func (inv *invocation) readOptions(c *cli.Context) error {
	// An empty value is usually an unset variable, and must not quietly mean the default.
	for _, name := range []string{"profile", "workspace"} {
		if c.IsSet(name) && c.String(name) == "" {
			return fault.New("--"+name+" is empty", "give it a value, or leave it out")
		}
	}
	o := &inv.options
	o.Profile, o.Workspace, o.NoProject = c.String("profile"), c.String("workspace"), c.Bool("no-project")
	if c.Bool("yolo") {
		if o.Profile != "" && o.Profile != "danger-full-access" {
			return fault.New("--yolo and --profile both choose the profile", "leave one out")
		}
		o.Profile = "danger-full-access"
	}
	return nil
}
