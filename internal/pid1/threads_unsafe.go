//go:build !cgo

package pid1

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// clearCapabilitiesOnAllThreads is needed because capset changes one thread,
// and the Go runtime has started others.
func clearCapabilitiesOnAllThreads() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var none [2]unix.CapUserData
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
