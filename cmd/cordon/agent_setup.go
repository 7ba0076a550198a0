package main

import (
	"bufio"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/claudecode"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/nsjail"
)

const setupNote = `Hooks and stdio MCP servers run in the sandbox too. To give one more, such as a host or a token,
start it with cordon run and flags of its own; see docs/hooks.md.`

var (
	errStagedSetup     = fault.New("Claude Code's file tools would not see staged changes", "use --undoable")
	errUnconfinedSetup = fault.New("these flags ask for no sandbox, so commands are not confined", "choose another profile or engine")
)

type setupRequest struct {
	// settings is nil unless its flag was given.
	settings    *string
	remove, yes bool
}

func (inv *invocation) setupCommand() *urfave.Command {
	var r setupRequest
	flags := slices.Concat(inv.sandbox.Flags(), inv.staging.Flags(), cli.Group("set-up",
		cli.Value("settings", "change the settings `FILE`, and not your own", cli.StoreOptional(&r.settings)),
		cli.Switch("remove", "take the set-up out again", &r.remove),
		cli.Switch("yes", "write the change without asking", &r.yes)))
	return &urfave.Command{
		Name:  "setup",
		Usage: "have a Claude Code that runs outside cordon confine its commands",
		Description: `cordon agent setup claude
cordon agent setup claude --allow-host @registries --git commit --undoable
cordon agent setup claude --remove`,
		ArgsUsage: "claude",
		// The help does not offer a flag that no set-up can have, but whoever gives one is told why.
		Flags: slices.DeleteFunc(flags, func(f urfave.Flag) bool { return setupRefusal("--"+f.Names()[0]) != nil }),
		OnUsageError: func(ctx *urfave.Context, err error, isSubcommand bool) error {
			if refusal := setupRefusal(cli.UnknownFlag(err)); refusal != nil {
				return refusal
			}
			return cli.UsageError(ctx, err, isSubcommand)
		},
		Action: cli.Args(1, 1, func(args []string) error {
			if args[0] != "claude" {
				return fault.New("only claude has a set-up", "run the whole agent in a sandbox: cordon agent "+fault.ShellWord(args[0]))
			}
			return inv.setUpClaude(r)
		}),
	}
}

// setupRefusal returns why no set-up can have a flag of cordon run, or nil if one can.
func setupRefusal(flag string) error {
	switch flag {
	case "--stage":
		return errStagedSetup
	case "--yolo", "--dangerously-bypass-approvals-and-sandbox":
		return errUnconfinedSetup
	}
	return nil
}

func (inv *invocation) setUpClaude(r setupRequest) error {
	config, err := claudecode.ConfigDir()
	path := filepath.Join(config, "settings.json")
	if r.settings != nil {
		path, err = filepath.Abs(*r.settings)
	}
	if err != nil {
		return err
	}
	changes, err := inv.planSetup(path, r.remove)
	if err != nil {
		return err
	}
	var lines []string
	for _, change := range changes {
		lines = append(lines, change.Diff()...)
	}
	switch {
	case len(changes) == 0:
		lines = []string{"Nothing to change in " + path + "."}
	case !r.remove:
		lines = append(lines, strings.Split("\n"+setupNote, "\n")...)
	}
	if err := cli.PrintLines(lines...); err != nil {
		return err
	}
	if len(changes) > 0 {
		if err := applySetup(changes, r.yes); err != nil {
			return err
		}
	}
	// Another file may undo the set-up, or hold one that has not been removed.
	lines = nil
	for _, finding := range claudeFindings() {
		lines = append(lines, findingLines(finding)...)
	}
	return cli.PrintLines(lines...)
}

func (inv *invocation) planSetup(path string, remove bool) ([]claudecode.Change, error) {
	setup, err := claudecode.Open(path)
	if err != nil {
		return nil, err
	}
	flags, err := inv.spellFlags(true)
	switch {
	case err != nil:
		return nil, err
	case remove && len(flags) > 0:
		return nil, fault.New("--remove takes no flags of a sandbox", "leave them out")
	case remove:
		return setup.Remove()
	case len(flags) == 0: // an upgrade must not lose a restriction
		if flags, err = keptFlags(setup); err != nil {
			return nil, fault.WithFix(err, "give the flags that you want, or -p default for none")
		}
	}
	program, err := ownPath()
	if err = cmp.Or(err, judgeSetupFlags(flags)); err != nil {
		return nil, err
	}
	return setup.Install(program, flags)
}

func keptFlags(setup *claudecode.Setup) ([]string, error) {
	words, err := setup.Flags()
	if err != nil {
		return nil, err
	}
	old, err := parseSetupFlags(words)
	if err != nil {
		return nil, err
	}
	// Their relative paths start in each workspace, not here.
	return old.spellFlags(false)
}

func applySetup(changes []claudecode.Change, yes bool) error {
	if !yes {
		tty, _ := openTerminal()
		if tty == nil {
			return fault.New("nothing was written, as there is no terminal to ask at", "add --yes")
		}
		defer func() { _ = tty.Close() }()
		_, err := tty.WriteString("Write this? [y/N] ")
		answer, _ := bufio.NewReader(tty).ReadString('\n') // a failure leaves no yes
		if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return errors.New("nothing was written")
		}
	}
	for _, change := range changes {
		if err := change.Apply(); err != nil {
			return err
		}
	}
	return cli.PrintLines("Written. Start Claude Code again for it to take effect.")
}

// ownPath prefers the name on PATH, which outlasts an upgrade where it is a link into a folder for one version.
func ownPath() (string, error) {
	self, err := os.Executable()
	if found, lookErr := exec.LookPath("cordon"); lookErr == nil && filepath.IsAbs(found) && isSameFile(found, self) {
		return found, nil
	}
	return self, err
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// spellFlags writes the parsed flags as words again. A set-up holds in every project, so with absolute set,
// a path that grants or configures something is made so. One that hides or protects stays relative to each workspace.
func (inv *invocation) spellFlags(absolute bool) (words []string, err error) {
	stage, err := inv.staging.Mode()
	if err = cmp.Or(err, inv.readOptions()); err != nil {
		return nil, err
	}
	dir, err := os.Getwd()
	add := func(name, value string) {
		if absolute && isPathFlag(name, value) && !filepath.IsAbs(value) && !tilde.Starts(value) {
			value = filepath.Join(dir, value)
		}
		words = append(words, "--"+name+"="+value)
	}
	if inv.options.Profile != "" {
		add("profile", inv.options.Profile)
	}
	if inv.options.Workspace != "" {
		add("workspace", inv.options.Workspace)
	}
	for _, flag := range inv.options.Flags {
		add(flag.Name, flag.Value)
	}
	if inv.options.NoProject {
		words = append(words, "--no-project")
	}
	switch stage {
	case nsjail.Undoable:
		words = append(words, "--undoable")
	case nsjail.Stage:
		err = errStagedSetup
	}
	return words, err
}

func isPathFlag(name, value string) bool {
	switch name {
	case "profile":
		return strings.Contains(value, "/") || strings.HasSuffix(value, ".json")
	case "seccomp":
		return !slices.Contains([]string{"default", "nested", "none"}, value)
	case "device":
		return value != "gpu"
	}
	return slices.Contains([]string{"workspace", "read", "write", "expose", "socket", "mount", "log"}, name)
}

// parseSetupFlags reads the flags of a set-up of any kind.
func parseSetupFlags(words []string) (*invocation, error) {
	inv := new(invocation)
	root := &urfave.Command{
		Name:   "cordon",
		Flags:  slices.Concat(inv.sandbox.Flags(), inv.staging.Flags(), inv.output.flags(), cli.Flags(inv.sessionFlag(), inv.turnFlag())),
		Action: cli.Args(0, 0, func([]string) error { return inv.readOptions() }),
	}
	return inv, cli.Program{Root: root}.Run(words)
}

// judgeSetupFlags refuses flags with which commands would not be confined, or would not start.
func judgeSetupFlags(words []string) error {
	inv, err := parseSetupFlags(words)
	if err != nil {
		return err
	}
	o := inv.options
	if isPathFlag("profile", o.Profile) && !filepath.IsAbs(o.Profile) && !tilde.Starts(o.Profile) {
		return fault.New("the profile "+o.Profile+" is a relative path, so a command could write it", "name it by its absolute path")
	}
	// The current folder may be one that cordon would refuse, and its project is not the set-up's.
	o.Workspace, o.NoProject = cmp.Or(o.Workspace, "/"), true
	traits, err := o.Traits()
	if err == nil && !traits.Confined {
		return errUnconfinedSetup
	}
	return err
}

func claudeFindings() []nsjail.Finding {
	dir, _ := os.Getwd() // a folder that has gone has no settings
	return claudecode.Check(dir, judgeSetupFlags)
}
