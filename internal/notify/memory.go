package notify

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Memory is a caller's, as a Call has it.
type Memory interface {
	Read(address uint64, buf []byte) ([]byte, error)
	Write(address uint64, data []byte) error
}

// ReadWhole fails as the kernel would, unless all that is asked for is mapped.
func ReadWhole(m Memory, address, size uint64) ([]byte, error) {
	data, _ := m.Read(address, make([]byte, size)) // then it is short
	if uint64(len(data)) < size {
		return nil, unix.EFAULT
	}
	return data, nil
}

// WriteSized writes as much of data as the int at sizeAt has room for, and then its whole size there.
func WriteSized(m Memory, address, sizeAt uint64, data []byte) error {
	room, err := ReadWhole(m, sizeAt, 4)
	if err != nil {
		return err
	}
	if err := m.Write(address, data[:min(uint32(len(data)), binary.NativeEndian.Uint32(room))]); err != nil {
		return err
	}
	return m.Write(sizeAt, binary.NativeEndian.AppendUint32(nil, uint32(len(data))))
}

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
