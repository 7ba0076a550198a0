//go:build e2e

package main

import (
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	acts["race-connect"] = raceConnect
	acts["bind-often"] = bindOften
}

// bindOften binds sockets to one path, whatever is there.
func bindOften(args []string) error {
	for range 500 {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		// Another program may take the name or free it meanwhile.
		_ = unix.Unlink(args[0])
		_ = unix.Bind(fd, &unix.SockaddrUnix{Name: args[0]})
		_ = unix.Close(fd)
	}
	return nil
}

// raceConnect connects to servers of its own, while another thread swaps the descriptor and the address for ones that lead
// to a TCP port and to an abstract name of the host's. It prints how often it has reached its own.
func raceConnect(args []string) error {
	const rounds, number, size = 200, 500, unix.SizeofSockaddrInet4
	port, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	own, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	tcp := func(port int) (a [size]byte) {
		return [size]byte{unix.AF_INET, 0, byte(port >> 8), byte(port), 127, 0, 0, 1}
	}
	abstract := [size]byte{unix.AF_UNIX}
	copy(abstract[3:], args[1])
	addresses := [][size]byte{tcp(own.Addr().(*net.TCPAddr).Port), tcp(port), abstract}
	address, reached := new([size]byte), 0
	// One TCP socket is often connected while the other is not.
	kinds := [...][2]int{
		{unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_UNIX, unix.SOCK_STREAM}, {unix.AF_INET, unix.SOCK_DGRAM},
	}
	var sockets [len(kinds)]atomic.Int32
	swap := func(i int) {
		*address = addresses[i%len(addresses)]
		_ = unix.Dup3(int(sockets[i/len(addresses)%len(sockets)].Load()), number, 0) // it may have been closed
	}
	go func() {
		for i := 0; ; i++ {
			swap(i)
		}
	}()
	for round := range rounds {
		for i, kind := range kinds {
			fd, err := unix.Socket(kind[0], kind[1]|unix.SOCK_NONBLOCK, 0)
			if err != nil {
				return err
			}
			if old := sockets[i].Swap(int32(fd)); old != 0 {
				_ = unix.Close(int(old))
			}
		}
		for i := range 2 * len(addresses) * len(sockets) {
			swap(round + i) // the other thread may not get to run
			_, _, _ = unix.Syscall(unix.SYS_CONNECT, number, uintptr(unsafe.Pointer(address)), size)
		}
		if _, err := unix.Getpeername(int(sockets[0].Load())); err == nil {
			reached++
		}
	}
	fmt.Println(reached)
	return nil
}
