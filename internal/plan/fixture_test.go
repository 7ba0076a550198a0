package plan_test

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/profiles"
)

const (
	fixtureHome = "/home/me"
	fixtureUID  = 1000
	imageID     = "0000000000000000000000000000000000000000000000000000000000000001"
)

// fixtureFiles are the files of the machine, with their contents. A name that ends in / is a folder,
// and contents that start with -> make a link. $T is fixture.top.
var fixtureFiles = map[string]string{
	"/bin":                 "-> usr/bin",
	"/usr/bin/cordon":      "",
	"/dev/null":            "",
	"/etc/hosts":           "127.0.0.1 localhost box\n",
	"/etc/passwd":          "root:x:0:0::/root:/bin/sh\nme:x:1000:1000::/home/me:/bin/sh\n",
	"/etc/resolv.conf":     "nameserver 192.0.2.1\n",
	"/etc/shadow":          "",
	"/proc/net/unix":       "",
	"/proc/self/mountinfo": "1 1 8:1 / / rw - ext4 /dev/sda1 rw\n",
	"/proc/sys/":           "",
	"/run/":                "",
	"/sys/firmware/":       "",
	"/sys/fs/cgroup/":      "",
	"/var/tmp/":            "",

	"/home/me/.bashrc":          "",
	"/home/me/.cache/go-build/": "",
	"/home/me/.ssh/key":         "",
	"/home/me/lib/.envrc":       "",
	"/home/me/lib/code":         "",
	"/home/me/lib/key":          "-> ../.ssh/key",
	"/home/me/notes":            "",

	"$T/other/file":            "",
	"$T/project/.env":          "",
	"$T/project/.git/HEAD":     "ref: refs/heads/main\n",
	"$T/project/.git/config":   "",
	"$T/project/.git/hooks/":   "",
	"$T/project/.git/objects/": "",
	"$T/project/.git/refs/":    "",
	"$T/project/.vscode/":      "",
	"$T/project/src/key.pem":   "",
	"$T/project/src/main.go":   "",
	"$T/runtime":               "",

	"$T/state/images/names/base":                 `{"version": 1, "name": "base", "digest": "sha256:` + imageID + `"}`,
	"$T/state/images/roots/" + imageID + "/etc/": "",
}

// fixture is a small machine, the same wherever and by whomever the tests are run.
type fixture struct {
	// top has the same path in the fixture as outside it, since packages git and images read the real file system.
	top string
	// root holds all else.
	root string
}

func newFixture(t testing.TB) *fixture {
	top, err := os.MkdirTemp("/tmp", "cordon-plan-") //nolint:usetesting // the depth of $TMPDIR would show in the plans
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(top)) })
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f := &fixture{top: top, root: root}
	must(t, os.MkdirAll(root+top, 0o755))
	for name, content := range fixtureFiles {
		f.create(t, name, content)
	}
	t.Setenv("XDG_CONFIG_HOME", "")
	plan.UseMachine(t, f)
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) expand(text string) string { return strings.ReplaceAll(text, "$T", f.top) }

func (f *fixture) create(t testing.TB, name, content string) {
	file := f.real(f.expand(name))
	must(t, os.MkdirAll(path.Dir(file), 0o755))
	if target, isLink := strings.CutPrefix(content, "-> "); isLink {
		must(t, os.Symlink(target, file))
	} else if !strings.HasSuffix(file, "/") {
		must(t, os.WriteFile(file, []byte(content), 0o755))
	}
}

// load returns the profile and the host of a run by the ordinary user. flags are NAME=VALUE, with spaces between.
func (f *fixture) load(t testing.TB, name, flags string) (*profiles.Profile, plan.Host) {
	t.Helper()
	workspace := f.top + "/project"
	host := plan.Host{
		Workspace: workspace, Dir: workspace, Home: fixtureHome, UID: fixtureUID, GID: fixtureUID, LandlockABI: 9,
		Env:       []string{"HOME=" + fixtureHome, "PATH=/usr/bin", "EDITOR=vi", "API_TOKEN=x"},
		StatePath: f.top + "/state", RunID: "RUN", Programs: []string{"/usr/bin/cordon"},
	}
	request := profiles.Request{Profile: name, Workspace: workspace, Home: fixtureHome, NoProject: true}
	for flag := range strings.FieldsSeq(f.expand(flags)) {
		name, value, _ := strings.Cut(flag, "=")
		request.Flags = append(request.Flags, profiles.Flag{Name: name, Value: value})
	}
	profile, err := profiles.Load(request)
	must(t, err)
	profile.Runtimes = map[string]string{"runc": f.top + "/runtime", "crun": f.top + "/runtime", "runsc": f.top + "/runtime"}
	return profile, host
}

func (f *fixture) real(name string) string {
	if fsat.Within(name, f.top) {
		return name
	}
	return f.root + name
}

func (f *fixture) isUsers(name string) bool {
	return fsat.Within(name, f.top) || fsat.Within(name, fixtureHome)
}

func (f *fixture) Stat(name string) (fsat.Info, error) {
	info, err := fsat.Host.Stat(f.real(name))
	if err != nil {
		return info, err
	}
	info.UID, info.GID, info.Mode = 0, 0, info.Type()|0o755
	if f.isUsers(name) {
		info.UID, info.GID = fixtureUID, fixtureUID
	}
	return info, nil
}

func (f *fixture) Access(name string, mode uint32) error {
	err := unix.Access(f.real(name), unix.F_OK)
	if err == nil && mode&unix.W_OK != 0 && !f.isUsers(name) && name != "/dev/null" {
		return unix.EACCES
	}
	return err
}

func (f *fixture) ListPath(name string, limit int) ([]fsat.Entry, error) {
	entries, err := fsat.Host.ListPath(f.real(name), limit)
	slices.SortFunc(entries, func(a, b fsat.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func (f *fixture) Readlink(name string) (string, error) { return fsat.Host.Readlink(f.real(name)) }

func (f *fixture) ReadFile(name string, limit int64) ([]byte, error) {
	return fsat.Host.ReadFile(f.real(name), limit)
}

func (f *fixture) Peek(name string, n int64) ([]byte, fsat.Info, error) {
	return fsat.Host.Peek(f.real(name), n)
}

func (f *fixture) ReadSystemFile(name string) ([]byte, error) { return os.ReadFile(f.real(name)) }

// Glob serves ssh's includes and the GPU's nodes, of which the fixture has none.
func (f *fixture) Glob(string) []string { return nil }

func (f *fixture) Hostname() string { return "box" }

func (f *fixture) Names(name string) fsat.Names { return fsat.Host.Names(f.real(name)) }
