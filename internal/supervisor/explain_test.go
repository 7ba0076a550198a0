package supervisor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

func TestExplainNamespaces(t *testing.T) {
	const appArmor, filtered = "sys/kernel/apparmor_restrict_unprivileged_userns", "Name:\tcordon\nSeccomp:\t2\n"
	type files map[string]string
	for _, c := range []struct {
		err        error
		proc       files
		cause, fix string
	}{
		{unix.ENOSPC, files{"sys/user/max_user_namespaces": "0\n"}, "max_user_namespaces is 0", "sysctl -w user.max_user_namespaces="},
		{unix.ENOSPC, files{"sys/user/max_user_namespaces": "10\n"}, "limit on their number", "end other sandboxes"},
		{unix.EPERM, files{"sys/kernel/unprivileged_userns_clone": "0\n"}, "unprivileged_userns_clone is 0", "unprivileged_userns_clone=1"},
		{unix.EACCES, files{appArmor: "1\n"}, "AppArmor", "apparmor_parser -r"},
		// Ubuntu lets the namespace be made, and then refuses init its capabilities.
		{initError{protocol.Event{Errno: unix.EPERM}}, files{appArmor: "1\n"}, "AppArmor", "{ userns, }"},
		{unix.EPERM, files{appArmor: "1\n", "self/status": filtered}, "seccomp filter", "seccomp=unconfined"},
		{unix.EPERM, files{appArmor: "0\n"}, "chroot", "dmesg"},
		{unix.EINVAL, nil, "built without", "CONFIG_USER_NS"},
		{unix.ENOMEM, files{appArmor: "1\n"}, "cannot start init", "cordon doctor"},
	} {
		root := t.TempDir()
		for name, text := range c.proc {
			path := filepath.Join(root, "proc", name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got := explainNamespaces(c.err, root); !strings.Contains(got.Error(), c.cause) ||
			!strings.Contains(fault.Fix(got), c.fix) {
			t.Errorf("%v with %v: %v; fix: %s", c.err, c.proc, got, fault.Fix(got))
		}
	}
}

func TestAppArmorFixIsTheProgramsOwn(t *testing.T) {
	names := map[string]bool{}
	for program, pattern := range map[string]string{
		"/opt/a/cordon":    "/opt/a/cordon",
		"/opt/a.cordon":    "/opt/a.cordon",
		"/opt/b/cordon":    "/opt/b/cordon",
		`/it's "é"/*{a}\n`: `/it\x27s\x20\x22\xc3\xa9\x22/\x2a\x7ba\x7d\x5cn`,
	} {
		// This sudo shows its arguments and its input, and runs nothing.
		out, err := exec.Command("sh", "-c", `sudo() { echo "$@"; cat; }; `+appArmorFix(program)).Output()
		if err != nil {
			t.Fatal(err)
		}
		file := strings.Fields(string(out))[1]
		name := strings.TrimPrefix(file, "/etc/apparmor.d/")
		want := "tee " + file + "\nabi <abi/4.0>, profile " + name + ` "` + pattern + `" flags=(unconfined) { userns, }` + "\napparmor_parser -r " + file + "\n"
		if string(out) != want || names[name] {
			t.Errorf("%s, after %v:\n%s", program, names, out)
		}
		names[name] = true
	}
}
