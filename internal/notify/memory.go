package notify

import "golang.org/x/sys/unix"

// Write puts a call's result into the caller's memory, and fails as the kernel would.
func (c *Call) Write(address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	// Otherwise its pid may be another process's by now.
	if !c.Waiting() {
		return unix.ESRCH
	}
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(len(data))
	n, _ := unix.ProcessVMWritev(int(c.tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if n < len(data) {
		return unix.EFAULT
	}
	return nil
}
