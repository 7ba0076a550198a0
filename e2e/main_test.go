//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// baseVariable carries the suite's folder into its namespaces.
const baseVariable = "CORDON_E2E_BASE"

var (
	// base holds all that the suite makes. It is not under /tmp, which a sandbox does not see.
	base string
	// bin holds cordon, its companions and probe, and comes first in each world's PATH.
	bin string
	// landlockABI is the running kernel's; what a test may expect depends on it.
	landlockABI int
)

func TestMain(m *testing.M) {
	var code int
	var err error
	flag.Parse()
	base = os.Getenv(baseVariable)
	if flag.Lookup("test.list").Value.String() != "" {
		code = m.Run()
	} else if base == "" {
		code, err = runInNamespaces()
	} else if err = setUpNamespaces(); err == nil {
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		code = 1
	}
	os.Exit(code)
}

// runInNamespaces builds the programs, or copies them from $CORDON_E2E_BIN, and runs the suite.
func runInNamespaces() (code int, err error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("these tests need root: run scripts/test")
	}
	if base, err = os.MkdirTemp("/srv", "cordon-e2e-"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(base)) }()
	if unavailable := mountSuiteDisk(); unavailable != nil {
		fmt.Fprintln(os.Stderr, "e2e: working on the disk of /srv, which is slower:", unavailable)
	} else {
		defer func() { err = errors.Join(err, unix.Unmount(base, unix.MNT_DETACH)) }()
	}
	syscall.Umask(0o022)
	if err := os.Chmod(base, 0o755); err != nil {
		return 0, err
	}
	programs := os.Getenv("CORDON_E2E_BIN")
	if programs == "" {
		// In a folder that lasts, a program that has not changed is not linked again.
		cache, _ := os.UserCacheDir()
		checkout, _ := filepath.Abs("..")
		programs = filepath.Join(cache, "cordon-dev", "e2e"+strings.ReplaceAll(checkout, "/", "-"))
		for _, build := range []struct {
			env string
			// only names the tests that need it, if few do.
			only string
			args []string
		}{
			// Static, as the packages have it.
			{"CGO_ENABLED=0", "", []string{
				"build", "-buildvcs=false", "-tags", "e2e,urfave_cli_no_docs", "-o", programs + "/", "../cmd/...", "./filecalls",
			}},
			{"GOARCH=386", "", []string{"build", "-buildvcs=false", "-tags", "e2e", "-o", programs + "/386/", "./filecalls"}},
			{"CGO_ENABLED=1", "", []string{
				"build", "-buildvcs=false", "-tags", "e2e", "-o", programs + "/", "../cmd/cordon-seccomp", "./probe",
			}},
			// As a plain go install gives it where there is a C compiler.
			{
				"CGO_ENABLED=1", "TestToolImageUnderEachEngine TestNoThreadKeepsAPrivilege TestToolNoThreadKeepsAPrivilegeUnderGVisor",
				[]string{"build", "-buildvcs=false", "-o", programs + "/cgo/", "../cmd/cordon"},
			},
			// As a debugger builds it, which changes the frames that a fork shares.
			{
				"CGO_ENABLED=1", "TestToolGoAPIFromAnotherModule", []string{
					"test", "-C", "client", "-c", "-vet=off",
					"-gcflags=github.com/cordon/cordon/internal/sandbox/spawn=-N -l", "-o", programs + "/",
				},
			},
		} {
			if build.only != "" && !slices.ContainsFunc(strings.Fields(build.only), mayRun) {
				continue
			}
			cmd := exec.Command("go", build.args...)
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0", build.env)
			if out, err := cmd.CombinedOutput(); err != nil {
				return 0, fmt.Errorf("build: %w\n%s", err, out)
			}
		}
	}
	if err := errors.Join(os.CopyFS(base+"/bin", os.DirFS(programs)), makeStandardCache()); err != nil {
		return 0, err
	}
	suite := exec.Command("/proc/self/exe", os.Args[1:]...)
	suite.Env = append(os.Environ(), baseVariable+"="+base)
	suite.Stdout, suite.Stderr = os.Stdout, os.Stderr
	suite.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // outlive the suite, to remove its folder
	runtime.LockOSThread()
	err = suite.Run()
	if suite.ProcessState == nil {
		return 0, err
	}
	return max(suite.ProcessState.ExitCode(), -suite.ProcessState.ExitCode()), nil
}

// mayRun reports whether -run could select a test.
func mayRun(test string) bool {
	top, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	matches, err := regexp.MatchString(top, test)
	return matches || err != nil
}

// setUpNamespaces gives the suite's namespaces a loopback, accounts, and a /run of their own.
func setUpNamespaces() error {
	bin = base + "/bin"
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == 0 {
		landlockABI = int(abi)
	}
	if out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	for name, text := range map[string]string{
		"passwd": fmt.Sprintf(
			"root:x:0:0::/nonexistent:/bin/sh\ntester:x:%d:%[1]d::/nonexistent:/bin/sh\nother:x:%d:%[2]d::/nonexistent:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n", userID, otherID),
		"group": fmt.Sprintf("root:x:0:\ntester:x:%d:\nother:x:%d:\nnogroup:x:65534:\n", userID, otherID),
	} {
		fake := filepath.Join("/run", name)
		if err := errors.Join(os.WriteFile(fake, []byte(text), 0o644),
			unix.Mount(fake, "/etc/"+name, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	if err := errors.Join(setUpCgroups(), bindGoToolchain()); err != nil {
		return err
	}
	// The real root's home is no longer its account's, so keep it out of every test's sight.
	return unix.Mount("tmpfs", "/root", "tmpfs", 0, "mode=700")
}

// bindGoToolchain shows every account the toolchain, its modules and the checkout,
// which are usually in a private home: read-only, in base/go, base/modules and base/checkout.
func bindGoToolchain() error {
	out, err := exec.Command("go", "env", "GOROOT", "GOMODCACHE").Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	goRoot, modules, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	for name, source := range map[string]string{"go": goRoot, "modules": modules, "checkout": ".."} {
		target := filepath.Join(base, name)
		if err := errors.Join(os.Mkdir(target, 0o755), unix.Mount(source, target, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("bind %s: %w", source, err)
		}
		if err := unix.MountSetattr(unix.AT_FDCWD, target, 0,
			&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("make %s read-only: %w", target, err)
		}
	}
	return os.Setenv("PATH", base+"/go/bin:"+os.Getenv("PATH"))
}
