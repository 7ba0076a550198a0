package transfer

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cordon/cordon/internal/fsat"
)

// scene has the folders box, which a sandbox wrote, and host, which is the current one. secret lies beside them.
type scene struct {
	t        *testing.T
	box      *Folder
	warnings []string
}

func newScene(t *testing.T, script string) *scene {
	t.Chdir(t.TempDir())
	s := &scene{t: t}
	s.sh("mkdir box host; echo secret >secret; cd box; " + script)
	root, err := fsat.Host.Sub("box")
	s.must(err)
	t.Cleanup(root.Close)
	s.box = Within(root, "")
	t.Chdir("host")
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) sh(script string) string {
	s.t.Helper()
	out, err := exec.Command("sh", "-ec", "umask 022; export LC_ALL=C; "+script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (s *scene) prints(script, want string) {
	s.t.Helper()
	if got := s.sh(script); got != want {
		s.t.Errorf("%s printed %q, not %q", script, got, want)
	}
}

func (s *scene) copy(from, to string, outwards bool) error {
	c := Copier{Context: s.t.Context(), Hostile: outwards, Warn: func(err error) { s.warnings = append(s.warnings, err.Error()) }}
	host, err := OnHost(map[bool]string{true: to, false: from}[outwards])
	if err != nil {
		return err
	}
	defer host.Close()
	if outwards {
		return c.Copy(Place{s.box, from}, Place{host, to})
	}
	return c.Copy(Place{host, from}, Place{s.box, to})
}

func (s *scene) out(from, to string) error { return s.copy(from, to, true) }
func (s *scene) in(from, to string) error  { return s.copy(from, to, false) }

func (s *scene) fails(err error, text string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.t.Errorf("got %v, and not %q", err, text)
	}
}

func TestNamesAreReadAsCpReadsThem(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"d/f", "g", "./g"},
		{"d/f", ".", "./f"},
		{"d/f", "old", "./old/f"},
		{"d/f", "old//", "./old/f"},
		{"d/f", "new/", "./new/f"},
		{"d/f", "old/..", "./f"},
		{"d", "new", "./new/f"},
		{"d/", "new/", "./new/f"},
		{"d", "old", "./old/d/f"},
		{"d/.", "old", "./old/f"},
		{".", "./old/", "./old/d/f"},
	} {
		t.Run(c.from+" "+c.to, func(t *testing.T) {
			s := newScene(t, "mkdir d ../host/old; echo 1 >d/f")
			s.must(s.out(c.from, c.to))
			s.prints("find . -type f", c.want)
		})
	}
}

func TestWhatComesOutIsHarmless(t *testing.T) {
	s := newScene(t, `mkdir -p d/sub d/empty; cd d; echo 1 >run; chmod 6755 run; chmod 3755 sub; mkfifo fifo
		ln -s run same; ln -s ../run sub/up; ln -s . dot; ln -s dot/.. chain; ln -s ../../secret out; ln -s /etc/passwd absolute
		echo 2 >"$(printf 'a\nb\377')"; truncate -s 100G sparse`)
	s.must(s.out("d", "d"))
	s.prints("find d -type l | sort", "d/dot d/same d/sub/up")
	s.prints("find d -perm /7000 -o -type p; cat d/sub/up d/a?b*; test -x d/run; test -d d/empty; stat -c '%s %b' d/sparse", "1 2 107374182400 0")
	if len(s.warnings) != 4 {
		t.Errorf("warned of %q", s.warnings)
	}
	// A second copy keeps the links of the first. A new one could name a file of the user's there.
	s.warnings = nil
	s.sh("echo mine >d/mine; ln -s mine ../box/d/result")
	s.fails(s.out("d", "."), "cannot copy d/result")
	s.prints("find d -type l | sort", "d/dot d/same d/sub/up")
	if len(s.warnings) != 4 {
		t.Errorf("warned of %q", s.warnings)
	}
	s.fails(s.out("d/fifo", "x"), "neither a regular file")
}

func TestNoLinkLeadsOut(t *testing.T) {
	s := newScene(t, `echo 1 >f; ln -s f within; ln -s ../secret out; ln -s "$PWD/../secret" absolute; ln -s .. up; mkdir -p d/sub; echo 2 >d/sub/secret`)
	s.must(s.out("within", "f"))
	for _, name := range []string{"out", "absolute", "up/secret", "../secret"} {
		s.fails(s.out(name, "got"), "leads out")
	}
	s.fails(s.in("f", "up/secret"), "leads out")
	s.must(s.in("f", "out"))

	s.sh("ln -s ../secret planted; mkdir d; ln -s ../.. d/sub")
	s.fails(s.in("planted", "got"), "is a link")
	s.fails(s.out("f", "planted"), "is a link")
	s.fails(s.out("d", "."), "d/sub")
	s.must(s.in("d", "copied"))
	s.prints("cat ../secret ../box/out; readlink ../box/copied/sub; test ! -e got", "secret 1 ../..")
}

func TestAFailedCopyLeavesTheOldFileWhole(t *testing.T) {
	s := newScene(t, "echo old >f; chmod 600 f; mkfifo ../host/fifo")
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("broken")))
	s.fails(Write(t.Context(), Place{s.box, "f"}, broken), "broken")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	s.fails(Write(ended, Place{s.box, "f"}, strings.NewReader("new")), "canceled")
	s.prints("ls -A ../box; cat ../box/f", "f old")
	s.must(Write(t.Context(), Place{s.box, "f"}, strings.NewReader("new")))
	s.prints("stat -c %a ../box/f; cat ../box/f", "600 new")
	s.fails(s.out("f", "fifo"), "neither a regular file")
}

func TestNestingIsBounded(t *testing.T) {
	s := newScene(t, "mkdir f")
	s.must(os.MkdirAll("../box/"+strings.Repeat("d/", maxDepth+1), 0o755))
	s.must(s.out("d", "fits"))
	s.must(os.Mkdir("../box/"+strings.Repeat("d/", maxDepth+2), 0o755))
	s.fails(s.out("d", "deep"), "nested more than")
	s.fails(s.out("f", "../box/f/self"), "into itself")
}
