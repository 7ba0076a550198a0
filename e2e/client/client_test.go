// Package client_test uses the Go API from a module of its own, as other
// programs do. The end-to-end suite builds it, and runs it in a throw-away workspace.
package client_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newSession(t *testing.T, options nsjail.Options, stage nsjail.Staging) *nsjail.Session {
	t.Helper()
	session, err := nsjail.StartSession(options, stage)
	must(t, err)
	t.Cleanup(func() { must(t, session.Stop()) })
	return session
}

type shell func(ctx context.Context, script string) *nsjail.Cmd

// eachWay runs a test with a sandbox for each command, and in a session.
func eachWay(t *testing.T, test func(t *testing.T, sh shell)) {
	t.Run("alone", func(t *testing.T) {
		test(t, func(ctx context.Context, script string) *nsjail.Cmd { return nsjail.Command(ctx, "sh", "-c", script) })
	})
	t.Run("session", func(t *testing.T) {
		session := newSession(t, nsjail.Options{}, nsjail.Direct)
		test(t, func(ctx context.Context, script string) *nsjail.Cmd { return session.Command(ctx, "sh", "-c", script) })
	})
}

func output(t *testing.T, cmd *nsjail.Cmd, code int) string {
	t.Helper()
	cmd.Capture = true
	result, err := cmd.Run()
	if err != nil || result.ExitCode != code {
		t.Fatalf("%q: %v: %s", cmd.Args, err, result.JSON())
	}
	return result.Stdout
}

func TestStreamsFolderAndVariables(t *testing.T) {
	eachWay(t, func(t *testing.T, sh shell) {
		cmd := sh(t.Context(), `cat; echo $PWD $A$API_TOKEN$TERM >&2; echo last; exit 3`)
		var both bytes.Buffer
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("in\n"), &both, &both
		cmd.Dir, cmd.Env = "/tmp", []string{"A=1", "API_TOKEN=x"}
		if result, err := cmd.Run(); err != nil || result.ExitCode != 3 || both.String() != "in\n/tmp 1\nlast\n" {
			t.Fatalf("%v, %v, %q", result.ExitCode, err, &both)
		}
		if got := output(t, sh(t.Context(), "readlink /proc/self/fd/0"), 0); got != "/dev/null\n" {
			t.Fatalf("an unset stream is %q", got)
		}
		// More than any pipe holds, in both directions.
		cmd, large := sh(t.Context(), "cat"), strings.Repeat("0123456789", 500_000)
		both.Reset()
		cmd.Stdin, cmd.Stdout = strings.NewReader(large), &both
		if _, err := cmd.Run(); err != nil || both.String() != large {
			t.Fatalf("%v, with %d bytes", err, both.Len())
		}
		cmd = sh(t.Context(), "true")
		cmd.Dir = "absent"
		if result, err := cmd.Run(); result.ExitCode != nsjail.ExitFailed || !strings.Contains(fmt.Sprint(err), "absent") {
			t.Fatal(result.ExitCode, err)
		}
	})
}

// started starts a command, and waits for its first line.
func started(t *testing.T, cmd *nsjail.Cmd) *nsjail.Cmd {
	t.Helper()
	from, to := io.Pipe()
	cmd.Stdout = to
	must(t, cmd.Start())
	_, err := bufio.NewReader(from).ReadString('\n')
	must(t, err)
	return cmd
}

func TestContextAndSignal(t *testing.T) {
	eachWay(t, func(t *testing.T, sh shell) {
		ctx, cancel := context.WithCancel(t.Context())
		cmd := started(t, sh(ctx, "setsid sleep 999 & echo; wait"))
		cancel()
		if result, err := cmd.Wait(); !errors.Is(err, context.Canceled) || result.Signal != syscall.SIGKILL {
			t.Fatal(result.ExitCode, err)
		}
		output(t, sh(t.Context(), "pgrep -x sleep"), 1)
		if err := sh(ctx, "touch ran").Start(); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		output(t, sh(t.Context(), "test -e ran"), 1)

		cmd = started(t, sh(t.Context(), "trap 'exit 4' USR1; echo; while :; do sleep 0.01; done"))
		must(t, cmd.Signal(syscall.SIGUSR1))
		if result, err := cmd.Wait(); err != nil || result.ExitCode != 4 || !errors.Is(cmd.Signal(syscall.SIGUSR1), os.ErrProcessDone) {
			t.Fatal(result.ExitCode, err)
		}
	})
}

func TestResultNamesTheFix(t *testing.T) {
	eachWay(t, func(t *testing.T, sh shell) {
		cmd := sh(t.Context(), "touch ~/outside")
		cmd.Observe = nsjail.ObserveWrites
		result, err := cmd.Run()
		var object struct{ Denials []nsjail.Denial }
		must(t, err, json.Unmarshal(result.JSON(), &object))
		if len(object.Denials) != 1 || !strings.HasPrefix(object.Denials[0].Fix, "--write ") || result.ExitCode != 1 {
			t.Fatalf("%s", result.JSON())
		}
		cmd = sh(t.Context(), "true")
		cmd.Profile = "no-such-profile"
		if result, err := cmd.Run(); result.ExitCode != nsjail.ExitFailed || nsjail.Fix(err) == "" {
			t.Fatal(result.ExitCode, err)
		}
	})
}

func TestManyAtOnceLeakNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, sh shell) {
		descriptors := func() int {
			open, _ := os.ReadDir("/proc/self/fd")
			return len(open)
		}
		round := func() {
			var all sync.WaitGroup
			for i := range 8 {
				all.Go(func() {
					cmd := sh(t.Context(), fmt.Sprint("echo ", i))
					cmd.Capture, cmd.Observe = true, nsjail.ObserveWrites
					if result, err := cmd.Run(); err != nil || result.Stdout != fmt.Sprintln(i) {
						t.Errorf("%d: %v: %s", i, err, result.JSON())
					}
				})
			}
			all.Wait()
		}
		round()
		before := descriptors()
		round()
		// The broker's idle thread closes its listener when it wakes, which can be after Run has returned.
		for deadline := time.Now().Add(30 * time.Second); descriptors() > before; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d descriptors became %d", before, descriptors())
			}
		}
	})
}

func TestSessionFiles(t *testing.T) {
	home, _ := os.UserHomeDir()
	t.Setenv("PROJECT_PATH", home) // only a sealed home gives it a meaning
	for _, profile := range []string{"default", "danger-full-access"} {
		workspace, err := os.MkdirTemp(home, "w")
		must(t, err, os.WriteFile(home+"/secret", []byte("x"), 0o600), os.Symlink("../secret", workspace+"/out"), os.Symlink("../new", workspace+"/dangling"),
			os.Symlink(workspace+"/a", workspace+"/in"), syscall.Mkfifo(workspace+"/fifo", 0o600))
		session := newSession(t, nsjail.Options{Profile: profile, Workspace: workspace}, nsjail.Direct)
		must(t, session.WriteFile("a/b/c", []byte("longer")), session.WriteFile("in/b/c", []byte("text")))
		file, err := session.Open("a/b/c")
		must(t, err)
		text, err := io.ReadAll(file)
		must(t, err, file.Close())
		if string(text) != "text" {
			t.Fatalf("%q", text)
		}
		for _, name := range []string{"/etc/passwd", "../secret", "a/../../secret", "absent/../../secret", "out", "dangling", "/proc/self/status"} {
			if _, err := session.Open(name); !errors.Is(err, fs.ErrPermission) || !errors.Is(session.WriteFile(name, nil), fs.ErrPermission) {
				t.Errorf("%s: %s: %v", profile, name, err)
			}
		}
		if _, err := session.Open("absent"); !errors.Is(err, fs.ErrNotExist) || session.WriteFile("fifo", nil) == nil {
			t.Error(err)
		}
		if profile == "default" {
			grant := profiles.Flag{Name: "read", Value: home + "/secret"}
			must(t, session.Allow(grant))
			file, err := session.Open("out")
			must(t, err, file.Close(), session.Revoke(grant))
			if _, err := session.Open("out"); err == nil {
				t.Error("the grant outlived its revocation")
			}
		}
	}
}

func TestAResultListsChanges(t *testing.T) {
	for skip, want := range map[bool]int{false: 1, true: 0} {
		workspace, err := os.MkdirTemp(".", "w")
		must(t, err)
		cmd := nsjail.Command(t.Context(), "touch", "a")
		cmd.Workspace, cmd.SkipChanges = workspace, skip
		if result, err := cmd.Run(); err != nil || result.ExitCode != 0 || len(result.Changes) != want {
			t.Fatal(result, err)
		}
	}
}

func TestSessionTurnsAndJobs(t *testing.T) {
	workspace, err := os.MkdirTemp(".", "w")
	must(t, err)
	session, review := newSession(t, nsjail.Options{Workspace: workspace}, nsjail.Undoable), nsjail.Review{Workspace: workspace}
	output(t, session.Command(t.Context(), "touch", "a"), 0)
	must(t, session.WriteFile("b", nil), session.EndTurn())
	cmd := session.Command(t.Context(), "sh", "-c", "touch c; echo up; sleep 999")
	cmd.Detach = true
	result, err := cmd.Run()
	must(t, err)
	job := nsjail.Job{ID: result.Job}
	for offset := int64(0); offset == 0; {
		offset, err = job.Logs(t.Context(), io.Discard, 0, false)
		must(t, err)
	}
	brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := job.Wait(brief, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal("the job does not run: ", err)
	}
	must(t, session.EndTurn())
	if history, err := review.History(); err != nil || len(history) != 2 || len(history[1].Changes) != 2 {
		t.Fatal(history, err)
	}
	_, err = review.Undo(1)
	if names, _ := filepath.Glob(workspace + "/*"); err != nil || len(names) != 2 {
		t.Fatal(names, err)
	}
	must(t, job.Stop())
}

func TestSessionRestartsAndEndsWithItsProgram(t *testing.T) {
	if os.Getenv("CLIENT_CHILD") != "" {
		newSession(t, nsjail.Options{}, nsjail.Direct)
		fmt.Println()
		time.Sleep(time.Hour)
	}
	child := exec.Command(os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "CLIENT_CHILD=1")
	out, err := child.StdoutPipe()
	must(t, err, child.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	list, listErr := nsjail.Sessions()
	must(t, err, listErr, child.Process.Kill())
	if len(list) != 1 {
		t.Fatal(list)
	}
	for _ = child.Wait(); len(list) > 0; time.Sleep(time.Millisecond) {
		list, _ = nsjail.Sessions()
	}

	session := newSession(t, nsjail.Options{Profile: "read-only"}, nsjail.Direct)
	var warnings []error
	session.Warn = func(err error) { warnings = append(warnings, err) }
	info, err := session.Info()
	must(t, err, syscall.Kill(info.Pid, syscall.SIGKILL))
	for syscall.Kill(info.Pid, 0) == nil {
		time.Sleep(time.Millisecond)
	}
	output(t, session.Command(t.Context(), "touch", "made"), 1)
	if !strings.Contains(fmt.Sprint(warnings), "crashed") {
		t.Fatal(warnings)
	}
}

// A literal stands in for the calling process.
func TestLiteralInheritsTheStreams(t *testing.T) {
	cmd := nsjail.Cmd{Args: []string{"echo", "from the sandbox"}}
	if result, err := cmd.Run(); err != nil || result.ExitCode != 0 {
		t.Fatal(result.ExitCode, err)
	}
}

func TestErrorsCanBeToldApart(t *testing.T) {
	kinds := []error{
		nsjail.ErrRefused, nsjail.ErrTimedOut, nsjail.ErrNotFound, nsjail.ErrNotExecutable, nsjail.ErrBadProfile,
		nsjail.ErrUnavailable, nsjail.ErrConflict, nsjail.ErrBusy, nsjail.ErrNoSession, nsjail.ErrNoJob,
	}
	is := func(t *testing.T, err, want error) {
		t.Helper()
		for _, kind := range kinds {
			if errors.Is(err, kind) != (kind == want) {
				t.Errorf("errors.Is(%v, %v) is %v", err, kind, kind != want)
			}
		}
	}
	ctx := t.Context()
	eachWay(t, func(t *testing.T, sh shell) {
		for want, change := range map[error]func(*nsjail.Cmd){
			nsjail.ErrRefused:       func(cmd *nsjail.Cmd) { cmd.Args = []string{"sh", "-c", "exit; rm -rf /"} },
			nsjail.ErrTimedOut:      func(cmd *nsjail.Cmd) { cmd.Flags = append(cmd.Flags, nsjail.Timeout(time.Millisecond)) },
			nsjail.ErrNotFound:      func(cmd *nsjail.Cmd) { cmd.Args = []string{"no-such-program"} },
			nsjail.ErrNotExecutable: func(cmd *nsjail.Cmd) { cmd.Args = []string{"/etc/passwd"} },
			nsjail.ErrBadProfile:    func(cmd *nsjail.Cmd) { cmd.Profile = "no-such-profile" },
		} {
			cmd := sh(ctx, "sleep 60")
			change(cmd)
			_, err := cmd.Run()
			is(t, err, want)
		}
	})
	cmd := nsjail.Command(ctx, "true")
	cmd.Flags = []profiles.Flag{nsjail.Engine(profiles.EngineLandlock)}
	_, err := cmd.Run()
	is(t, err, nsjail.ErrUnavailable)
	_, err = nsjail.NamedSession("absent").Info()
	is(t, err, nsjail.ErrNoSession)
	is(t, nsjail.Job{ID: "absent.job"}.Stop(), nsjail.ErrNoJob)

	var review nsjail.Review
	session := newSession(t, nsjail.Options{}, nsjail.Stage)
	output(t, session.Command(ctx, "touch", "contested"), 0)
	job := session.Command(ctx, "sleep", "60")
	job.Detach = true
	started, err := job.Run()
	must(t, err)
	is(t, review.Discard(), nsjail.ErrBusy)
	must(t, nsjail.Job{ID: started.Job}.Stop(), os.WriteFile("contested", []byte("host"), 0o600))
	_, err = review.Apply("")
	is(t, err, nsjail.ErrConflict)
	must(t, review.Discard(), os.Remove("contested"))
}
