//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// console is a terminal of the test's own, with a program that controls it.
type console struct {
	*process
	master, tty *os.File
	screen      lockedBuffer
	// seen is how much of the screen earlier expectations have used up.
	seen int
}

const (
	ctrlC, ctrlD, ctrlZ = "\x03", "\x04", "\x1a"
	outerPrompt         = "outer> "
)

func (w *world) onConsole(args ...string) *console {
	w.t.Helper()
	blocking, tty, err := pty.Open()
	w.must(err)
	// Only a file that the runtime polls can be closed during a read, which is what a hang-up needs.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	w.must(err, blocking.Close(), unix.SetNonblock(fd, true), tty.Chown(w.uid, w.uid))
	c := &console{master: os.NewFile(uintptr(fd), "master"), tty: tty}
	w.t.Cleanup(func() { _, _ = c.master.Close(), tty.Close() })
	w.must(pty.Setsize(tty, &pty.Winsize{Rows: 24, Cols: 200}))
	cmd := w.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = tty, tty, tty, true
	c.process = w.start(cmd)
	go func() { _, _ = io.Copy(&c.screen, c.master) }()
	return c
}

// atPrompt starts an interactive bash, outside any sandbox.
func (w *world) atPrompt() *console {
	w.t.Helper()
	c := w.onConsole("PS1="+outerPrompt, "HISTFILE=", "bash", "--norc", "--noediting", "-i")
	c.expect(outerPrompt)
	return c
}

func (c *console) press(keys string) *console {
	c.w.t.Helper()
	_, err := c.master.WriteString(keys)
	c.w.must(err)
	return c
}

func (c *console) enter(line string) *console { return c.press(line + "\r") }

// expect waits for each text in turn, and returns all that was shown up to the last.
func (c *console) expect(texts ...string) string {
	c.w.t.Helper()
	from := c.seen
	for _, text := range texts {
		c.w.eventually(func() bool { return strings.Contains(c.screen.String()[c.seen:], text) },
			func() string { return fmt.Sprintf("no %q after byte %d of\n%q", text, c.seen, c.screen.String()) })
		c.seen += strings.Index(c.screen.String()[c.seen:], text) + len(text)
	}
	return c.screen.String()[from:c.seen]
}

// status requires that the last job ends with code.
func (c *console) status(code int) {
	c.w.t.Helper()
	c.expect(outerPrompt)
	if got := c.enter("echo status=$?.").expect(outerPrompt); !strings.Contains(got, fmt.Sprintf("status=%d.", code)) {
		c.w.t.Fatalf("want status %d:\n%q", code, c.screen.String())
	}
}

func (c *console) modes() unix.Termios {
	c.w.t.Helper()
	modes, err := unix.IoctlGetTermios(int(c.tty.Fd()), unix.TCGETS)
	c.w.must(err)
	return *modes
}

// awaitMode waits until a local mode of the terminal, such as ECHO, is on or off.
func (c *console) awaitMode(flag uint32, on bool) {
	c.w.t.Helper()
	c.w.eventually(func() bool { return c.modes().Lflag&flag != 0 == on },
		func() string { return fmt.Sprintf("mode %#x is not %v:\n%q", flag, on, c.screen.String()) })
}

func (c *console) requireModes(want unix.Termios) {
	c.w.t.Helper()
	if got := c.modes(); got != want {
		c.w.t.Fatalf("modes %+v, want %+v", got, want)
	}
}

// The command has its own session and terminal, so it cannot type into the user's.
func TestTerminalIsPrivate(t *testing.T) {
	asEach(t, func(w *world) {
		c := w.atPrompt()
		const identify = `stat -L -c "<%d:%i>" /dev/stdin /dev/stdout /dev/stderr`
		outer := c.enter(identify + " >outer; sed 1q outer").expect(outerPrompt)
		outer = outer[strings.LastIndex(outer, "<"):strings.LastIndex(outer, ">\r")]
		c.enter(`cordon run -c 'test -t 0 && test -t 1 && test -t 2 && : </dev/tty && ` + identify + `; ls /dev/pts'`)
		if got := c.expect(outerPrompt); strings.Contains(got, outer+">") || !strings.Contains(got, ">\r\n0  ptmx") {
			w.t.Fatalf("the outer terminal is %s; inside:\n%s", outer, got)
		}
		// With no terminal among its streams, the command has none at all.
		c.enter(`cordon run -c 'true </dev/tty' </dev/null >/dev/null 2>&1`).status(2)
		c.enter(`sh -c 'true </dev/tty' </dev/null >/dev/null 2>&1`).status(0)
	})
}

func TestCtrlCInPythonArrivesOnce(t *testing.T) {
	asEach(t, func(w *world) {
		c := w.onConsole("PYTHON_BASIC_REPL=1", "cordon", "--", "python3", "-qi")
		c.expect(">>> ")
		// Python notices a signal at its prompt only while it waits there.
		c.enter("import signal, time; print('nap' * 2); [time.sleep(0.05) for _ in range(9999)]").expect("napnap")
		c.press(ctrlC).expect("KeyboardInterrupt", ">>> ")
		c.enter("20+22").expect("42", ">>> ")
		c.press(ctrlD).wait().exits(0)
		if n := strings.Count(c.screen.String(), "KeyboardInterrupt"); n != 1 {
			w.t.Fatalf("%d interrupts:\n%s", n, &c.screen)
		}
	})
}

func TestCtrlCArrivesOnceInAPipeline(t *testing.T) {
	asEach(t, func(w *world) {
		c := w.atPrompt()
		for _, line := range []string{"cordon -- probe print-signals", "true | cordon -- probe print-signals"} {
			c.enter(line).expect("ready")
			got := c.press(ctrlC).expect("interrupt")
			got += c.press("\x1c").expect("quit")
			w.must(syscall.Kill(-c.foreground(), syscall.SIGTERM))
			got += c.expect("terminated")
			if strings.Count(got, "interrupt") != 1 {
				w.t.Fatalf("%s:\n%s", line, got)
			}
			c.status(0)
		}
	})
}

// foreground returns the terminal's foreground group.
func (c *console) foreground() (group int) {
	c.w.t.Helper()
	_, err := fmt.Sscan(statFields(c.Process.Pid)[5], &group)
	c.w.must(err)
	if group <= 1 {
		c.w.t.Fatal("the terminal has no foreground group")
	}
	return group
}

func TestCtrlCLeavesAShellLoop(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("job", "echo round $1; exec sleep 999")
		w.write("slow", `trap 'sleep 1.2; trap - INT; kill -INT $$' INT; sleep 999 & echo round $1; wait`)
		c := w.atPrompt()
		for _, line := range []string{
			"for i in 1 2; do cordon -- sh job $i; done",
			"for i in 1 2; do cordon -- sh job $i </dev/null; done",
			"bash -c 'for i in 1 2; do cordon -- sh job $i; done'",
			"bash -c 'for i in 1 2; do cordon -- sh slow $i; done'",
		} {
			c.enter(line).expect("round 1")
			c.press(ctrlC).status(130)
		}
	})
}

func TestCtrlZAndFg(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("job", `setsid sleep 999 & echo ready; read -r line; echo "got $line"`)
		c := w.atPrompt()
		for _, line := range []string{
			"cordon -- sh job", "cordon --yolo -- sh job", "cordon -- sh job | cat", "sh -c 'cordon -- sh job; exit'",
		} {
			before := c.modes()
			c.enter(line).expect("ready")
			c.press(ctrlZ).expect("Stopped", outerPrompt)
			c.requireModes(before)
			w.eventually(func() bool {
				states := w.runProcesses()
				delete(states, c.Process.Pid)
				for _, state := range states {
					if state != "T" {
						return false
					}
				}
				return len(states) >= 3
			}, func() string { return fmt.Sprint(line, ": ", w.runProcesses()) })
			c.enter("fg").expect("job")
			c.enter("more").expect("got more")
			c.status(0)
			c.requireModes(before)
		}
	})
}

func TestModesAreRestoredWithoutAShellsHelp(t *testing.T) {
	asEach(t, func(w *world) {
		c := w.onConsole("sh", "-c", `stty erase ^H; stty -g >before
			cordon run -c 'stty -g >inside; stty raw -echo; kill -KILL $$'; stty -g >raw
			cordon run -c 'stty -echo; echo hidden' | cat; stty -g >shared
			cordon -- no-such-command; stty -g >failed
			cordon run --timeout 1s -c 'kill -STOP $$'; test $? = 124 && stty -g >late`)
		c.wait().exits(0)
		c.expect("command not found\r\n")
		w.host("for f in inside raw shared failed late; do cmp before $f; done")
	})
}

func TestBackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	asEach(t, func(w *world) {
		// For bash: dash starts sleep by vfork, and a Ctrl-Z in that instant stops only the child.
		w.write("job", `echo ready; until test -e go; do sleep 0.02; done; echo went on; read -r line; echo "got $line"`)
		c := w.atPrompt()
		before := c.modes()
		finish := func() {
			w.write("go", "")
			c.expect("went on")
			c.requireModes(before)
			c.enter("echo $((40+2))").expect("42", outerPrompt)
			c.enter("fg").awaitMode(unix.ICANON, false)
			c.enter("more").expect("got more")
			c.status(0)
			w.must(os.Remove(w.path("go")))
		}
		c.enter("cordon -- bash job &").expect("ready")
		finish()
		c.enter("cordon -- bash job").expect("ready")
		c.press(ctrlZ).expect("Stopped", outerPrompt)
		c.enter("bg").expect("&", outerPrompt)
		finish()
	})
}

func TestResizeReachesTheCommand(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("job", `trap 'stty size </dev/tty; exit' WINCH; sleep 999 & stty size </dev/tty; wait`)
		c := w.atPrompt()
		size := "24 200"
		for i, line := range []string{"cordon -- sh job", "true | cordon -- sh job | cat"} {
			c.enter(line).expect(size)
			w.must(pty.Setsize(c.tty, &pty.Winsize{Rows: uint16(30 + i), Cols: 150}))
			size = fmt.Sprint(30+i, " 150")
			c.expect(size, outerPrompt)
		}
	})
}

func TestInteractiveBashAndVimInside(t *testing.T) {
	asEach(t, func(w *world) {
		const inner, leavesScreen = "inner> ", "\x1b[?1049l"
		w.write("job", "echo started >&2; exec sleep 999")
		w.write("note", "first\n")
		c := w.atPrompt()
		for _, tail := range []string{"", " >log"} {
			c.enter(`cordon --env PS1='inner''> ' --env HISTFILE= -- bash --norc -i` + tail).expect(inner)
			c.enter("sh job").expect("started")
			c.press(ctrlZ).expect("Stopped", inner)
			c.enter("sh job").expect("started")
			c.press(ctrlC).expect(inner)
			c.enter("fg >&2").expect("sh job")
			// The shell names the job before it hands the terminal over.
			w.eventually(func() bool {
				return !slices.Contains(slices.Collect(maps.Values(w.runProcesses())), "T")
			}, c.screen.String)
			c.press(ctrlC).expect(inner)
			c.enter("exit 5").expect("exit")
			c.status(5)
		}
		c.enter("cordon -- vim -u NONE -i NONE -n note").expect("first")
		// The editor gives the screen back before the shell reports the stop.
		c.press(ctrlZ).expect(leavesScreen, "Stopped", outerPrompt)
		c.enter("fg").expect("first")
		c.enter("osecond\x1b:wq").status(0)
		w.host("cat note").prints("first\nsecond\n")
	})
}

func TestLinesAndCtrlD(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("job", `echo ready; until test -e go; do sleep 0.02; done; head -n 1 >first; cat >rest`)
		c := w.atPrompt()
		for _, line := range []string{"cordon -- sh job", "cordon -- sh job | cat"} {
			c.enter(line).expect("ready")
			// All of it is typed before the command reads any.
			c.press("onx\x7fe\rtwo\rthree\r" + ctrlD).expect("three")
			w.write("go", "")
			c.status(0)
			w.host("rm go; cat first; echo -; cat rest").prints("one\n-\ntwo\nthree\n")
		}
	})
}

func TestPromptsInAPipeline(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("ask.py", `import getpass
tty = open("/dev/tty")
print("Name?", flush=True)
name = tty.readline().strip()
print((name + getpass.getpass("Password?")).upper())`)
		c := w.atPrompt()
		for _, line := range []string{
			"cordon -- python3 ask.py | cat", "true | cordon -- python3 ask.py", "true | cordon -- python3 ask.py | cat",
		} {
			c.enter(line).expect("Name?")
			c.enter("tester").expect("tester", "Password?")
			if got := c.enter("fake-word").expect("TESTERFAKE-WORD"); strings.Contains(got, "fake-word") {
				w.t.Fatalf("%s echoed the password: %q", line, got)
			}
			c.status(0)
			c.awaitMode(unix.ECHO, true)
		}
		c.enter("seq 100 | cordon -- less").expect("23")
		c.press("G").expect("100")
		c.press("q").status(0)
		// A neighbour that reads lines keeps them.
		c.enter(`head -n 1 | cordon run -c 'echo rea""dy; tr a-z A-Z'`).expect("ready")
		c.enter("mine").expect("MINE")
		c.status(0)
	})
}

func TestPagerBesideCordonKeepsItsKeys(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("job", "touch running; seq -f line%g. 100; until test -e done; do sleep 0.02; done")
		// Either may be the first to look at the terminal.
		for _, line := range []string{
			"cordon -- sh job | { until test -e running; do sleep 0.02; done; less; }",
			"{ until stty -a | grep -q -- -icanon; do sleep 0.02; done; cordon -- sh job; } | less",
		} {
			c := w.atPrompt()
			before := c.modes()
			c.enter(line).expect("line23.")
			for n := 24; n < 64; n++ {
				c.press("j").expect(fmt.Sprintf("line%d.", n))
			}
			w.write("done", "")
			c.press("q").status(0)
			c.requireModes(before)
			w.host("rm running done")
		}
	})
}

func TestNoOutputIsLostAtExit(t *testing.T) {
	asEach(t, func(w *world) {
		want := strings.ReplaceAll(w.host("seq 50000").stdout, "\n", "\r\n") + "end"
		for _, redirect := range []string{"", "</dev/null"} {
			c := w.onConsole("sh", "-c", "cordon -- seq 50000 "+redirect+"; printf end")
			if got := c.expect("end"); got != want {
				w.t.Errorf("%q: %d bytes, want %d", redirect, len(got), len(want))
			}
		}
	})
}

// A closing terminal fails a read just before it is hung up. One that is open only for writing does so at will.
func TestHangUpIsPassedOnAfterAFailedRead(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkfifo on")
		c := w.onConsole("sh", "-c", `exec cordon -c 'trap "" HUP; echo ready; cat on; cat; exit 6' 0>/dev/tty`)
		c.expect("ready")
		c.enter("x")
		w.host("echo waiting >on")
		c.expect("waiting")
		w.must(c.master.Close())
		c.wait().exits(6)
	})
}

func TestHangUpEndsTheRun(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flags := range []string{"", "--yolo"} {
			w.write("job", `(`+daemons+`); trap 'touch hung-up; exit' HUP; sleep 999 & echo ready; wait`)
			c := w.onConsole("sh", "-c", "exec cordon "+flags+" -- sh job")
			c.expect("ready")
			w.must(c.master.Close())
			c.wait()
			w.awaitNoProcess()
			w.host("rm hung-up")

			// A command that ignores the signal finds its terminal gone.
			for _, tail := range []string{"", " >/dev/null"} {
				c = w.onConsole("sh", "-c", "exec cordon "+flags+` -c 'trap "" HUP; echo ready >&2; cat; exit 6'`+tail)
				c.expect("ready")
				w.must(c.master.Close())
				c.wait().exits(6)
			}

			c = w.onConsole("sh", "-c", "exec cordon "+flags+" -- sh job")
			c.expect("ready")
			w.must(c.Process.Kill())
			w.awaitNoProcess()
			w.host("rm -f hung-up")
		}
	})
}
