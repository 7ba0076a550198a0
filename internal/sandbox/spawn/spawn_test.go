package spawn

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// finish returns a child's failure, if it had one, and its exit status.
func finish(t *testing.T, child *Child, err error) (failure *Failure, status int) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer child.Close()
	for note, ok := child.Next(); ok; note, ok = child.Next() {
		if note.Kind != Failed {
			continue
		}
		failure = child.FailedCall(note)
		if failure == nil {
			failure = &Failure{"exec", note.Errno}
		}
	}
	var ended syscall.WaitStatus
	if _, err := syscall.Wait4(child.Pid, &ended, 0, nil); err != nil {
		t.Fatal(err)
	}
	return failure, ended.ExitStatus()
}

func TestScriptStopsAtTheFailureThatCounts(t *testing.T) {
	missing, other := Chdir("first", "/no/such"), Chdir("second", "/no/other")
	inRoot := Program{Paths: []string{"/no/sh", "/bin/sh"}, Args: []string{"sh", "-c", `test "$PWD" = / && exit 7`}}
	for name, c := range map[string]struct {
		calls   []Call
		program Program
		want    string
	}{
		"an alternative":   {FirstOf(missing, Chdir("root", "/"), other), inRoot, ""},
		"no alternative":   {FirstOf(missing, other), inRoot, "second"},
		"an excused error": {[]Call{missing.Excusing(unix.ENOENT), Chdir("root", "/")}, Program{}, "exec"},
		"another error":    {[]Call{missing.Excusing(unix.EPERM)}, inRoot, "first"},
	} {
		script := Script{CloneFlags: uintptr(unix.SIGCHLD), Command: c.calls, Program: c.program, FailureStatus: 9}
		child, err := script.Start()
		failure, status := finish(t, child, err)
		if c.want == "" && (failure != nil || status != 7) ||
			c.want != "" && (failure == nil || *failure != Failure{c.want, unix.ENOENT} || status != 9) {
			t.Errorf("%s: failure %v and status %d, want the failure %q", name, failure, status, c.want)
		}
	}
}

// A high number makes every descriptor in use, that of the notes too, one that must move first.
func TestCommandGetsItsDescriptorsWhateverTheirNumbers(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	command := Command{Files: []int{0, 1, 2}, Extra: []Descriptor{{FD: int(writer.Fd()), Number: 100}}}
	command.Program = Program{Paths: []string{"/bin/sh"}, Args: []string{"sh", "-c", "echo passed > /dev/fd/100"}}
	child, err := command.Start()
	if failure, status := finish(t, child, err); failure != nil || status != 0 {
		t.Fatalf("failure %v, status %d", failure, status)
	}
	command.Paths = []string{"/no/such"}
	child, err = command.Start()
	if failure, _ := finish(t, child, err); failure == nil || failure.Errno != unix.ENOENT {
		t.Errorf("the failed exec was told as %v", failure)
	}
	_ = writer.Close()
	if got, _ := io.ReadAll(reader); string(got) != "passed\n" {
		t.Errorf("the pipe got %q", got)
	}
}

func TestRunRefusesACallThatNeedsEveryThread(t *testing.T) {
	harmless := Must("getpid", unix.SYS_GETPID)
	if err := Run(harmless); err != nil {
		t.Fatal(err)
	}
	if Run(harmless.OnAllThreads()) == nil {
		t.Error("it was made in one thread alone")
	}
}

// A pipe stands in for cgroup.procs. With a cgroup, the command shares no memory with its subreaper.
func TestSubreaperReportsACommandThatEnteredItsCgroup(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	command := Command{Files: []int{0, 1, 2}, Cgroups: []int{int(writer.Fd())}, Subreaper: true}
	command.Program = Program{Paths: []string{"/bin/sh"}, Args: []string{"sh", "-c", "exit 7"}}
	child, err := command.Start()
	_ = writer.Close()
	if err != nil {
		t.Fatal(err)
	}
	started, _ := child.Next()
	exited, _ := child.Next()
	if started.Kind != Started || exited.Kind != Exited || exited.Status.ExitStatus() != 7 || exited.Left {
		t.Errorf("the notes were %+v and %+v", started, exited)
	}
	if failure, status := finish(t, child, nil); failure != nil || status != 0 {
		t.Errorf("the subreaper ended with %v and status %d", failure, status)
	}
	if got, _ := io.ReadAll(reader); string(got) != "0" {
		t.Errorf("cgroup.procs got %q", got)
	}
}

// The subreaper runs on the Go heap, where the collector knows nothing of it.
func TestSubreaperOutlivesCollections(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	command := Command{Files: []int{int(reader.Fd()), 1, 2}, Subreaper: true}
	command.Program = Program{Paths: []string{"/bin/sh"}, Args: []string{"sh", "-c", "read -r line; exit 7"}}
	child, err := command.Start()
	if err != nil {
		t.Fatal(err)
	}
	started, _ := child.Next()
	for range 5 {
		runtime.GC()
		var garbage [][]byte // which overwrites whatever has been freed
		for range 1000 {
			garbage = append(garbage, bytes.Repeat([]byte{0xff}, len(childStack{})))
		}
		runtime.KeepAlive(garbage)
	}
	_ = writer.Close()
	if exited, _ := child.Next(); started.Kind != Started || exited.Kind != Exited || exited.Status.ExitStatus() != 7 {
		t.Errorf("the notes were %+v and %+v", started, exited)
	}
	if failure, status := finish(t, child, nil); failure != nil || status != 0 {
		t.Errorf("the subreaper ended with %v and status %d", failure, status)
	}
}
