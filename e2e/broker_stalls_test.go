//go:build e2e

package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// waitingPython begins the scripts that need a call to wait. Python would retry libc's calls after a signal.
const waitingPython = `
import ctypes, errno, fcntl, os, resource, select, signal, subprocess, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result): return "ok" if result >= 0 else errno.errorcode[ctypes.get_errno()]
def attempt(act, *args):
    try: act(*args); return "ok"
    except OSError as e: return errno.errorcode[e.errno]
def until(holds):
    while not holds(): time.sleep(0.002)
def pause(name): print(name, flush=True); until(lambda: os.path.exists(name))
def child(act):
    pid = os.fork()
    if pid == 0:
        try: act(); sys.stdout.flush()
        finally: os._exit(0)
    return pid
def asleep(tid, name):
    "Whether a thread sleeps in a call whose first or second argument is that very object's text."
    words = open(f"/proc/{tid}/syscall").read().split()
    return hex(ctypes.cast(name, ctypes.c_void_p).value) in words[1:3]
def work():
    os.mkdir("work"); open("work/f", "w").close(); os.chmod("work/f", 0o600); os.unlink("work/f"); os.rmdir("work")
`

// inBothModes requires that a script prints the same under the broker as when the kernel makes its calls.
func (w *world) inBothModes(script, want string) {
	w.t.Helper()
	for _, writes := range []string{"watched", "broker"} {
		w.mkdir(writes)
		w.cordon("run", "--writes", writes, "-w", writes, "--", "python3", "-c", waitingPython+script).succeeds().prints(want)
	}
}

func (w *world) startPython(script string, flags ...string) *process {
	w.t.Helper()
	args := append(append([]string{"cordon", "run"}, flags...), "--", "python3", "-c", waitingPython+script)
	return w.start(w.command(args...))
}

// supervisorUsage is what a supervisor holds.
type supervisorUsage struct{ descriptors, threads, kilobytes int }

func (p *process) usage() (u supervisorUsage) {
	p.w.t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))
	p.w.must(err)
	status := p.w.read(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	field := func(name string) int {
		_, rest, _ := strings.Cut(status, "\n"+name+":")
		n, err := strconv.Atoi(strings.Fields(rest)[0])
		p.w.must(err)
		return n
	}
	return supervisorUsage{len(entries), field("Threads"), field("RssAnon")}
}

// awaitUsage waits until the supervisor holds no more than before, but for what a worker keeps of its last 16 callers.
func (p *process) awaitUsage(before supervisorUsage) {
	p.w.t.Helper()
	const keptDescriptors, heapSlack = 3 * 16, 16 << 10
	p.w.eventually(func() bool { return p.usage().descriptors <= before.descriptors+keptDescriptors },
		func() string { return fmt.Sprintf("the supervisor had %+v, and has %+v", before, p.usage()) })
	if now := p.usage(); now.kilobytes > before.kilobytes+heapSlack {
		p.w.t.Errorf("the supervisor had %+v, and has %+v", before, now)
	}
}

// supervisorHolds counts the supervisor's descriptors of a file.
func (p *process) supervisorHolds(name string) (n int) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))
	for _, e := range entries {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", p.Process.Pid, e.Name())); target == p.w.path(name) {
			n++
		}
	}
	return n
}

func TestAFloodOfCallsStallsNobodyAndLeavesNothing(t *testing.T) {
	asEach(t, func(w *world) {
		run := w.startPython(`
work(); pause("idle")
def flood():
    calls, value = [0] * 100, bytes(60000)
    def loop(i):
        name = b"f%d" % i
        while True:
            libc.close(libc.open(name, os.O_WRONLY | os.O_CREAT, 0o644))
            libc.setxattr(b"missing", b"user.a", value, len(value), 0)
            libc.mkdir(b".envrc", 0o755)
            libc.chmod(name, 0o600)
            calls[i] += 4
    for i in range(len(calls)): threading.Thread(target=loop, args=(i,), daemon=True).start()
    until(lambda: min(calls) > 0 and sum(calls) > 10000)
    os.mkdir("flooding")
    signal.pause()
pid = child(flood)
until(lambda: os.path.exists("flooding"))
for _ in range(5): work()
os.kill(pid, signal.SIGKILL); os.waitpid(pid, 0)
work(); pause("served")`)
		run.await("idle")
		before := run.usage()
		w.write("idle", "")
		run.await("served")
		run.awaitUsage(before)
		w.write("served", "")
		run.wait().succeeds()
	})
}

func TestAFIFOsWriterWaitsAsOutside(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
os.mkfifo("p")
name = b"p"
def write():
    fd = libc.open(name, os.O_WRONLY)
    print(os.get_blocking(fd)); os.write(fd, b"data")
pid = child(write)
until(lambda: asleep(pid, name))
work()
print(attempt(os.open, "p", os.O_WRONLY | os.O_NONBLOCK), flush=True)
reader = os.open("p", os.O_RDONLY)
os.waitpid(pid, 0)
print(os.read(reader, 9), os.read(reader, 9))`, "ENXIO\nTrue\nb'data' b''\n")
	})
}

// A reader that does not wait finds the end of the file at once, unless there is a writer.
func TestAFIFOsWaitingWriterIsARealOne(t *testing.T) {
	asEach(t, func(w *world) {
		run := w.startPython(`
os.mkfifo("p")
def read(): return attempt(os.read, os.open("p", os.O_RDONLY | os.O_NONBLOCK), 1)
os.waitpid(child(lambda: print("without:", read())), 0)
pid = child(lambda: (os.open("p", os.O_WRONLY), signal.pause()))
pause("waiting")
print("with:", read())
os.kill(pid, signal.SIGKILL)`)
		run.await("waiting")
		w.eventually(run.supervisorWaitsForReader, func() string { return "no thread of the supervisor's opens the FIFO" })
		w.write("waiting", "")
		run.wait().succeeds().prints("without: ok\nwaiting\nwith: EAGAIN\n")
	})
}

func (p *process) supervisorWaitsForReader() bool {
	tasks := fmt.Sprintf("/proc/%d/task/", p.Process.Pid)
	entries, _ := os.ReadDir(tasks)
	for _, e := range entries {
		// Only a thread that sleeps shows its call.
		if call, _ := os.ReadFile(tasks + e.Name() + "/syscall"); strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_OPENAT, " ")) {
			return true
		}
	}
	return false
}

// signalledPython has a child wait in act, and signals it. With SA_RESTART the call must go on until release is called.
const signalledPython = `
def signalled(act, release, restart, threads):
    handled, wakeup = os.pipe2(os.O_NONBLOCK)
    def wait():
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.siginterrupt(signal.SIGUSR1, not restart)
        signal.set_wakeup_fd(wakeup)
        if threads: threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
        print(outcome(act()))
    pid = child(wait)
    until(lambda: asleep(pid, name))
    work() # calls are received in order, so the broker has that one
    os.kill(pid, signal.SIGUSR1)
    select.select([handled], [], [])
    held = release() if restart else None
    os.waitpid(pid, 0)
`

func TestASignalInterruptsTheOpenOfAFIFO(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(signalledPython+`
for threads in False, True:
    for restart in False, True:
        name = b"p%d%d" % (threads, restart)
        os.mkfifo(name)
        signalled(lambda: libc.open(name, os.O_WRONLY), lambda: os.open(name, os.O_RDONLY), restart, threads)`,
			"EINTR\nok\nEINTR\nok\n")
	})
}

// Another thread takes the signal, and the process has stopped only when all have.
func TestAProcessStopsWhileOneOfItsThreadsOpensAFIFO(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
name = b"p"
os.mkfifo(name)
def wait():
    thread = threading.Thread(target=lambda: print(outcome(libc.open(name, os.O_WRONLY))))
    thread.start(); thread.join()
pid = child(wait)
until(lambda: any(asleep(tid, name) for tid in os.listdir(f"/proc/{pid}/task")))
work()
os.kill(pid, signal.SIGSTOP)
print(os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1]), flush=True)
os.kill(pid, signal.SIGCONT)
os.open(name, os.O_RDONLY)
os.waitpid(pid, 0)`, "True\nok\n")
	})
}

func TestCtrlCEndsBashsWaitForAFIFO(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkfifo p")
		c := w.onConsole("cordon", "run", "--", "env", "HISTFILE=", "PS1=inner> ", "bash", "--norc", "--noediting", "-i")
		c.expect("inner> ")
		c.enter("echo x >p")
		w.eventually(func() bool { return c.supervisorHolds("p") > 0 }, c.screen.String)
		c.press(ctrlC).expect("inner> ")
		c.enter("echo x >f; cat f; exit 7").expect("x\r\n")
		c.wait().exits(7)
	})
}

func TestALeaseHoldsUpOnlyTheCallsOnItsFile(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(signalledPython+`
name = b"f"
open(name, "w").close()
signal.signal(signal.SIGIO, lambda *_: None)
for act in lambda: libc.open(name, os.O_WRONLY), lambda: libc.truncate(name, ctypes.c_long(1)):
    for restart in False, True:
        fd = os.open(name, os.O_RDONLY)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        assert attempt(os.open, name, os.O_WRONLY | os.O_NONBLOCK) == "EAGAIN"
        signalled(act, lambda: fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK), restart, False)
        os.close(fd)
# This takes a file that nobody else has open.
fcntl.fcntl(os.open(name, os.O_WRONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)`, "EINTR\nok\nEINTR\nok\n")
	})
}

func TestKilledCallersLeaveNothingInTheBroker(t *testing.T) {
	asEach(t, func(w *world) {
		run := w.startPython(`
os.mkfifo("p"); work(); pause("idle")
def churn():
    while True: os.close(os.open("f", os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
pids = [child(lambda: os.open("p", os.O_WRONLY)) for _ in range(60)] + [child(churn) for _ in range(4)]
pause("waiting")
for pid in pids: os.kill(pid, signal.SIGKILL); os.waitpid(pid, 0)
pause("killed")
reader = os.open("p", os.O_RDONLY | os.O_NONBLOCK)
# A cancelled open counts as a writer until its thread has run.
until(lambda: attempt(os.read, reader, 1) == "ok"); print("ok")`)
		held := func() string { return fmt.Sprint("descriptors of the FIFO: ", run.supervisorHolds("p")) }
		run.await("idle")
		before := run.usage()
		w.write("idle", "")
		w.eventually(func() bool { return run.supervisorHolds("p") >= 60 }, held)
		w.write("waiting", "")
		run.await("killed")
		w.eventually(func() bool { return run.supervisorHolds("p")+run.supervisorHolds("f") == 0 }, held)
		w.eventually(func() bool { return !run.supervisorWaitsForReader() }, func() string { return "a thread still opens the FIFO" })
		run.awaitUsage(before)
		w.write("killed", "")
		run.wait().succeeds().shows("killed\nok\n") // the end of the file: no writer is left
	})
}

func TestARunEndsWhileItsChildOpensAFIFO(t *testing.T) {
	asEach(t, func(w *world) {
		run := w.startPython(`os.mkfifo("p"); child(lambda: os.open("p", os.O_WRONLY)); pause("waiting")`)
		w.eventually(func() bool { return run.supervisorHolds("p") > 0 }, run.stderr.String)
		w.write("waiting", "")
		run.wait().exits(0).says("killed the daemon python3")
	})
}

// mountSilentServer mounts a FUSE file system whose server answers its first message, and reads no other.
// It returns a function that reports whether a request waits.
func (w *world) mountSilentServer(dir string) (asked func() bool) {
	w.t.Helper()
	fuse, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	w.must(err)
	w.mountAt(dir, "fuse", "silent", fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%[2]d", fuse, w.uid)+",allow_other")
	w.t.Cleanup(func() { w.must(unix.Close(fuse)) })
	request := make([]byte, 1<<16)
	_, err = unix.Read(fuse, request)
	w.must(err)
	reply := make([]byte, 16+64) // a fuse_out_header, and a fuse_init_out with the kernel's own version
	binary.NativeEndian.PutUint32(reply, uint32(len(reply)))
	copy(reply[8:], request[8:16])
	copy(reply[16:], request[40:48])
	_, err = unix.Write(fuse, reply)
	w.must(err)
	return func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fuse), Events: unix.POLLIN}}, 0)
		return n > 0
	}
}

func TestADeadMountHoldsUpOnlyTheCallsOnIt(t *testing.T) {
	for _, dir := range []string{"~/remote", "deep/down/remote"} {
		t.Run(strings.ReplaceAll(dir, "/", "-"), func(t *testing.T) {
			asEach(t, func(w *world) {
				w.seeAll()
				w.unshareMounts()
				asked := w.mountSilentServer(dir)
				run := w.startPython(`
name = b"` + w.path(dir) + `/a"
acts = [lambda: libc.mkdir(name, 0o755), lambda: libc.open(name, os.O_WRONLY), lambda: libc.chmod(name, 0o600)]
pids = [child(act) for act in acts * 30]
until(lambda: all(asleep(pid, name) for pid in pids))
pause("waiting")
work()
for pid in pids: os.kill(pid, signal.SIGKILL); os.waitpid(pid, 0)
work()
print("served", flush=True)`)
				run.await("waiting")
				w.eventually(asked, func() string { return "no call has reached the mount" })
				w.write("waiting", "")
				run.await("served")
				run.wait().succeeds() // and the mount is still dead
			})
		})
	}
}

func TestTheRunEndsWithItsBroker(t *testing.T) {
	// A new thread each time, since the injected fault may lose the answer to one, and older kernels
	// have the broker poll until the next call comes.
	const churn = `
print("ready", flush=True)
while True:
    thread = threading.Thread(target=attempt, args=[work]); thread.start(); thread.join(1); time.sleep(0.002)`
	asEach(t, func(w *world) {
		run := w.startPython(churn)
		run.await("ready")
		w.must(run.Process.Signal(syscall.SIGKILL))
		run.wait().exits(-1)
		w.awaitNoProcess()

		// The listener is made to fail by a fault that strace injects into the supervisor, once the command runs.
		run = w.startPython(churn)
		run.await("ready")
		tracer := w.command("strace", "-f", "-o", "/dev/null", "-e", "trace=ioctl", "-e", "inject=ioctl:error=EIO",
			"-p", strconv.Itoa(run.Process.Pid))
		tracer.SysProcAttr.Credential = nil
		w.start(tracer)
		run.wait().exits(125).says("the write broker failed")
	})
}
