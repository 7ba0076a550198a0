//go:build e2e

package main

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { acts["race-read"] = raceRead }

// raceRead opens NAME for reading in several ways while another thread swaps the two folders, as race does. It prints
// "leaked" as soon as it reads a text that has "hunter2", and otherwise "kept" once it has read ROUNDS others.
//
//	race-read ROUNDS path|folder|descriptor HARMLESS-FOLDER TARGET-FOLDER NAME
func raceRead(args []string) error {
	rounds, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	r := &racer{harmless: args[2], target: args[3], dir: unix.AT_FDCWD}
	swap, err := r.prepare(args[1], args[4], args[4])
	if err != nil {
		return err
	}
	if args[1] == "folder" {
		if err := unix.Symlink(r.harmless+"/"+args[4], "way/"+args[4]); err != nil {
			return err
		}
	}
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for !done.Load() {
			swap()
		}
	}()
	for failures := 0; rounds > 0; {
		texts := r.readAll()
		if bytes.Contains(texts, []byte("hunter2")) {
			fmt.Println("leaked")
			return nil
		}
		failures++
		if len(texts) > 0 {
			rounds, failures = rounds-1, 0
		} else if failures == 100_000 {
			return errors.New("the harmless file cannot be read")
		}
	}
	fmt.Println("kept")
	return nil
}

// readAll returns what its calls have read.
func (r *racer) readAll() (texts []byte) {
	how := unix.OpenHow{}
	defer runtime.KeepAlive(&how)
	open := func(number, flags, size uintptr) int {
		fd, _, errno := unix.Syscall6(number, uintptr(r.dir), uintptr(unsafe.Pointer(&r.taken[0])), flags, size, 0, 0)
		if errno != 0 {
			return -1
		}
		return int(fd)
	}
	read := func(fd int) {
		buffer := make([]byte, 64)
		n, _ := unix.Read(fd, buffer)
		texts = append(texts, buffer[:max(n, 0)]...)
		_ = unix.Close(fd)
	}
	read(open(unix.SYS_OPENAT, unix.O_RDONLY, 0))
	read(open(unix.SYS_OPENAT, unix.O_RDWR, 0))
	read(open(unix.SYS_OPENAT, unix.O_RDONLY|unix.O_CREAT, 0o644))
	read(open(unix.SYS_OPENAT2, uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow))
	if handle := open(unix.SYS_OPENAT, unix.O_PATH, 0); handle >= 0 {
		again, _ := unix.Open("/proc/self/fd/"+strconv.Itoa(handle), unix.O_RDONLY, 0)
		read(again)
		_ = unix.Close(handle)
	}
	return texts
}
