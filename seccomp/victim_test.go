//go:build e2e

package seccomp

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// victimEnv names the act that a re-executed test binary performs, under the
// program on its stdin if there is one. It prints the act's errno, or "ok".
const victimEnv = "CORDON_SECCOMP_VICTIM"

func TestMain(m *testing.M) {
	name := os.Getenv(victimEnv)
	if name == "" {
		os.Exit(m.Run())
	}
	if err := victim(name); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func victim(name string) error {
	program, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	// The act runs on a thread older than the filter, which only TSYNC reaches.
	runtime.LockOSThread()
	if name == "diverge" {
		if err := loadOnThisThread(program); err != nil {
			return err
		}
	}
	load := LoadAsInitDoes
	if runtime.GOARCH == "386" {
		load = loadOnAllThreads
	}
	var took time.Duration
	if len(program) > 0 {
		loaded := make(chan error)
		go func() {
			runtime.LockOSThread()
			err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
			if err == nil {
				start := time.Now()
				err = load(program)
				took = time.Since(start)
			}
			loaded <- err
		}()
		if err := <-loaded; err != nil {
			return err
		}
	}
	if name == "time" {
		fmt.Println(took)
		return nil
	}
	for _, a := range acts(runtime.GOARCH) {
		if a.name == name {
			fmt.Println(outcome(a.do()))
			return nil
		}
	}
	return fmt.Errorf("no act %q", name)
}

func outcome(errno unix.Errno) string {
	if errno == 0 {
		return "ok"
	}
	return unix.ErrnoName(errno)
}
