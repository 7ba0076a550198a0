//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

var bwrapSeeds = flag.Int("bwrap-seeds", 80, "how many random option lists to compare with bubblewrap, for each account")

// optionList is a random command line. What it can write is the test's own: it binds nothing else
// writably, and no destination or link leads into /dev or /proc, where the host's files show.
type optionList struct {
	*rand.Rand
	args []string
	// files are opened as descriptors 4, 5 and so on.
	files []string
	// top holds every destination; made are those so far.
	top, fixture string
	made         []string
	overlaid     bool
}

func (l *optionList) add(args ...string) { l.args = append(l.args, args...) }

func (l *optionList) oneOf(words string) string {
	choices := strings.Fields(words)
	return choices[l.IntN(len(choices))]
}

func (l *optionList) fd(name string) string {
	l.files = append(l.files, name)
	return strconv.Itoa(3 + len(l.files))
}

// target is nearly always named for its kind, so that most lists get as far as the command.
func (l *optionList) target(names string) string {
	if l.IntN(40) == 0 {
		names = "a b f g link up"
	}
	target := l.top + l.oneOf("/ / / / /a/ /b/ /c/ /a/b/ /c/sub/ /x/y/ //b/./ /c/../") + l.oneOf(names)
	if l.IntN(20) == 0 {
		target = l.top + l.oneOf("/link/ /up/ /a/inner/") + l.oneOf(names)
	}
	l.made = append(l.made, target)
	return target
}

func (l *optionList) dirTarget() string  { return l.target("a b c d e a/ d/.") }
func (l *optionList) fileTarget() string { return l.target("f g h") }

func (l *optionList) earlier() string {
	if len(l.made) == 0 {
		return l.top + "/"
	}
	return l.made[l.IntN(len(l.made))]
}

func (l *optionList) source(names string) string {
	return l.oneOf(l.fixture+"/ ./ ../fixture/") + l.oneOf(names)
}

func (l *optionList) maybePerms() {
	if l.IntN(3) == 0 {
		l.add("--perms", l.oneOf("0700 0750 0705 1777 0555 0644 2755 0"))
	}
}

func (l *optionList) addTreeOption() {
	const binds = "--bind --bind --bind-try --dev-bind --dev-bind-try --ro-bind --ro-bind-try"
	switch l.IntN(16) {
	case 0, 1, 2:
		l.add(l.oneOf(binds), l.source("one two one/sub to-one"), l.dirTarget())
	case 3:
		l.add(l.oneOf(binds), l.source("data one/f to-one/f"), l.fileTarget())
	case 4:
		l.add(l.oneOf("--bind-try --ro-bind-try --dev-bind-try"), l.source("missing dangling"), l.top+"/never/made")
	case 5:
		l.add(l.oneOf("--bind-fd --ro-bind-fd"), l.fd("two"), l.dirTarget())
	case 6, 7:
		l.maybePerms()
		if l.IntN(3) == 0 {
			l.add("--size", l.oneOf("4096 100000 1048576"))
		}
		l.add("--tmpfs", l.dirTarget())
	case 8:
		l.maybePerms()
		l.add("--dir", l.dirTarget())
	case 9, 10:
		l.maybePerms()
		l.add(l.oneOf("--file --bind-data --ro-bind-data"), l.fd("data"), l.fileTarget())
	case 11:
		l.add("--dir", l.top+"/a", "--symlink", l.oneOf("a ./a "+l.top+"/a ../../../../../.."+l.top+"/a"),
			l.top+l.oneOf("/link /up"))
	case 12:
		l.add("--chmod", l.oneOf("0700 0755 1777 0500"), l.earlier())
	case 13:
		if l.IntN(2) == 0 {
			l.add(l.oneOf("--tmpfs --tmpfs --dir"), l.dirTarget())
		}
		l.add("--remount-ro", l.earlier())
	case 14:
		l.add("--overlay-src", l.source("lower"), "--overlay-src", l.source("middle"),
			l.oneOf("--tmp-overlay --ro-overlay"), l.dirTarget())
	case 15:
		if !l.overlaid {
			l.overlaid = true
			l.add("--overlay-src", l.source("lower"), "--overlay", l.source("upper"), l.source("work"), l.dirTarget())
		}
	}
}

func (l *optionList) addProcessOption() {
	switch l.IntN(16) {
	case 0, 1, 2, 3:
		l.add(l.oneOf(`--unshare-user --unshare-user-try --unshare-ipc --unshare-pid --unshare-pid --unshare-net --unshare-uts --unshare-cgroup
			--unshare-cgroup-try --unshare-all --share-net --new-session --die-with-parent --clearenv --level-prefix --not-a-security-boundary`))
	case 4:
		l.add("--unshare-user", l.oneOf("--uid --gid"), l.oneOf("0 7 4242"))
	case 5:
		l.add("--unshare-uts", "--hostname", l.oneOf("box other.test"))
	case 6:
		l.add("--setenv", l.oneOf("A B HOME PWD LANG"), l.oneOf("1 two=2 /usr"))
	case 7:
		l.add("--unsetenv", l.oneOf("A HOME PWD TERM"))
	case 8:
		l.add("--chdir", l.oneOf("/ /usr usr/bin "+l.earlier()))
	case 9:
		l.add(l.oneOf("--cap-add --cap-drop"), l.oneOf("CAP_CHOWN cap_dac_override CAP_SYS_ADMIN CAP_KILL"))
	case 10:
		// If root lacks a capability that is asked for, bubblewrap ignores every --cap-drop.
		l.add(strings.Split(l.oneOf("--cap-drop,ALL --unshare-user,--cap-add,ALL"), ",")...)
	case 11:
		l.add(strings.Split(l.oneOf(
			"--unshare-pid,--as-pid-1 --unshare-user,--disable-userns --argv0,renamed --lock-file,/probe"), ",")...)
	case 12:
		l.add(l.oneOf("--sync-fd --block-fd"), l.fd("data"))
	case 13:
		l.add("--add-seccomp-fd", l.fd("allow.bpf"))
	case 14:
		l.add("--args", l.fd("args"))
	case 15:
		l.fd("data") // which only the command uses
	}
}

func randomOptions(w *world, seed int) *optionList {
	l := &optionList{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), fixture: w.path("fixture")}
	if l.IntN(3) == 0 {
		l.top = w.ws + "/top"
		l.add("--ro-bind", "/", "/", "--tmpfs", l.top)
	} else {
		if l.IntN(4) == 0 {
			l.add("--dir", "/covered", "--tmpfs", "/")
		}
		l.add("--ro-bind", "/usr", "/usr", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64")
	}
	l.add("--ro-bind", bin+"/probe", l.top+"/probe")
	for range 1 + l.IntN(8) {
		l.addTreeOption()
		if l.IntN(3) > 0 {
			l.addProcessOption()
		}
	}
	for _, extra := range [][]string{
		{"--proc", "/proc"}, {"--dev", "/dev"}, {"--unshare-ipc", "--mqueue", l.top + "/queues"},
	} {
		if l.IntN(2) == 0 {
			l.add(extra...)
		}
	}
	for i, word := range l.args {
		if word == "--lock-file" {
			l.args[i+1] = l.top + "/probe"
		}
	}
	return l
}

// run starts from a fresh fixture, and tells what the command saw and what became of the fixture.
func (l *optionList) run(w *world, bwrap string, status int, namespaces string) (outcome, string) {
	w.must(os.RemoveAll(l.fixture))
	for name, text := range map[string]string{
		"data": "data", "one/f": "one", "one/sub/g": "sub", "two/b/h": "two",
		"lower/f": "lower", "lower/a/g": "lower", "middle/f": "middle",
		"allow.bpf": allowOnly(), "args": "--setenv\x00FROM\x00a file\x00--unshare-uts\x00",
	} {
		w.write("fixture/"+name, text)
	}
	w.mkdir("fixture/upper")
	w.mkdir("fixture/work")
	w.must(os.Symlink("one", l.fixture+"/to-one"),
		os.Symlink("missing", l.fixture+"/dangling"), os.Symlink("sub", l.fixture+"/one/inner"))
	cmd := w.command(slices.Concat([]string{bwrap}, l.args,
		[]string{l.top + "/probe", "describe", strconv.Itoa(status), l.top + "/", namespaces})...)
	cmd.Dir = l.fixture
	for _, name := range append([]string{"/proc"}, l.files...) {
		if name != "/proc" {
			name = l.fixture + "/" + name
		}
		file, err := os.Open(name)
		w.must(err)
		defer func() { _ = file.Close() }()
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	o := w.start(cmd).wait()
	return o, fmt.Sprintf("exit %d\n%s%s\non the host:\n%s", o.code, o.stdout,
		withoutInternalDetail(o.stderr), w.exec("probe", "list-tree", l.fixture).stdout)
}

func TestBwrapAgreesWithBubblewrapOnRandomOptions(t *testing.T) {
	asEach(t, func(w *world) {
		judge, ours := w.bubblewraps()
		w.mkdir("top")
		namespaces := w.host("readlink /proc/self/ns/*").stdout
		ran := 0
		for seed := range *bwrapSeeds {
			l, status := randomOptions(w, seed), 2+seed%100
			o, want := l.run(w, judge, status, namespaces)
			// It cannot find the mount of a --bind-data again, where cordon-bwrap does what was asked.
			if strings.Contains(o.stderr, ` (deleted)" in mount table`) {
				continue
			}
			if _, got := l.run(w, ours, status, namespaces); got != want {
				w.t.Errorf("seed %d: %s\n%s", seed, strings.Join(l.args, " "),
					udiff.Unified("bubblewrap", "cordon-bwrap", want, got))
			}
			if o.code == status {
				ran++
			}
		}
		w.t.Logf("%d of %d lists reached the command", ran, *bwrapSeeds)
		if ran < *bwrapSeeds/2 {
			w.t.Error("that is too few to compare")
		}
	})
}
