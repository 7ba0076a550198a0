//go:build cgo

// Command cordon-seccomp compiles seccomp filters, so that cordon itself need
// not link libseccomp.
//
//	cordon-seccomp compile < FILE.json > FILE.bpf
//	cordon-seccomp generate DIR
//
// compile turns a Docker, Podman or OCI seccomp file into a program for this machine.
// generate writes the built-in programs into DIR, the folder of package seccomp.
// A failure is one line on stderr, for cordon to quote, and exit status 1.
//
// It runs on the host and loads no filter. It trusts libseccomp, and does not
// trust its input to be well formed.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
)

func main() {
	if err := run(os.Args[1:], os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string, stdin io.Reader, stdout io.Writer) error {
	switch {
	case len(args) == 1 && args[0] == "compile":
		program, err := compileJSON(stdin)
		if err != nil {
			return err
		}
		_, err = stdout.Write(program)
		return err
	case len(args) == 2 && args[0] == "generate":
		return generate(args[1])
	}
	return errors.New("usage: cordon-seccomp compile < FILE.json > FILE.bpf, or cordon-seccomp generate DIR")
}
