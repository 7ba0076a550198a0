package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/claudecode"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

const (
	// exitBlocks is the only status on which Claude Code stops a call. After any other failure the command runs, unconfined.
	exitBlocks   = 2
	maxHookInput = 8 << 20
	hookEvent    = claudecode.BeforeTool
)

// hookCommand needs cordon's own words, to pass the flags on as they were written.
func (inv *invocation) hookCommand(words []string) *urfave.Command {
	session := cli.Value("session", "give each conversation a persistent sandbox, whose name starts with `PREFIX`",
		cli.StoreOptional(&inv.session))
	return &urfave.Command{
		Name:        "hook",
		Usage:       "put an agent's commands in a sandbox",
		Description: "cordon hook claude-code --allow-host @npm  # in Claude Code's settings, under hooks." + hookEvent,
		Subcommands: []*urfave.Command{{
			Name:        "claude-code",
			Usage:       "as a PreToolUse hook, rewrite each shell command to run in a sandbox",
			Description: "cordon hook claude-code --undoable --allow-host @npm",
			Flags:       slices.Concat(inv.sandbox.Flags(), inv.staging.Flags(), cli.Group("command", session)),
			Action: cli.Args(0, 0, func([]string) error {
				return inv.claudeHook(words[slices.Index(words, "claude-code")+1:])
			}),
		}, inv.prefixCommand()},
	}
}

// hookCall is what Claude Code sends.
type hookCall struct {
	Event        string                     `json:"hook_event_name"`
	Conversation string                     `json:"session_id"`
	Tool         string                     `json:"tool_name"`
	Mode         string                     `json:"permission_mode"`
	Dir          string                     `json:"cwd"`
	Input        map[string]json.RawMessage `json:"tool_input"`
}

// hookReply with no decision leaves that to Claude Code.
type hookReply struct {
	Output struct {
		Event    string                     `json:"hookEventName"`
		Decision string                     `json:"permissionDecision,omitempty"`
		Reason   string                     `json:"permissionDecisionReason,omitempty"`
		Input    map[string]json.RawMessage `json:"updatedInput"`
	} `json:"hookSpecificOutput"`
}

func readHookCall() (call hookCall, err error) {
	text, err := io.ReadAll(io.LimitReader(os.Stdin, maxHookInput+1))
	switch {
	case len(text) > maxHookInput:
		err = errors.New("it is larger than 8 MiB")
	case err == nil:
		err = json.Unmarshal(text, &call)
	}
	if err == nil && (call.Event != hookEvent || call.Tool == "" || !filepath.IsAbs(call.Dir)) {
		err = errors.New("it is not a " + hookEvent + " event with a tool_name and a cwd")
	}
	if err != nil {
		return call, fault.WithFix(fmt.Errorf("cannot use the hook's input: %w", err),
			"list cordon hook claude-code under hooks."+hookEvent+" in Claude Code's settings")
	}
	return call, nil
}

// line returns the shell line, or "" for a call that has none.
func (call hookCall) line() (line string, err error) {
	// A Monitor may watch something other than a command.
	if call.Tool != "Bash" && (call.Tool != "Monitor" || call.Input["command"] == nil) {
		return "", nil
	}
	if json.Unmarshal(call.Input["command"], &line) != nil || line == "" || strings.Contains(line, "\x00") {
		return "", fault.New("tool_input.command is not a string, is empty, or holds a NUL byte", "send the command as text")
	}
	return line, nil
}

// reply gives Claude Code another line to run.
func (call hookCall) reply(decision, reason, line string) (err error) {
	var reply hookReply
	// The new input replaces the old whole.
	reply.Output.Event, reply.Output.Input = hookEvent, call.Input
	reply.Output.Decision, reply.Output.Reason = decision, reason
	if call.Input["command"], err = json.Marshal(line); err != nil {
		return err
	}
	return cli.PrintJSON(reply)
}

// claudeHook answers one call. flags are the hook's own, which the sandbox gets.
func (inv *invocation) claudeHook(flags []string) error {
	call, err := readHookCall()
	if err != nil || inAgentSandbox() {
		return err
	}
	line, err := call.line()
	if line == "" {
		return err
	}
	if claudecode.PrefixConfines(os.Getenv(claudecode.PrefixVariable)) {
		return fault.New("cordon is both a hook and the shell prefix, and one sandbox cannot start in the other",
			"the user must remove the hook; cordon doctor names the file")
	}
	program, err := os.Executable()
	_, stagingErr := inv.staging.Mode()
	if err = errors.Join(err, stagingErr, os.Chdir(call.Dir), inv.readOptions()); err != nil {
		return err
	}
	run := slices.Concat([]string{program, "run"}, inv.pinWorkspace(call.Dir), flags)
	if run[len(run)-1] == "--" {
		run = run[:len(run)-1]
	}
	if inv.session != nil { // a session has one workspace. The later flag wins.
		id := sha256.Sum256([]byte(call.Conversation + "\x00" + cmp.Or(inv.options.Workspace, call.Dir)))
		run = append(run, fmt.Sprintf("--session=%s-%.6x", *inv.session, id))
	}
	verdict, err := inv.options.CheckRun(shellCommand(line)...)
	if err == nil && (verdict.Allowed || verdict.NeedsApproval) {
		err = inv.addProjectRules(&verdict, call.Dir, line)
	}
	var decision, reason string
	switch {
	case err != nil:
		return err
	case verdict.NeedsApproval:
		// The rewritten command runs only if the person says yes, and the model writes nothing outside its quotes.
		decision, reason = "ask", "cordon: "+fault.Printable(verdict.Rule)
		run = append(run, "--approved")
	case !verdict.Allowed:
		return fault.New("refused to run the command: "+verdict.Rule, verdict.Fix)
	case inv.needsNoPrompt(call, line):
		decision, reason = "allow", "cordon: it is confined, and needs no approval"
	}
	run = append(run, "--shell", line)
	for i, word := range run {
		run[i] = fault.ShellWord(word)
	}
	return call.reply(decision, reason, strings.Join(run, " "))
}

// needsNoPrompt picks the lines that only read. Claude Code runs those unasked, but would not know them once rewritten.
// Nor would its deny rules, so where it has any, the prompt stays.
func (inv *invocation) needsNoPrompt(call hookCall, line string) bool {
	if call.Mode != "default" && call.Mode != "acceptEdits" {
		return false
	}
	wary := inv.options
	wary.Flags = append(slices.Clone(wary.Flags), nsjail.Approval(profiles.ApprovalUntrusted))
	if verdict, err := wary.CheckRun(shellCommand(line)...); err != nil || !verdict.Allowed {
		return false
	}
	traits, err := inv.options.Traits()
	return err == nil && traits.Confined && !claudecode.HasOwnRules(cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), call.Dir))
}

// pinWorkspace makes the project the workspace, so that a command can change all of it from
// any of its subfolders. It returns the flags that say so.
func (inv *invocation) pinWorkspace(dir string) []string {
	project := os.Getenv("CLAUDE_PROJECT_DIR")
	rel, err := filepath.Rel(project, dir)
	// Claude Code keeps its worktrees in .claude, which the project's sandbox cannot write.
	if inv.options.Workspace != "" || err != nil || rel == "." || !filepath.IsLocal(rel) || strings.HasPrefix(rel, ".claude/") {
		return nil
	}
	// Naming the user's home would open all of it.
	if request, err := (nsjail.Options{Workspace: project}).Request(); err == nil && request.HoldsHome {
		return nil
	}
	// Naming a workspace would attach it to a sealed home.
	if profile, err := loadProfile(inv.options); err == nil && profile.Home != "" {
		return nil
	}
	inv.options.Workspace = project
	return []string{"--workspace", project}
}

// addProjectRules judges a line by the project's rules too, where the workspace is another folder, dir.
// The stricter verdict wins.
func (inv *invocation) addProjectRules(verdict *nsjail.RunVerdict, dir, line string) error {
	project := inv.options
	project.Workspace = os.Getenv("CLAUDE_PROJECT_DIR")
	if inv.options.Workspace != "" || project.Workspace == "" || project.Workspace == dir {
		return nil
	}
	// A home with no workspace attached reads no project's file.
	if own, err := loadProfile(inv.options); err != nil || own.Home != "" {
		return err
	}
	// Without the cd, relative paths would be read as starting in the project.
	second, err := project.CheckRun(shellCommand("cd " + fault.ShellWord(dir) + "; " + line)...)
	switch {
	case err != nil || second.Allowed:
	case verdict.Allowed || !second.NeedsApproval:
		*verdict = second
	case verdict.Rule != second.Rule:
		verdict.Rule += "; " + second.Rule
	}
	return err
}

func loadProfile(options nsjail.Options) (*profiles.Profile, error) {
	request, err := options.Request()
	if err != nil {
		return nil, err
	}
	return profiles.Load(request)
}

// shellCommand gives a line to the shell that Claude Code wrote it for: bash, or zsh.
func shellCommand(line string) []string {
	for _, name := range []string{"CLAUDE_CODE_SHELL", "SHELL"} {
		if shell := filepath.Base(os.Getenv(name)); shell == "bash" || shell == "zsh" {
			return []string{shell, "-c", "--", line}
		}
	}
	return []string{"bash", "-c", "--", line}
}
