//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestCheckAgreesWithTheKernel tries random trees, links, rules and profiles.
// CORDON_SEEDS=FIRST-LAST chooses the seeds. Root runs every third.
func TestCheckAgreesWithTheKernel(t *testing.T) {
	t.Parallel()
	first, last := 1, 15
	if seeds := os.Getenv("CORDON_SEEDS"); seeds != "" {
		if _, err := fmt.Sscanf(seeds, "%d-%d", &first, &last); err != nil {
			t.Fatalf("CORDON_SEEDS must be FIRST-LAST: %v", err)
		}
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := randomCase{world: newWorld(t, min(seed%3, 1)*userID), Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			s.makeTree()
			s.chooseRules()
			// A link can make the workspace itself a credential.
			if s.cordon(slices.Concat([]string{"check"}, s.flags, []string{"read", "/"})...).code == 125 {
				s.inside("true", s.flags...).refuses("")
				return
			}
			s.compare()
		})
	}
}

// randomCase is one random case.
type randomCase struct {
	*world
	*rand.Rand
	dirs, paths, flags []string
	// ruled are the paths that the flags name, as the command would spell them.
	ruled []string
	// planted is what the tree holds before any run.
	planted map[string]bool
}

func (s *randomCase) pick(from ...string) string { return from[s.IntN(len(from))] }

func (s *randomCase) freshPath() string {
	return s.pick(s.dirs...) + "/" +
		s.pick("a", "b", "c", "d", "a", "b", ".env", "k.pem", ".envrc", ".vscode", ".ssh", ".netrc", ".bashrc")
}

func (s *randomCase) makeTree() {
	s.dirs = []string{s.ws, s.ws, s.home, s.home + "/lib", s.dir + "/out", s.dir + "/tmp"}
	s.env = append(s.env, "TMPDIR="+s.dir+"/tmp")
	for _, dir := range append(s.dirs, "~/.local/state/cordon") {
		s.mkdir(dir)
	}
	s.paths = slices.Clone(s.dirs[1:])
	for range 30 {
		path := s.freshPath()
		if s.exists(path) {
			continue
		}
		switch s.IntN(5) {
		case 0, 1:
			s.mkdir(path)
			s.dirs = append(s.dirs, path)
		case 2, 3:
			s.write(path, "x\n")
		default:
			target := s.pick(s.pick(s.paths...), s.pick(s.paths...), s.freshPath())
			if relative, err := filepath.Rel(filepath.Dir(path), target); err == nil && s.IntN(2) == 0 {
				target = relative
			}
			s.linkTo(target, path)
		}
		s.paths = append(s.paths, path)
	}
	s.planted = map[string]bool{}
	s.checkOtherPaths(func(path string) { s.planted[path] = true })
}

// checkOtherPaths visits the tree's paths that were not planted.
func (s *randomCase) checkOtherPaths(visit func(path string)) {
	_ = filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, _ error) error { // visit may remove a folder
		if path == s.home+"/.local" {
			return fs.SkipDir
		} else if !s.planted[path] {
			visit(path)
		}
		return nil
	})
}

// chooseRules keeps the random flags that cordon accepts.
func (s *randomCase) chooseRules() {
	s.flags = []string{"--read", bin}
	for range 8 {
		path := s.pick(s.paths...)
		seen := path
		var flags []string
		switch kind := s.pick("-p", "-w", "--seccomp", "--read", "--write",
			"--write", "--hide", "--protect", "--expose", "--mount", "glob"); kind {
		case "-p":
			flags = []string{kind, s.pick("read-only", "contained", "contained", "ci")}
		case "-w":
			flags = []string{kind, s.pick(s.home, s.dir, s.pick(s.dirs...))}
		case "--seccomp":
			flags = []string{kind, "nested"}
		case "--mount":
			seen = s.pick("/data", "/mnt/notebook", s.pick(s.paths...))
			flags = []string{kind, path + ":" + seen + s.pick("", ":rw")}
		case "glob":
			flags = []string{s.pick("--hide", "--protect"), s.pick("**/*.pem", "*/a", s.home+"/lib/**/b", "/data/*")}
		default:
			flags = []string{kind, path}
		}
		if s.cordon(slices.Concat([]string{"check"}, s.flags, flags, []string{"read", "/"})...).code != 125 {
			s.flags, s.ruled = append(s.flags, flags...), append(s.ruled, seen)
			for _, below := range s.paths {
				if rest, ok := strings.CutPrefix(below, path+"/"); ok {
					s.ruled = append(s.ruled, seen+"/"+rest)
				}
			}
		}
	}
}

// attempt says what the kernel makes of an act. A new file that cordon takes
// away again counts as denied.
func (s *randomCase) attempt(flags []string, act string) (done bool, how string) {
	o := s.cordon(slices.Concat([]string{"run"}, flags, []string{"--", "probe", "try-files", act})...).exits(0)
	s.checkOtherPaths(func(path string) { s.must(os.RemoveAll(path)) })
	return o.stdout == "ok\n" && !strings.Contains(o.stderr, "quarantine"), o.stdout + o.stderr
}

func (s *randomCase) compare() {
	for range 10 {
		act, target := s.pick("read", "write"), s.pick(s.pick(s.paths...), s.pick(append(s.ruled, s.ws)...))
		if act == "write" {
			target = s.pick(target, target, s.freshPath(), target+"/new")
		}
		verdict := s.cordon(slices.Concat([]string{"check"}, s.flags, []string{act, target})...)
		done, how := s.attempt(s.flags, act+":"+target)
		// Check speaks of the rules: it allows a path where nothing is to be found.
		if absent := strings.Contains(how, "no such file") ||
			strings.Contains(how, "not a directory"); absent && !s.promised(verdict) {
			continue
		}
		if verdict.code > 1 || done != (verdict.code == 0) {
			s.t.Errorf("cordon %s\n%s%sbut inside: %s\n%s", strings.Join(verdict.args[1:], " "),
				verdict.stdout, verdict.stderr, how, s.links())
		}
		if _, fix, found := strings.Cut(verdict.stdout, "\nfix: --"); found {
			if done, how := s.attempt(append(slices.Clone(s.flags), strings.Fields("--"+fix)...), act+":"+target); !done &&
				!s.dangles(target) {
				s.t.Errorf("cordon %s\n%sbut with the fix: %s\n%s",
					strings.Join(verdict.args[1:], " "), verdict.stdout, how, s.links())
			}
		}
	}
}

// promised reports whether a verdict must hold although the kernel found no file:
// it is a denial, or it is about a file that the host has.
func (s *randomCase) promised(verdict outcome) bool {
	path := strings.Fields(verdict.stdout + " - - -")[2]
	covered := slices.ContainsFunc(s.flags, func(flag string) bool {
		_, target, mounts := strings.Cut(strings.TrimSuffix(flag, ":rw"), ":")
		target, _ = filepath.EvalSymlinks(target) // empty for one that only the sandbox has
		return mounts && target != "" && strings.HasPrefix(path, target+"/")
	})
	return verdict.code != 0 || s.exists(path) && !covered && !strings.Contains(verdict.stdout, "rule: private")
}

func (s *randomCase) dangles(path string) bool {
	for ; !s.exists(path); path = filepath.Dir(path) {
	}
	_, err := os.Stat(path)
	return err != nil
}

func (s *randomCase) links() (text string) {
	for _, path := range s.paths {
		if target, err := os.Readlink(path); err == nil {
			text += strings.ReplaceAll(path+" -> "+target+"\n", s.dir, "")
		}
	}
	return text
}

func TestCheckTakesItsTargetAfterTwoDashes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.cordon("check", "read", "--", "--yolo").exits(0).shows("read " + w.path("--yolo") + "\n")
	w.cordon("check", "write", "--", ".envrc").exits(1).shows("denied")
}
