//go:build e2e

// Command probe does, for the end-to-end tests, what a shell cannot. It runs
// one act, and exits 1 with the error if the kernel refuses it.
package main

import (
	"fmt"
	"os"
)

// acts is filled by the other files.
var acts = map[string]func(args []string) error{}

func main() {
	if len(os.Args) < 2 || acts[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: probe ACT [ARG…]")
		os.Exit(2)
	}
	if err := acts[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}
