package main

import (
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/cordon/cordon/internal/claudecode"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// approvedMark tells the prefix that the person was asked. A model that writes it gains nothing: the hook still asks.
const approvedMark = "# approved for cordon\n"

// prefixHook does for a set-up what the prefix cannot.
func (inv *invocation) prefixHook(event string) error {
	switch {
	case inAgentSandbox():
		return nil
	case event == claudecode.SessionEnd:
		return stopSessionsOfClaude()
	}
	call, err := readHookCall()
	if err != nil {
		return err
	}
	if !claudecode.PrefixConfines(os.Getenv(claudecode.PrefixVariable)) {
		return fault.New("refused, since commands would not be confined: other settings have replaced cordon's "+claudecode.PrefixVariable,
			"the user must remove that variable from them; cordon doctor names the file")
	}
	line, err := call.line()
	if line == "" {
		return err
	}
	if err := errors.Join(os.Chdir(call.Dir), inv.readOptions()); err != nil {
		return err
	}
	place, err := inv.enterProject(false)
	if err != nil {
		return err
	}
	judged := line
	if place.start != place.root {
		judged = "cd " + fault.ShellWord(place.start) + "; " + line
	}
	verdict, err := inv.options.CheckRun(shellCommand(judged)...)
	switch {
	case err != nil || verdict.Allowed: // Claude Code's own rules decide, on the command as it was written
		return err
	case !verdict.NeedsApproval:
		return fault.New("refused to run the command: "+verdict.Rule, verdict.Fix)
	}
	return call.reply("ask", "cordon: "+fault.Printable(verdict.Rule), approvedMark+line)
}

func stopSessionsOfClaude() error {
	var end struct{ Reason string }
	prefix := sessionsOfClaude()
	// After these Claude Code goes on, and so do its background commands.
	if json.NewDecoder(os.Stdin).Decode(&end) == nil && (end.Reason == "clear" || end.Reason == "resume") || prefix == "" {
		return nil
	}
	sessions, err := nsjail.Sessions()
	if err != nil {
		cli.Report(err) // the others can be stopped all the same
	}
	var errs []error
	for _, session := range sessions {
		if strings.HasPrefix(session.Name, prefix) {
			errs = append(errs, nsjail.NamedSession(session.Name).Stop())
		}
	}
	return errors.Join(errs...)
}
