//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// fileCalls is a setting in which e2e/filecalls runs twice: under the broker, and with the kernel making its calls.
type fileCalls struct {
	*world
	program string
	// workspace belongs to owner. folder is where the calls are made, if not there.
	workspace, folder string
	owner             int
	// brokerFlags are for the brokered run alone.
	flags, brokerFlags []string
	inSession          bool
	// inPlace gives the brokered run the landlock engine.
	inPlace bool
}

// TestRandomFileCallsAgreeWithTheKernel tries more sequences in each setting with CORDON_SEEDS=N.
func TestRandomFileCallsAgreeWithTheKernel(t *testing.T) {
	t.Parallel()
	settings := []struct {
		name    string
		prepare func(c *fileCalls)
	}{
		{"workspace", func(*fileCalls) {}},
		{"tmp", func(c *fileCalls) { c.folder = "/tmp/calls" }},
		{"workspace-below-tmp", func(c *fileCalls) { c.workspace = c.folderInTmp() }},
		{"tmp-above-workspace", func(c *fileCalls) { c.workspace, c.folder = c.folderInTmp(), "/tmp/calls" }},
		{"dot-folder", func(c *fileCalls) { c.folder = c.path("~/.java/calls") }},
		{"xdg-folder", func(c *fileCalls) { c.folder = c.path("~/.cache/calls") }},
		{"session", func(c *fileCalls) { c.inSession = true }},
		{"image", (*fileCalls).useImage},
		{"32-bit", func(c *fileCalls) {
			if runtime.GOARCH == "amd64" { // few arm64 processors run 32-bit programs
				c.program = bin + "/386/filecalls"
			}
		}},
		{"another-users-workspace", func(c *fileCalls) {
			if c.uid == 0 {
				c.workspace, c.owner = newWorld(c.t, otherID).ws, otherID
			}
		}},
		{"undoable", func(c *fileCalls) {
			if c.uid == 0 { // an ordinary user's journal refuses to change a file below a folder that it cannot search
				c.brokerFlags = []string{"--undoable"}
			}
		}},
		{"reported", func(c *fileCalls) { c.brokerFlags = []string{"--report", c.path("~/report.json")} }},
		{"landlock-engine", (*fileCalls).useLandlockEngine},
		{"landlock-engine-tmp", func(c *fileCalls) {
			c.useLandlockEngine()
			c.unshareMounts()
			c.tmpfsAt("/tmp") // as the other run's is
			c.folder = "/tmp/calls"
		}},
		{"landlock-engine-hidden-file", func(c *fileCalls) {
			c.useLandlockEngine()
			c.write(".env", "")
			c.flags = append(c.flags, "--hide", ".env", "--env", "FILECALLS_KERNEL=601") // there is no openat2
		}},
	}
	seeds, _ := strconv.Atoi(os.Getenv("CORDON_SEEDS"))
	seeds = max(seeds, 6)
	for i, setting := range settings {
		t.Run(setting.name, func(t *testing.T) {
			asEach(t, func(w *world) {
				c := &fileCalls{world: w, program: bin + "/filecalls", workspace: w.ws, owner: w.uid}
				w.host("mkdir ~/fixed; cd ~/fixed; mkdir d; touch a d/a; ln -s a l; ln -s d m")
				w.letSee("~/fixed")
				setting.prepare(c)
				first := (2*i + min(w.uid, 1)) * seeds
				c.compare(c.run("watched", first, first+seeds-1), c.run("broker", first, first+seeds-1))
			})
		})
	}
}

func (c *fileCalls) useImage() {
	c.importRoot("tiny")
	fixed := c.path("~/fixed")
	c.flags = []string{"--image", "tiny", "--mount", bin + ":" + bin, "--mount", fixed + ":" + fixed}
}

// useLandlockEngine does without Docker's filter, which would refuse some of the calls.
func (c *fileCalls) useLandlockEngine() {
	c.inPlace, c.brokerFlags = true, append(waiving(inPlaceWaivers...), "--engine", "landlock")
	if c.uid == 0 {
		c.brokerFlags = append(c.brokerFlags, "--undoable")
	}
	c.flags = []string{"--env", "FILECALLS_ROOT=" + c.path("~/fixed") + "/"}
	if landlockABI < landlock.IoctlABI { // there is no openat2, and no open for ioctls alone
		c.flags = append(c.flags, "--env", "FILECALLS_KERNEL=601", "--env", "FILECALLS_NO_IOCTL_OPENS=1")
	}
}

func (c *fileCalls) folderInTmp() string {
	dir, err := os.MkdirTemp("/tmp", "cordon-e2e-")
	c.must(err, os.Chown(dir, c.uid, c.uid))
	c.t.Cleanup(func() { c.must(os.RemoveAll(dir)) })
	return dir
}

// run returns what each seed's calls have printed. Its folders are deep enough for ".." to stay among them.
func (c *fileCalls) run(writes string, first, last int) []string {
	c.t.Helper()
	folder := c.folder
	if folder == "" {
		folder = c.workspace + "/calls"
		for seed := first; seed <= last; seed++ {
			c.makeForeignFiles(fmt.Sprint(folder, "/", seed, "/x/y/z/theirs"))
		}
		defer func() { c.must(os.RemoveAll(folder)) }()
	}
	defer c.host("cordon cache clean --all") // the private home lasts
	// Cordon's own umask is never to show.
	args := []string{"sh", "-c", `umask 027; exec "$@"`, "sh", "cordon", "run", "--writes", writes, "-w", c.workspace}
	if c.inSession {
		args = append(args, c.namedSession(writes).flags()...)
	}
	if writes == "broker" {
		args = append(args, c.brokerFlags...)
	}
	program := []string{"--", c.program, folder, c.path("~/fixed"), strconv.Itoa(first), strconv.Itoa(last)}
	o := c.exec(slices.Concat(args, c.flags, program)...)
	// A user namespace shows the strangers as nobody.
	printed := strings.Split(strings.NewReplacer("=4444:4444", "=65534:65534", "=4445:4445", "=65534:65534").Replace(o.stdout), "\nseed ")
	o.stdout = o.stdout[max(0, len(o.stdout)-2000):]
	o.exits(0).check(printed[0] == fmt.Sprint("brokered: ", writes == "broker"), "--writes "+writes+" to hold")
	o.check(len(printed) == last-first+2, "every seed")
	return printed[1:]
}

// makeForeignFiles makes a sticky folder in which anybody may write, with files that are not the command's.
func (c *fileCalls) makeForeignFiles(dir string) {
	const stranger = 4444
	owner := *c.world
	owner.uid = c.owner
	owner.mkdir(dir)
	c.must(os.Chown(dir, stranger+1, stranger+1), unix.Chmod(dir, 0o1777), os.Symlink("../a", dir+"/l"))
	for name, mode := range map[string]uint32{"a": 0o666, "b": 0o644, "p": unix.S_IFIFO | 0o666} {
		c.must(unix.Mknod(dir+"/"+name, mode, 0), unix.Chmod(dir+"/"+name, mode))
	}
	for _, name := range []string{"a", "b", "p", "l"} {
		c.must(os.Lchown(dir+"/"+name, stranger, stranger))
	}
}

// isRefusedInPlace reports whether a call has failed both times, with errors that may differ under the landlock engine:
// which of two faults is found first, where a mount or a full table was one of them, and for a socket of the broker's own.
func isRefusedInPlace(kernel, broker string) bool {
	// A whiteout is a device, which a mount refuses to open and the host has no driver for.
	if strings.NewReplacer("ENXIO", "EACCES", unix.ENXIO.Error(), unix.EACCES.Error()).Replace(broker) == kernel {
		return true
	}
	call, want, _ := strings.Cut(kernel, ") = E")
	got, fails := strings.CutPrefix(broker, call+") = E")
	return fails && want != "" &&
		(want == "ROFS" || got == "ROFS" || want == "MFILE" || want == "XDEV" && got == "BUSY" || strings.HasPrefix(call, "bind("))
}

// compare reports the first difference of each seed.
func (c *fileCalls) compare(kernel, broker []string) {
	c.t.Helper()
	for i := range kernel {
		want, got := strings.Split(kernel[i], "\n"), strings.Split(broker[i], "\n")
		for at := range min(len(want), len(got)) {
			if want[at] != got[at] && (!c.inPlace || !isRefusedInPlace(want[at], got[at])) {
				c.t.Errorf("seed %s, line %d:\nkernel: %s\nbroker: %s", want[0], at, want[at], got[at])
				break
			}
		}
		if !strings.Contains(kernel[i], ") = ok") || !strings.Contains(kernel[i], "\nfile ") {
			c.t.Errorf("no call has worked, or no file is listed:\n%s", kernel[i])
		}
	}
}
