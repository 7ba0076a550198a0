package client

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
)

// secretCommandTimeout leaves a person the time to unlock a password manager.
const secretCommandTimeout = time.Minute

// runSecretCommand returns what a secret's from command prints.
func (t runPolicy) runSecretCommand(ctx context.Context, args []string) (string, error) {
	planned, err := t.planWithoutState()
	if err != nil {
		return "", err
	}
	command, err := findSecretCommand(planned, args)
	if err != nil {
		return "", err
	}
	if ctx == nil {
		ctx = context.Background()
	}
	return readCommand(ctx, command, secretCommandTimeout)
}

// checkSecretCommand says why a secret's from command could not be started.
func (t runPolicy) checkSecretCommand(args []string) error {
	// A folder that cordon refuses as a workspace, such as the home, has no plan. That is no fault of the secret's.
	planned, err := t.planWithoutState()
	if err == nil {
		_, err = findSecretCommand(planned, args)
		return err
	}
	return nil
}

func (t runPolicy) planWithoutState() (*plan.Plan, error) {
	host := t.host
	host.State = nil
	return plan.Make(t.profile, plan.Probe(t.profile, host))
}

func findSecretCommand(planned *plan.Plan, args []string) (plan.HostCommand, error) {
	command, err := planned.HostCommand(args)
	if err != nil {
		return command, fmt.Errorf("its command cannot be used: %w", err)
	}
	// HostCommand takes an absolute path as it is.
	if _, err := exec.LookPath(command.Path); err != nil {
		return command, fault.WithFix(fmt.Errorf("its command cannot be used: %w", err), "install it, or correct its path")
	}
	return command, nil
}

// readCommand shows nothing that the command prints, on either stream: with "set -x" or a failure halfway,
// that holds a value which cordon does not know yet, and so cannot scrub.
func readCommand(ctx context.Context, command plan.HostCommand, limit time.Duration) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("did not end within %s", limit)) })
	defer timer.Stop()
	output := &boundedOutput{overflow: cancel}
	cmd := exec.CommandContext(ctx, command.Path)
	cmd.Args, cmd.Env, cmd.Dir, cmd.Stdout = command.Args, command.Env, "/", output
	// With no terminal, a prompt fails at once, and does not draw over an agent's screen.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// An agent that it has started may keep the pipe open.
	cmd.WaitDelay = time.Second

	runtime.LockOSThread() // the signal comes when the forking thread ends
	err := cmd.Run()
	runtime.UnlockOSThread()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		err = fmt.Errorf("failed: %w", err)
	case strings.TrimSpace(output.text.String()) == "":
		err = errors.New("printed nothing")
	default:
		return strings.TrimSpace(output.text.String()), nil
	}
	return "", fault.WithFix(fmt.Errorf("its command %w", err),
		"run it yourself, to log in or to see what it says: "+commands.Quote(command.Args))
}

// boundedOutput takes the longest secret and a line end.
type boundedOutput struct {
	text     strings.Builder
	overflow func(error)
}

func (b *boundedOutput) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > scrub.MaxLength+len("\r\n") {
		err := fmt.Errorf("printed more than %d bytes", scrub.MaxLength)
		b.overflow(err)
		return 0, err
	}
	return b.text.Write(data)
}
