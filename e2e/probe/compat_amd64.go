//go:build e2e

package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { acts["bind-as-32-bit"] = bindAs32Bit }

// call32 makes a call of the i386 ABI, as any 64-bit program can.
func call32(number, a, b, c uint32) int32

// bindAs32Bit binds a TCP socket to a free port of every address.
func bindAs32Bit([]string) error {
	const sysBind = 361
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	address, err := unix.Mmap(-1, 0, unix.SizeofSockaddrInet4, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_32BIT)
	if err != nil {
		return err
	}
	address[0] = unix.AF_INET
	if result := call32(sysBind, uint32(socket), uint32(uintptr(unsafe.Pointer(&address[0]))), unix.SizeofSockaddrInet4); result < 0 {
		return unix.Errno(-result)
	}
	return nil
}
