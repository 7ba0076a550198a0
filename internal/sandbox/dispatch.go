// Package sandbox is the entry to all that runs inside a sandbox's namespaces. Each such process is the cordon binary
// executed again, with its role as argv[0] and no other argument. A program that starts sandboxes imports this package
// for that effect alone. The code is in the folders below:
//
//	protocol  the messages between the supervisor and init
//	pid1      init, and under the landlock engine its watchdog
//	spawn     all between fork and exec, and giving up privilege
//	threads   making a call in every thread of a Go process
//	landlock  the second wall
//	oci       the shim and the guest, which run a command in an OCI runtime
//	copyup    renaming a folder in an overlay
package sandbox

import (
	"os"
	"path"
	"runtime"
	"syscall"

	"github.com/cordon/cordon/internal/sandbox/oci"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// Taking over during package initialisation needs nothing of the program's main, skips the packages that are
// initialised later, and stays on the main thread, whose credentials are those that /proc shows for the process.
func init() {
	if len(os.Args) != 1 {
		return
	}
	name := os.Args[0]
	if path.Base(name) == oci.GuestName { // a runtime passes the program's path
		name = oci.GuestName
	}
	switch name {
	case protocol.InitName:
		run(pid1.Init, pid1.ReportFailure)
	case protocol.WatchdogName:
		run(pid1.Watchdog, pid1.ReportFailure)
	case pid1.HolderName:
		run(pid1.Holder, printFailure)
	case protocol.ShimName:
		run(oci.Shim, printFailure)
	case oci.GuestName:
		run(oci.Guest, printFailure)
	case oci.CopyName:
		run(oci.CopyStream, printFailure)
	}
}

// run makes main the whole of the process.
func run(main func() error, report func(error)) {
	runtime.LockOSThread()
	if err := main(); err != nil {
		report(err)
		syscall.Exit(125)
	}
	syscall.Exit(0)
}

func printFailure(err error) {
	_, _ = os.Stderr.WriteString("cordon: " + err.Error() + "\n") // there is nowhere else to say it
}
