//go:build e2e

package seccomp

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func runVictim(tb testing.TB, binary, act, filter string) string {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), binary)
	cmd.Env = append(os.Environ(), victimEnv+"="+act)
	if filter != "none" {
		program, err := Builtin(filter)
		if err != nil {
			tb.Fatal(err)
		}
		cmd.Stdin = bytes.NewReader(program)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:      true, // away from the terminal of whoever runs the tests
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return string(out) + err.Error()
	}
	return strings.TrimSpace(string(out))
}

// kernelHas reports whether a call that older kernels lack exists here. Where it
// does not, no control can tell the filter's answer from the kernel's.
func kernelHas(t *testing.T, act string) bool {
	switch {
	case act == "open_tree_attr":
		return call(unix.SYS_OPEN_TREE_ATTR, ^uintptr(0))() != unix.ENOSYS
	case strings.HasPrefix(act, "vsock"):
		return runVictim(t, "/proc/self/exe", "vsock", "none") != "EAFNOSUPPORT"
	}
	return true
}

func TestKernelEnforces(t *testing.T) {
	victims := map[string]string{runtime.GOARCH: "/proc/self/exe"}
	if runtime.GOARCH == "amd64" {
		victims["386"] = filepath.Join(t.TempDir(), "victim")
		build := exec.Command("go", "test", "-c", "-tags", "e2e", "-o", victims["386"], ".")
		build.Env = append(os.Environ(), "GOARCH=386", "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("build the 32-bit victim: %v\n%s", err, out)
		}
	}
	for goarch, binary := range victims {
		for _, a := range acts(goarch) {
			t.Run(goarch+"/"+a.name, func(t *testing.T) {
				control := runVictim(t, binary, a.name, "none")
				t.Log("without a filter:", control)
				if strings.ContainsAny(control, " \n") {
					t.Fatal("the victim failed")
				}
				if a.strict != 0 && control == outcome(a.strict) && kernelHas(t, a.name) {
					t.Errorf("the answer is %s even without a filter", control)
				}
				for filter, errno := range map[string]unix.Errno{"default": a.strict, "nested": a.nesting} {
					want := control
					if errno != 0 {
						want = outcome(errno)
					}
					if got := runVictim(t, binary, a.name, filter); got != want {
						t.Errorf("under %s: %s, want %s", filter, got, want)
					}
				}
			})
		}
	}
}

func TestLoadFailsIfAThreadIsLeftOut(t *testing.T) {
	if got := runVictim(t, "/proc/self/exe", "diverge", "default"); !strings.Contains(got, "has a filter of its own") {
		t.Errorf("victim said %q", got)
	}
}

// BenchmarkLoad reports the median time that a filter takes to load in a fresh process.
func BenchmarkLoad(b *testing.B) {
	for _, filter := range []string{"default", "nested"} {
		b.Run(filter, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				took, err := time.ParseDuration(runVictim(b, "/proc/self/exe", "time", filter))
				if err != nil {
					b.Fatal(err)
				}
				times = append(times, took)
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2]), "ns/op")
		})
	}
}
