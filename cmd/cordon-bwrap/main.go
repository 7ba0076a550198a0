// Command cordon-bwrap stands in for bubblewrap 0.12. Install it as bwrap.

// Without these the runtime keeps cgroup files open, among the caller's descriptors, and starts more slowly.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"os"
	"runtime"
	"syscall"

	"github.com/cordon/cordon/internal/bwrap"
)

// The sandbox's parent is a thread, and only the main one lasts as long as the program.
func init() { runtime.LockOSThread() }

func main() { syscall.Exit(bwrap.Main(os.Args)) }
