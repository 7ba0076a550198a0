package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// The test program runs itself, to try each act before and after it is confined.
func TestConfinedProcessCanOnlyRunGo(t *testing.T) {
	if os.Getenv("CORDON_TEST_CONFINE") == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = []string{"CORDON_TEST_CONFINE=1"}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "confined\n") {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	parent := os.Getppid()
	acts := map[string]func() error{
		"open":   func() error { _, err := os.Open(os.DevNull); return err },
		"socket": func() error { _, err := net.Listen("tcp", "127.0.0.1:0"); return err },
		"fork":   func() error { _, err := syscall.ForkExec("/bin/true", []string{"true"}, nil); return err },
		"kill":   func() error { return syscall.Kill(parent, 0) },
		"tgkill": func() error { return syscall.Tgkill(parent, parent, 0) },
	}
	try := func(works bool) {
		for name, act := range acts {
			if err := act(); (err == nil) != works {
				t.Fatalf("%s: %v", name, err)
			}
		}
	}
	try(true)
	if err := confine(); err != nil {
		t.Fatal(err)
	}
	try(false)
	// Each of these takes a thread, and most a new one.
	var started, ended sync.WaitGroup
	started.Add(32)
	for range 32 {
		ended.Go(func() {
			runtime.LockOSThread()
			started.Done()
			started.Wait()
		})
	}
	ended.Wait()
	runtime.GC()
	fmt.Println("confined")
	syscall.Exit(0)
}
