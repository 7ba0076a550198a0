package main

import (
	"cmp"
	"errors"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) agentCommand() *urfave.Command {
	var o nsjail.AgentOptions
	return &urfave.Command{
		Name:  "agent",
		Usage: "run a coding agent in a sandbox: claude, codex, gemini, opencode or your own",
		Description: `cordon agent claude
cordon agent --allow-host docs.rs codex exec 'fix the failing test'
cordon agent list`,
		ArgsUsage: "NAME [ARG…]\nSUBCOMMAND",
		Flags: slices.Concat(
			cli.Group("agent", cli.Switch("no-key", "start it with no key and no login", &o.NoKey)),
			inv.sandbox.Flags(), inv.output.flags(), inv.staging.Flags(),
			cli.Group("changes", inv.turnFlag(), cli.Switch("no-undo", "keep no old versions for cordon undo", &o.NoUndo)),
			cli.Group("command", inv.sessionFlag(), inv.detachFlag())),
		Action: cli.Args(0, cli.Many, func(args []string) error { return inv.runAgent(args, o) }),
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list the agents, and the key or login that each would use",
			Description: "cordon agent list --json",
			Flags:       cli.Flags(cli.JSON(&inv.json), inv.sandbox.WorkspaceFlag()),
			Action:      cli.Args(0, 0, inv.listAgents),
		}, {
			Name:        "forget",
			Usage:       "remove an agent's history and saved settings for this project",
			Description: "cordon agent forget claude",
			ArgsUsage:   "NAME",
			Flags:       cli.Flags(inv.sandbox.WorkspaceFlag()),
			Action:      cli.Args(1, 1, inv.forgetAgent),
		}, inv.setupCommand()},
	}
}

func (inv *invocation) runAgent(args []string, o nsjail.AgentOptions) error {
	if len(args) == 0 {
		return fault.New("no agent given", "cordon agent claude; or see cordon agent list")
	}
	cmd, err := inv.command(args[1:])
	if err != nil {
		return err
	}
	if o.NoUndo && cmd.Stage == nsjail.Undoable {
		return fault.New("--undoable and --no-undo contradict each other", "leave one out")
	}
	if err := cmd.UseAgent(args[0], o); err != nil {
		if errors.Is(err, nsjail.ErrNotFound) {
			inv.exitCode = nsjail.ExitNotFound
		}
		return err
	}
	return inv.run(cmd)
}

type listedAgent struct {
	Name       string            `json:"name"`
	Installed  bool              `json:"installed"`
	Path       string            `json:"path,omitempty"`
	Install    string            `json:"install,omitempty"`
	Tested     string            `json:"tested,omitempty"`
	Credential *listedCredential `json:"credential,omitempty"`
	State      string            `json:"state,omitempty"`
	Error      string            `json:"error,omitempty"`
	Fix        string            `json:"fix,omitempty"`
}

type listedCredential struct {
	Kind  string   `json:"kind"`
	Name  string   `json:"name"`
	From  string   `json:"from,omitempty"`
	Hosts []string `json:"hosts"`
}

func (inv *invocation) listAgents([]string) error {
	if err := inv.readOptions(); err != nil {
		return err
	}
	agents, err := inv.options.Agents()
	var list []listedAgent
	var lines []string
	for _, a := range agents {
		entry := listedAgent{Name: a.Name, Installed: a.Path != "", Path: a.Path, Install: a.Install, Tested: a.Tested, State: a.State}
		if a.Credential != "" {
			entry.Credential = &listedCredential{a.Credential, a.CredentialName, a.CredentialFrom, a.Hosts}
		}
		if a.Err != nil {
			entry.Error, entry.Fix = a.Err.Error(), fault.Fix(a.Err)
		}
		list, lines = append(list, entry), append(lines, entry.lines()...)
	}
	if inv.json {
		return errors.Join(cli.PrintList("agents", list), err)
	}
	return errors.Join(cli.PrintLines(lines...), err)
}

func (a listedAgent) lines() []string {
	lines := []string{a.Name + ": " + cmp.Or(a.Path, "not installed")}
	if a.State == "" {
		lines[0] = a.Name + ": unusable"
	}
	if c := a.Credential; c != nil {
		from := map[string]string{"store": ", stored", "env": ", exported", "command": ", from a command"}[c.From]
		lines = append(lines, "  "+c.Kind+": "+c.Name+from)
	}
	if a.Error != "" && (a.Installed || a.State == "") {
		lines = append(lines, "  "+a.Error)
	}
	if a.Fix != "" {
		lines = append(lines, "  fix: "+a.Fix)
	}
	return lines
}

func (inv *invocation) forgetAgent(args []string) error {
	if err := inv.readOptions(); err != nil {
		return err
	}
	existed, err := inv.options.ForgetAgent(args[0])
	if err == nil && !existed {
		return cli.PrintLines(args[0] + " has no state in this project")
	}
	return err
}
