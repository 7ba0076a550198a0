package supervisor

import (
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/profiles"
)

const commandKind = "command"

func newRunID() string {
	return strconv.Itoa(os.Getpid()) + "-" + strconv.FormatInt(time.Now().UnixNano(), 36)
}

// openLog returns nil if the profile names no log. It comes before the plan, which mounts only a file that exists.
func openLog(profile *profiles.Profile, host plan.Host, abort func(error)) (*audit.Log, error) {
	if profile.Log == "" {
		return nil, nil
	}
	file, err := report.OpenLog(profile.Log, plan.HostileFolders(profile, host)...)
	if err != nil {
		return nil, err
	}
	return audit.New(file, host.RunID, abort), nil
}

// logStart comes before the command is sent. If it fails, the command must not start.
func (t *Task) logStart() error {
	if t.log == nil {
		return nil
	}
	t.log.Scrub(t.Secrets)
	return t.log.Add(audit.Entry{Kind: commandKind, Target: commands.Quote(t.Args), Outcome: audit.Allowed})
}

func (t *Task) logExit(code int) {
	if t.log != nil {
		_ = t.log.Add(audit.Entry{Kind: commandKind, Target: commands.Quote(t.Args), Outcome: audit.Ended, ExitCode: &code})
	}
}

// LogRefusal logs a command that cause has kept from starting, if cause comes from Refuse. It needs no sandbox.
func LogRefusal(profile *profiles.Profile, host plan.Host, secrets []scrub.Secret, cause error) error {
	refused, ok := errors.AsType[refusal](cause)
	if !ok {
		return nil
	}
	host.RunID = newRunID()
	log, err := openLog(profile, host, func(error) {})
	log.Scrub(secrets)
	_ = log.Add(audit.Entry{Kind: commandKind, Target: refused.denial.Target, Outcome: audit.Refused, Rule: refused.denial.Rule})
	return errors.Join(err, log.Close())
}
