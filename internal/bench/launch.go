package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/plan"
)

var (
	cordon  = []string{"cordon", "run"}
	inPlace = []string{"cordon", "run", "-p", "container", "--engine", "landlock"}
	nothing = []string{"--", "true"}
)

// equivalent returns bubblewrap's command line with all that cordon's default profile mounts: the system folders,
// temporary folders, a private home with two settings files, the workspace and a read-only .git.
func (s *scene) equivalent() ([]string, error) {
	same := strings.Fields("bwrap --unshare-all --die-with-parent --new-session --dev /dev --proc /proc --dir /run")
	for _, dir := range plan.SystemFolders {
		if target, err := os.Readlink(dir); err == nil {
			same = append(same, "--symlink", target, dir)
		} else if _, err := os.Stat(dir); err == nil {
			same = append(same, "--ro-bind", dir, dir)
		}
	}
	private := s.dir + "/private"
	same = append(same, "--tmpfs", "/tmp", "--tmpfs", "/var/tmp", "--tmpfs", "/dev/shm", "--bind", private, s.home,
		"--bind", s.workspace, s.workspace)
	for _, shown := range []string{s.workspace + "/.git", s.home + "/.gitconfig", s.home + "/.npmrc", s.dir + "/bin"} {
		same = append(same, "--ro-bind", shown, shown)
	}
	return append(same, "--remount-ro", "/"), s.shell(s.dir, "mkdir -p "+private)
}

// launch times a command that does nothing. bubblewrap runs twice: with the
// bare mounts, and with what cordon's default profile mounts.
func launch(s *scene) error {
	same, err := s.equivalent()
	if err != nil {
		return err
	}
	t, err := s.race(300, s.in(cordon, nothing), s.in(same, nothing), s.in(s.bubblewrap(), nothing), s.in(inPlace, nothing))
	if err != nil {
		return err
	}
	row("true: cordon / bubblewrap with equivalent mounts", t[0], t[1], "ms", "goal: at most 1, toward 0.6")
	row("true: cordon / bubblewrap with only root, workspace and 30 masks", t[0], t[2], "ms", "goal: at most 1.1")
	row("true: the landlock engine / a default launch", t[3], t[0], "ms", "")

	if err := s.shell(s.home, "mkdir -p .cache/go-build go/pkg .npm; cd workspace; cordon -- touch ~/.npm/warm"); err != nil {
		return err
	}
	defer func() { _ = s.shell(s.home, "rm -r .cache go .npm") }()
	for _, name := range []string{".cache/go-build", "go/pkg", ".npm"} {
		same = append(same, "--overlay-src", s.home+"/"+name, "--tmp-overlay", s.home+"/"+name)
	}
	if t, err = s.race(200, s.in(cordon, nothing), s.in(same, nothing), s.in(s.bubblewrap(), nothing)); err != nil {
		return err
	}
	row("with three warm caches: cordon / bubblewrap with equivalent mounts", t[0], t[1], "ms", "goal: at most 1, toward 0.6")
	row("with three warm caches: cordon / bubblewrap with only those masks", t[0], t[2], "ms", "")
	return nil
}

// layers shows where a launch's time goes, by commands that each do more of its work.
func layers(s *scene) error {
	whats := []string{"true alone", "cordon --version", "cordon with no wall", "a default launch", "cordon-bwrap, 30 masks"}
	t, err := s.race(300, s.in([]string{"true"}), s.in([]string{"cordon", "--version"}), s.in(cordon, []string{"-p", "danger-full-access"}, nothing),
		s.in(cordon, nothing), s.in([]string{s.dir + "/bin/cordon-bwrap"}, s.bubblewrap()[1:], nothing))
	for i := range t {
		fact("the layers of a launch: "+whats[i], fmt.Sprintf("%.2f ms", t[i]), "")
	}
	return err
}

// reads grants paths in /tmp, so that cordon must mount each of them too.
func reads(s *scene) error {
	dir, err := os.MkdirTemp("/tmp", "cordon-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	err = os.Chmod(dir, 0o755)
	var ours, theirs []string
	for i := range 300 {
		path := dir + "/" + strconv.Itoa(i)
		err = errors.Join(err, os.Mkdir(path, 0o755))
		ours, theirs = append(ours, "--read", path), append(theirs, "--ro-bind", path, path)
	}
	if err != nil {
		return err
	}
	t, err := s.race(30, s.in(cordon, ours, nothing), s.in(s.bubblewrap(), theirs, nothing))
	if err == nil {
		row("true with 300 read paths: bubblewrap / cordon", t[1], t[0], "ms", "goal: at least 10")
	}
	return err
}

func size(s *scene) error {
	if err := s.shell(s.home, `mkdir large; cd large; git init -q
		for d in $(seq 300); do mkdir $d; (cd $d; seq 1000 | xargs touch); done; git add .; sync -f .`); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(s.home + "/large") }()
	small := s.in(cordon, nothing)
	edit := []string{"-c", "echo x >>edited"}
	plain, undoable := s.in(cordon, edit), s.in(cordon, []string{"--undoable"}, edit)
	t, err := s.race(150, contender{dir: s.home + "/large", args: small.args}, small, contender{dir: s.home + "/large", args: undoable.args}, undoable, plain)
	if err != nil {
		return err
	}
	row("true in a repository of 300,000 files / of 10", t[0], t[1], "ms", "goal: the same")
	row("an undoable edit of one file, among 300,000 / among 10", t[2], t[3], "ms", "goal: the same")
	row("an undoable edit of one file / a plain one", t[3], t[4], "ms", "goal: at most 3")
	return nil
}

// compile builds a program, and the standard library under it, from nothing.
var compile = strings.Fields("go build -a -buildvcs=false")

// goProgram puts something to compile in the workspace, and fills the host's cache.
func (s *scene) goProgram() (remove func(), err error) {
	remove = func() { _ = s.shell(s.home, "rm -r .cache workspace/m workspace/go.mod workspace/main.go") }
	return remove, s.shell(s.workspace, `printf 'module m\ngo 1.24\n' >go.mod
		printf 'package main\nimport "fmt"\nfunc main() { fmt.Println() }\n' >main.go; go build -buildvcs=false`)
}

func build(s *scene) error {
	remove, err := s.goProgram()
	if err != nil {
		return err
	}
	defer remove()
	t, err := s.race(9, s.in(cordon, compile), s.in(compile))
	if err == nil {
		row("go build -a: inside / outside", t[0], t[1], "ms", "goal: at most 1.05")
	}
	return err
}

// memory adds up the proportional set sizes of the supervisor and init.
func memory(s *scene) error {
	cmd := s.command(s.workspace, "cordon", "run", "-c", "echo; read -r line || true")
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	_, err := bufio.NewReader(stdout).ReadString('\n')
	total, found := 0, 0
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is well formed
	for _, status := range statuses {
		if field(status, "Pid:") == cmd.Process.Pid || field(status, "PPid:") == cmd.Process.Pid {
			total, found = total+field(filepath.Dir(status)+"/smaps_rollup", "Pss:"), found+1
		}
	}
	if err := errors.Join(err, stdin.Close(), cmd.Wait()); err != nil {
		return err
	}
	if found != 2 {
		return fmt.Errorf("found %d processes, not the supervisor and init", found)
	}
	fact("an idle sandbox, supervisor and init (PSS)", fmt.Sprintf("%.1f MB", float64(total)*1024/1e6), "goal: under 15")
	return nil
}

func field(file, name string) (value int) {
	data, _ := os.ReadFile(file) // a process that has ended has no fields
	if _, rest, ok := strings.Cut(string(data), "\n"+name); ok {
		value, _ = strconv.Atoi(strings.Fields(rest)[0])
	}
	return value
}

// crowd keeps all its sandboxes alive until the last has started.
func crowd(s *scene) error {
	const count = 200
	release, hold, err := os.Pipe()
	if err != nil {
		return err
	}
	var started []*exec.Cmd
	var outputs []*bufio.Reader
	for range count {
		cmd := s.command(s.workspace, "cordon", "run", "-c", "echo; read -r line || true")
		cmd.Stdin, cmd.Stderr = release, os.Stderr
		if stdout, err := cmd.StdoutPipe(); err == nil && cmd.Start() == nil {
			started, outputs = append(started, cmd), append(outputs, bufio.NewReader(stdout))
		}
	}
	for _, stdout := range outputs {
		_, _ = stdout.ReadString('\n') // Wait tells if it failed
	}
	err = errors.Join(hold.Close(), release.Close())
	succeeded := 0
	for _, cmd := range started {
		if cmd.Wait() == nil {
			succeeded++
		}
	}
	fact("launches at once in one workspace that succeed", fmt.Sprint(succeeded, " of ", count), "goal: all")
	return err
}
