//go:build e2e

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func init() {
	acts["try-files"] = tryFiles
	// mv would hide EXDEV by copying.
	acts["rename-only"] = func(args []string) error { return unix.Rename(args[0], args[1]) }
	acts["reach-socket"] = func(args []string) error { return reachSocket(args[0]) }
	acts["own-socket"] = func(args []string) error {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		return errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: args[0]}), unix.Listen(fd, 1), reachSocket(args[0]))
	}
}

func reachSocket(name string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	return unix.Connect(fd, &unix.SockaddrUnix{Name: name})
}

// tryFiles takes words such as read:PATH and write:PATH, and prints "ok" or the error for each.
func tryFiles(args []string) error {
	for _, arg := range args {
		act, path, _ := strings.Cut(arg, ":")
		try := tryRead
		if act == "write" {
			try = tryWrite
		}
		if err := try(path); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
	}
	return nil
}

func tryRead(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	if info, _ := f.Stat(); info != nil && info.IsDir() {
		_, err = f.Readdirnames(0)
	} else {
		_, err = io.ReadAll(f)
	}
	return errors.Join(err, f.Close())
}

// tryWrite opens a file for writing, or creates it and its folders. In a folder it makes a file.
func tryWrite(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path += "/probe-was-here"
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o755) // the open says what is wrong
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return f.Close()
}
