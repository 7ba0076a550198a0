//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// writingCalls are the system calls after which the trace looks at the files.
var writingCalls = []uint64{
	unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_COPY_FILE_RANGE, unix.SYS_FTRUNCATE,
	unix.SYS_FALLOCATE, unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_SYMLINKAT, unix.SYS_LINKAT, unix.SYS_UNLINKAT,
	unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
	unix.SYS_SETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_FREMOVEXATTR,
}

// syscallInfo is struct ptrace_syscall_info. At a call's exit, number holds its result.
type syscallInfo struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

// traceWrites runs script, which must end by executing cordon. It records in d what each call of that process writes and syncs.
// The processes that cordon starts are not traced: what they write is seen at its next call.
func (w *world) traceWrites(d *disk, script string) {
	w.t.Helper()
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	log, err := os.CreateTemp(base, "trace")
	w.must(err)
	defer func() { w.must(log.Close(), os.Remove(log.Name())) }()
	cmd := w.command("sh", "-c", script)
	cmd.SysProcAttr.Ptrace, cmd.Stderr = true, log
	w.must(cmd.Start())
	defer func() { _ = cmd.Process.Release() }()
	leader := cmd.Process.Pid
	entered := map[int]syscallInfo{}
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		if err == unix.EINTR {
			continue
		}
		w.must(err)
		signal := 0
		switch {
		case thread == leader && !status.Stopped():
			if status.ExitStatus() != 0 {
				w.t.Fatalf("%s: status %d\n%s", script, status.ExitStatus(), w.read(log.Name()))
			}
			d.look(false)
			return
		case !status.Stopped():
			continue
		case status.StopSignal() == syscall.SIGTRAP|0x80:
			w.atSystemCall(d, thread, entered)
		case status.StopSignal() == syscall.SIGTRAP: // an exec, or a new thread
			_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACEEXEC|unix.PTRACE_O_EXITKILL)
		case !w.exists(fmt.Sprintf("/proc/%d/task/%d", leader, thread)): // a clone that is no thread
			_ = unix.PtraceDetach(thread)
			continue
		case status.StopSignal() != syscall.SIGSTOP:
			signal = int(status.StopSignal())
		}
		_ = unix.PtraceSyscall(thread, signal) // another thread may have ended the process
	}
}

func (w *world) atSystemCall(d *disk, thread int, entered map[int]syscallInfo) {
	var info syscallInfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 {
		return
	}
	if info.op == unix.PTRACE_SYSCALL_INFO_ENTRY {
		entered[thread] = info
		return
	}
	call := entered[thread]
	descriptor := fmt.Sprintf("/proc/%d/fd/%d", thread, call.args[0])
	switch {
	case int64(info.number) < 0:
	case call.number == unix.SYS_FSYNC || call.number == unix.SYS_FDATASYNC:
		var stat unix.Stat_t
		w.must(unix.Stat(descriptor, &stat))
		d.sync(func(id inodeID) bool { return id == inodeID{stat.Dev, stat.Ino} })
	case call.number == unix.SYS_SYNCFS:
		var stat unix.Stat_t
		w.must(unix.Stat(descriptor, &stat))
		d.sync(func(id inodeID) bool { return id.device == stat.Dev })
	case call.number == unix.SYS_SYNC:
		d.sync(func(inodeID) bool { return true })
	case slices.Contains(writingCalls, call.number):
		d.look(call.number == unix.SYS_RENAMEAT || call.number == unix.SYS_RENAMEAT2)
	}
}
