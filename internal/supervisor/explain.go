package supervisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/hint"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
)

// explainNamespaces names what forbids user namespaces on the host whose files are under root.
func explainNamespaces(err error, root string) error {
	setting := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(root, "proc", name)) // absent on other kernels
		return strings.TrimSpace(string(data))
	}
	refuse := func(why, fix string) error {
		return fault.WithFix(fmt.Errorf("%w: %s (%w)", ErrNoNamespaces, why, err), fix)
	}
	denied := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if name := "max_" + kind + "_namespaces"; errors.Is(err, unix.ENOSPC) && setting("sys/user/"+name) == "0" {
			return refuse("the sysctl user."+name+" is 0", "sudo sysctl -w user."+name+"=16384")
		}
	}
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EUSERS):
		return refuse("the limit on their number or depth is reached",
			"end other sandboxes, or raise the user.max_*_namespaces sysctls")
	case denied && setting("sys/kernel/unprivileged_userns_clone") == "0":
		return refuse("the sysctl kernel.unprivileged_userns_clone is 0", "sudo sysctl -w kernel.unprivileged_userns_clone=1")
	case denied && setting("sys/kernel/apparmor_restrict_unprivileged_userns") == "1" &&
		!strings.Contains(setting("self/status"), "Seccomp:\t2"):
		program, _ := os.Executable()
		return refuse("AppArmor restricts them on this host", appArmorFix(program))
	case (denied || errors.Is(err, unix.ENOSYS)) && strings.Contains(setting("self/status"), "Seccomp:\t2"):
		return refuse("a seccomp filter forbids it, as a container's does",
			"start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined, or an outer cordon with --seccomp nested")
	case errors.Is(err, unix.EINVAL):
		return refuse("this kernel was built without namespaces", "use a kernel with CONFIG_USER_NS, Linux 5.15 or later")
	case denied:
		return refuse("a chroot or a security module forbids it",
			"run cordon outside the chroot, or look for the denial in dmesg")
	}
	return fault.WithFix(fmt.Errorf("cannot start init: %w", err), "run cordon doctor")
}

// appArmorFix returns the shell line that lets program make user namespaces. AppArmor
// replaces a profile of the same name, so the name, and the file's, come from the program's path.
func appArmorFix(program string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	// The path is a pattern to AppArmor, in which an escaped byte stands for itself.
	var pattern strings.Builder
	for _, c := range []byte(program) {
		if strings.IndexByte(plain, c) >= 0 {
			pattern.WriteByte(c)
		} else {
			fmt.Fprintf(&pattern, `\x%02x`, c)
		}
	}
	sum := sha256.Sum256([]byte(program))
	name := fmt.Sprintf("cordon-%x", sum[:6])
	profile := fmt.Sprintf(`abi <abi/4.0>, profile %s "%s" flags=(unconfined) { userns, }`, name, &pattern)
	// Some shells' echo would undo the escapes.
	return fmt.Sprintf(`printf '%%s\n' %s | sudo tee /etc/apparmor.d/%s && sudo apparmor_parser -r /etc/apparmor.d/%[2]s`,
		fault.ShellWord(profile), name)
}

// initError is a failure that init reported.
type initError struct{ protocol.Event }

func (e initError) Error() string { return e.Text }

func (e initError) Is(target error) bool {
	return target == e.Errno || target == mounts.ErrChanged && e.Step == protocol.StepChanged
}

func explainSetup(event protocol.Event) error {
	err := initError{event}
	switch {
	case event.Step == protocol.StepNamespace:
		return explainNamespaces(err, "/")
	case event.Step == protocol.StepDir:
		return fault.WithFix(fmt.Errorf("cannot %w", err), "start the command in a folder that the sandbox has")
	case event.Step == protocol.StepRuntime:
		return fault.WithFix(err, "see its own words on the command's standard error; cordon doctor tries each engine")
	case event.Step == protocol.StepRuntimeProc && event.Errno == unix.EPERM:
		return fault.New("cannot mount the /proc that an OCI runtime needs: this one is partly covered, as in a container",
			"--engine namespaces --waive private-proc")
	case event.Step == protocol.StepProc && event.Errno == unix.EPERM:
		return fault.New("cannot mount a private /proc: this one is partly covered, as in a container",
			"--waive private-proc, which lets the command see the other processes' names and arguments")
	case event.Errno == unix.ENOSYS:
		return fault.WithFix(fmt.Errorf("cannot set up the sandbox: %w", err),
			"use Linux 5.15 or later, with no seccomp filter against the new mount calls")
	}
	return fault.WithFix(fmt.Errorf("cannot set up the sandbox: %w", err),
		"check that path or setting; cordon doctor tests the rest")
}

// explainExec says why the command could not be run, and which flag shows it if the host has it.
func (t *Task) explainExec(errno syscall.Errno) (Result, error) {
	name := t.Args[0]
	result := Result{ExitCode: ExitNotExecutable}
	switch errno {
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES:
	case unix.ENOEXEC:
		return result, fault.New(name+": not a program for this machine",
			"build it for this machine, or give a script a #! line")
	case unix.E2BIG:
		return result, fault.New(name+": argument list too long", "pass the data in a file or on standard input")
	default:
		return result, fault.WithFix(fmt.Errorf("%s: %w", name, errno),
			"check the file, and that the seccomp filter allows execve")
	}
	if image := t.Plan.Sealed.Image.Name; image != "" && errno != unix.EACCES && !strings.ContainsAny(name, "/ ") {
		result.ExitCode = ExitNotFound
		return result, fault.New(name+": command not found in the image "+image,
			"install it in a home, or add it with cordon image build")
	}
	if t.Confined() {
		if refusal := hint.Parse(&t.command, t.Plan.Live()).HiddenProgram(t.command.Dir, name); refusal != nil {
			result.ExitCode = ExitNotFound
			return result, hint.Note([]hint.Hint{hint.OfRefusal(refusal)})
		}
	}
	isFile := func(path string) bool {
		info, err := os.Stat(plan.Chdir(t.command.Dir, path))
		return err == nil && !info.IsDir()
	}
	if errno == unix.ENOENT && slices.ContainsFunc(protocol.Candidates(name, t.command.Env), isFile) {
		result.ExitCode = ExitNotFound
		return result, fault.New(name+": its interpreter was not found",
			"check its #! line or its loader; if that is out of sight, show it with --read")
	}
	if errno == unix.EACCES {
		return result, fault.New(name+": permission denied", "check that it is a file with execute permission (chmod +x)")
	}
	result.ExitCode = ExitNotFound
	if strings.ContainsAny(name, " |;&") && len(t.Args) == 1 {
		return result, fault.New(name+": command not found", "for a shell line, use cordon run -c "+fault.ShellWord(name))
	}
	return result, fault.New(name+": command not found", "check its spelling and PATH, or install it")
}
