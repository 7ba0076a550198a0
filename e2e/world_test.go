//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	userID  = 4242
	otherID = 4343
	// waitTimeout bounds a wait that should end at once, even under emulation. No test measures time.
	waitTimeout = 5 * time.Minute
)

// world is one account with a throw-away home, and a workspace in it.
type world struct {
	t   *testing.T
	uid int
	// dir holds home; both belong to uid. ws is home/ws, where commands start.
	dir, home, ws string
	env           []string
	// underDocker is set by forbidNamespaces.
	underDocker []string
	// docker and dockerFlags are set by moveIntoDocker.
	docker, dockerFlags []string
}

// asEach runs a test as an ordinary user and as root, in parallel with others.
func asEach(t *testing.T, test func(w *world)) {
	t.Helper()
	t.Parallel()
	for name, uid := range map[string]int{"user": userID, "root": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, uid))
		})
	}
}

func newWorld(t *testing.T, uid int) *world {
	t.Helper()
	dir, err := os.MkdirTemp(base, "w")
	w := &world{t: t, uid: uid, dir: dir, home: dir + "/home", ws: dir + "/home/ws"}
	w.must(err, os.Chmod(dir, 0o755), os.Chown(dir, uid, uid))
	t.Cleanup(func() { w.must(os.RemoveAll(dir)) })
	w.mkdir(w.ws)
	path := bin + ":/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
	if goTool, err := exec.LookPath("go"); err == nil {
		path += ":" + filepath.Dir(goTool)
	}
	w.env = []string{"HOME=" + w.home, "PATH=" + path, "LANG=C.UTF-8", "TERM=xterm"}
	w.write("~/.gitconfig", "[user]\n\tname = Test\n\temail = test@example.test\n[init]\n\tdefaultBranch = main\n"+
		"[maintenance]\n\tauto = false\n") // newer gits would change .git in the background
	if isRerunInPlace(t) {
		w.forbidNamespaces()
	}
	return w
}

func (w *world) must(errs ...error) {
	w.t.Helper()
	if err := errors.Join(errs...); err != nil {
		w.t.Fatal(err)
	}
}

// path expands ~, and starts a relative path at the workspace.
func (w *world) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~"); ok {
		return w.home + rest
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.ws, name)
}

// mkdir makes a folder and its parents, as the world's account's.
func (w *world) mkdir(name string) {
	w.t.Helper()
	if dir := w.path(name); !w.exists(dir) {
		w.mkdir(filepath.Dir(dir))
		w.must(os.Mkdir(dir, 0o755), os.Chown(dir, w.uid, w.uid))
	}
}

func (w *world) write(name, text string) {
	w.t.Helper()
	w.mkdir(filepath.Dir(w.path(name)))
	w.must(os.WriteFile(w.path(name), []byte(text), 0o644), os.Chown(w.path(name), w.uid, w.uid))
}

func (w *world) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	w.must(err)
	return string(data)
}

func (w *world) exists(name string) bool {
	_, err := os.Lstat(w.path(name))
	return err == nil
}

// command prepares a program, found in the world's PATH, to run as the world's account in its workspace.
func (w *world) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	w.t.Cleanup(cancel)
	args = w.withoutNamespaces(args)
	cmd := exec.CommandContext(ctx, "/usr/bin/env", args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.ws, append([]string{"PWD=" + w.ws}, w.env...), 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Credential: &syscall.Credential{Uid: uint32(w.uid), Gid: uint32(w.uid)},
	}
	return cmd
}

// process is a program that is running.
type process struct {
	*exec.Cmd
	w              *world
	stdout, stderr lockedBuffer
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// start starts cmd, and captures the streams that are not set.
func (w *world) start(cmd *exec.Cmd) *process {
	w.t.Helper()
	p := &process{Cmd: cmd, w: w}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	w.must(cmd.Start())
	w.t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	})
	return p
}

// await waits until the process has printed text.
func (p *process) await(text string) {
	p.w.t.Helper()
	p.w.eventually(func() bool { return strings.Contains(p.stdout.String(), text) },
		func() string { return fmt.Sprintf("no %q in\n%s\nstderr:\n%s", text, &p.stdout, &p.stderr) })
}

func (w *world) eventually(holds func() bool, describe func() string) {
	w.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatal(describe())
		}
	}
}

// wait returns how the process ended. Its code is -1 if a signal killed it.
func (p *process) wait() outcome {
	_ = p.Wait() // the outcome holds the status
	return outcome{p.w.t, p.Args[1:], p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// exec runs a program outside any sandbox.
func (w *world) exec(args ...string) outcome {
	w.t.Helper()
	return w.start(w.command(args...)).wait()
}

// host runs a shell script outside any sandbox, and requires it to succeed.
func (w *world) host(script string) outcome {
	w.t.Helper()
	return w.exec("sh", "-ec", script).exits(0)
}

// cordon runs cordon with these arguments.
func (w *world) cordon(args ...string) outcome {
	w.t.Helper()
	return w.exec(w.cordonLine(args...)...)
}

// inside runs a shell script in a sandbox with these flags.
func (w *world) inside(script string, flags ...string) outcome {
	w.t.Helper()
	return w.start(w.sandbox(script, flags...)).wait()
}

// sandbox prepares what inside runs.
func (w *world) sandbox(script string, flags ...string) *exec.Cmd {
	return w.command(append(append(w.cordonLine("run"), flags...), "-c", script)...)
}

// outcome is how a program ended. Its checks return it, so that they chain.
type outcome struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
}

func (o outcome) check(holds bool, want string) outcome {
	o.t.Helper()
	if !holds {
		o.t.Fatalf("%q\nwant: %s\nexit %d\nstdout:\n%s\nstderr:\n%s", o.args, want, o.code, o.stdout, o.stderr)
	}
	return o
}

func (o outcome) exits(code int) outcome {
	o.t.Helper()
	return o.check(o.code == code, fmt.Sprint("exit ", code))
}

// succeeds is a plain success, in which cordon says nothing.
func (o outcome) succeeds() outcome {
	o.t.Helper()
	return o.check(o.code == 0 && !strings.Contains(o.stderr, "cordon:"), "a plain success")
}

// fails requires that the command ran and failed; a cordon that did not start it proves nothing.
func (o outcome) fails() outcome {
	o.t.Helper()
	return o.check(o.code > 0 && (o.code < 124 || o.code > 125), "the command's own failure")
}

// refuses requires exit 125, with a cause that holds text, and a fix.
func (o outcome) refuses(text string) outcome {
	o.t.Helper()
	return o.exits(125).says(text).says("cordon: fix: ")
}

func (o outcome) prints(stdout string) outcome {
	o.t.Helper()
	return o.check(o.stdout == stdout, fmt.Sprintf("stdout %q", stdout))
}

func (o outcome) shows(text string) outcome {
	o.t.Helper()
	return o.check(strings.Contains(o.stdout, text), fmt.Sprintf("%q in stdout", text))
}

func (o outcome) says(text string) outcome {
	o.t.Helper()
	return o.check(strings.Contains(o.stderr, text), fmt.Sprintf("%q in stderr", text))
}

func (o outcome) lacks(text string) outcome {
	o.t.Helper()
	return o.check(!strings.Contains(o.stdout+o.stderr, text), fmt.Sprintf("no %q in the output", text))
}
