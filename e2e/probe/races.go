//go:build e2e

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { acts["race"] = race }

// race tries to change the file TAKEN in the target folder, and to make FREE there, in each way that the broker
// serves. Meanwhile another thread swaps what the call names: its path in memory, a link or a folder on the way,
// or its descriptor. It prints how often a call succeeded, which is on the harmless file when all is well.
//
//	race ROUNDS path|link|folder|descriptor HARMLESS-FOLDER TARGET-FOLDER TAKEN FREE
//
// Both folders have a file TAKEN, and neither has FREE.
func race(args []string) error {
	rounds, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	r := &racer{harmless: args[2], target: args[3], dir: unix.AT_FDCWD}
	swap, err := r.prepare(args[1], args[4], args[5])
	if err != nil {
		return err
	}
	var done atomic.Bool
	var swapping sync.WaitGroup
	swapping.Go(func() {
		for !done.Load() {
			swap()
		}
	})
	succeeded := 0
	for range rounds {
		succeeded += r.tryAll()
		_ = os.RemoveAll(r.harmless + "/" + args[5])
		_ = os.WriteFile(r.harmless+"/"+args[4], nil, 0o644)
	}
	done.Store(true)
	swapping.Wait()
	fmt.Println(succeeded)
	return nil
}

type racer struct {
	harmless, target string
	// dir starts the two paths, which are C strings that another thread may be rewriting.
	dir         int
	taken, free []byte
}

const racedPathSize = 256

func racedPath(path string) []byte {
	return append([]byte(path), make([]byte, racedPathSize-len(path))...)
}

// prepare returns what swaps the harmless folder and the target, there and back.
func (r *racer) prepare(how, taken, free string) (swap func(), err error) {
	switch how {
	case "path":
		r.taken, r.free = racedPath(r.harmless+"/"+taken), racedPath(r.harmless+"/"+free)
		var versions [][2][]byte
		for _, dir := range []string{r.target, r.harmless} {
			versions = append(versions, [2][]byte{racedPath(dir + "/" + taken), racedPath(dir + "/" + free)})
		}
		return func() {
			for _, version := range versions {
				copy(r.taken, version[0])
				copy(r.free, version[1])
				runtime.Gosched()
			}
		}, nil
	case "link", "folder":
		// In /tmp the command swaps by itself, and the broker has no part in it.
		way, other := fmt.Sprint(os.TempDir(), "/way", os.Getpid()), fmt.Sprint(os.TempDir(), "/other", os.Getpid())
		err = os.Symlink(r.target, other)
		if how == "link" {
			err = errors.Join(err, os.Symlink(r.harmless, way))
		} else {
			way, other = "way", "other"
			err = errors.Join(err, os.Symlink(r.target, other), os.Mkdir(way, 0o755))
		}
		r.taken, r.free = racedPath(way+"/"+taken), racedPath(way+"/"+free)
		return func() { _ = unix.Renameat2(unix.AT_FDCWD, way, unix.AT_FDCWD, other, unix.RENAME_EXCHANGE) }, err
	}
	harmless, harmlessErr := unix.Open(r.harmless, unix.O_PATH, 0)
	target, targetErr := unix.Open(r.target, unix.O_PATH, 0)
	r.dir, err = unix.Dup(harmless)
	r.taken, r.free = racedPath(taken), racedPath(free)
	return func() {
		_ = unix.Dup3(target, r.dir, 0)
		runtime.Gosched()
		_ = unix.Dup3(harmless, r.dir, 0)
		runtime.Gosched()
	}, errors.Join(err, harmlessErr, targetErr)
}

// tryAll returns how many of its calls succeeded.
func (r *racer) tryAll() (succeeded int) {
	address := func(b []byte) uintptr { return uintptr(unsafe.Pointer(&b[0])) }
	try := func(number uintptr, a ...uintptr) int {
		a = append(a, make([]uintptr, 6)...)
		result, _, errno := unix.Syscall6(number, a[0], a[1], a[2], a[3], a[4], a[5])
		if errno != 0 {
			return -1
		}
		succeeded++
		return int(result)
	}
	scribble := func(fd int) {
		if fd >= 0 {
			_, _ = unix.Write(fd, []byte("planted\n"))
			_ = unix.Close(fd)
		}
	}
	source, attribute, past := racedPath("source"), racedPath("user.planted"), make([]byte, 32)
	how := make([]byte, unix.SizeofOpenHow)
	how[0] = unix.O_WRONLY
	defer runtime.KeepAlive([][]byte{source, attribute, past, how})
	cwd := unix.AT_FDCWD
	dir, here, taken, free := uintptr(r.dir), uintptr(cwd), address(r.taken), address(r.free)

	scribble(try(unix.SYS_OPENAT, dir, taken, unix.O_WRONLY))
	scribble(try(unix.SYS_OPENAT, dir, taken, unix.O_RDONLY|unix.O_TRUNC))
	scribble(try(unix.SYS_OPENAT2, dir, taken, address(how), unix.SizeofOpenHow))
	try(unix.SYS_FCHMODAT, dir, taken, 0o777)
	try(unix.SYS_UTIMENSAT, dir, taken, address(past))
	if r.dir == unix.AT_FDCWD {
		try(unix.SYS_TRUNCATE, taken, 1)
		try(unix.SYS_SETXATTR, taken, address(attribute), address(past), 1)
	}
	if reading := try(unix.SYS_OPENAT, dir, taken, unix.O_RDONLY); reading >= 0 {
		succeeded--
		try(unix.SYS_FCHMOD, uintptr(reading), 0o777)
		again, _ := unix.Open("/proc/self/fd/"+strconv.Itoa(reading), unix.O_WRONLY, 0)
		scribble(again)
		_ = unix.Close(reading)
	}
	if try(unix.SYS_LINKAT, dir, taken, here, address(source)) == 0 {
		alias, _ := unix.Open("source", unix.O_WRONLY, 0)
		scribble(alias)
	}
	_ = os.Remove("source")
	for _, create := range []func(){
		func() { scribble(try(unix.SYS_OPENAT, dir, free, unix.O_WRONLY|unix.O_CREAT, 0o644)) },
		func() { try(unix.SYS_MKDIRAT, dir, free, 0o755) },
		func() { try(unix.SYS_MKNODAT, dir, free, unix.S_IFREG|0o644) },
		func() { try(unix.SYS_SYMLINKAT, address(source), dir, free) },
		func() { try(unix.SYS_LINKAT, here, address(source), dir, free) },
		func() { try(unix.SYS_RENAMEAT2, here, address(source), dir, free) },
		func() { try(unix.SYS_RENAMEAT2, here, address(source), dir, taken) },
		func() { try(unix.SYS_RENAMEAT2, here, address(source), dir, taken, unix.RENAME_EXCHANGE) },
	} {
		_ = os.WriteFile("source", []byte("planted\n"), 0o644)
		create()
		_ = os.Remove("source")
	}
	try(unix.SYS_RENAMEAT2, dir, taken, here, address(source))
	try(unix.SYS_UNLINKAT, dir, taken)
	_ = os.Remove("source")
	return succeeded
}
