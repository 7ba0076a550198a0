//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// fillFolder makes count empty files, named by format and their number.
func (w *world) fillFolder(dir, format string, count int) (names []string) {
	w.t.Helper()
	w.mkdir(dir)
	for i := range count {
		name := dir + "/" + fmt.Sprintf(format, i)
		w.must(unix.Mknod(w.path(name), unix.S_IFREG|0o644, 0), os.Chown(w.path(name), w.uid, w.uid))
		names = append(names, name)
	}
	return names
}

func TestMatchesThatFillAFolderTakeOneMount(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.unshareMounts()
	w.tmpfsAt(w.ws)
	w.fillFolder("set/data", "%d.jpg", 18_000)
	w.fillFolder("set/data", "%d.txt", 2_000)
	w.mkdir("set/data/empty")
	listed := w.fillFolder("set/listed", "%d.jpg", 1_200)
	for i := range 12 {
		w.fillFolder(fmt.Sprint("parts/", i), "%d.jpg", 900)
	}
	w.write("parts/README", "")
	w.host("git init -q")

	// try prints the number of mounts at and below a folder, and what can be done with a file in it.
	try := func(dir, file string) string {
		return fmt.Sprintf(`grep -c " $PWD/%s[ /]" /proc/self/mountinfo
			cat %[1]s/%s && echo read; touch %[1]s/%[2]s && echo write; touch set/beside`, dir, file)
	}
	w.inside(try("set/data", "7.jpg")).succeeds().prints("0\nread\nwrite\n")
	for key, want := range map[string]string{"hide": "1\n", "hideUntracked": "1\n", "protect": "1\nread\n"} {
		for _, c := range []struct {
			dir   string
			paths []string
		}{
			{"set/data", []string{"set/data/**"}},
			{"set/data", []string{"set/data/*"}},
			{"set/data", []string{"set/d*/**/*.jpg", "**/*.txt"}},
			{"set/listed", listed},
		} {
			profile, err := json.Marshal(map[string]map[string][]string{"filesystem": {"write": {"."}, key: c.paths}})
			w.must(err)
			w.write("~/p.json", string(profile))
			w.inside(try(c.dir, "7.jpg"), "-p", w.path("~/p.json")).succeeds().prints(want)
		}
	}
	var reads []string
	for _, name := range listed {
		reads = append(reads, "--read", name)
	}
	w.inside(try("set/listed", "7.jpg"), reads...).succeeds().prints("1\nread\n")
	w.cordon("check", "--hide", "set/data/*.jpg", "--hide", "set/data/*.txt", "read", "set/data/7.txt").
		exits(1).shows("*.txt")

	// No one of these folders is large, but together they are over the limit.
	w.inside("! cat parts/0/7.jpg && ! cat parts/9/7.jpg && cat parts/README", "--hide", "parts/*/*.jpg").succeeds()

	// A file that does not match is never hidden with the rest.
	w.inside("true", "--hide", "set/data/*.jpg").refuses("more than 10000 files")
	w.write("set/listed/kept.md", "kept\n")
	w.inside("! cat set/listed/7.jpg && cat set/listed/kept.md", "--hide", "set/listed/*.jpg").succeeds().prints("kept\n")
}

func TestCollapsedFolderKeepsItsRules(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{"data/a", "data/out/b", "target", "deep-target"} {
			w.write(name, "x\n")
		}
		w.linkTo("../target", "data/link")
		w.linkTo("../../deep-target", "data/out/link")
		w.write("~/hide.json", `{"extends": "workspace-write", "filesystem": {"hide": ["data/**"]}}`)
		const try = `for f in data/a data/out/b target; do grep -q x $f && printf r; touch $f && printf w; printf ,; done
			touch data/new && rm data/new && printf new; true`
		for flags, want := range map[string]string{
			"":                                   "rw,rw,rw,new",
			"--hide data/**":                     ",,,",
			"--protect data/**":                  "r,r,r,",
			"--protect data/*":                   "r,r,r,new",
			"--hide data/** --write data/a":      ",,,",
			"--hide data/** --write data/out":    ",,,",
			"--hide data/** --write data/out/b":  ",rw,,",
			"-p ../hide.json --write data/out":   ",rw,,",
			"-p ../hide.json --write data":       ",,,new",
			"--protect data/** --write data/out": "r,r,r,",
		} {
			w.inside(try, strings.Fields(flags)...).succeeds().prints(want)
		}
		w.inside("touch deep-target", "--protect", "data/**").fails()
		w.inside("touch deep-target").succeeds()
		w.host("cd data; cordon -w .. --hide 'data/**' -c '! cat a'")
	})
}

func TestWhatCannotBeHiddenIsRefused(t *testing.T) {
	asEach(t, func(w *world) {
		for _, path := range []string{"/proc", "/proc/self/status", "/proc/net", "/dev", "/dev/urandom", "/dev/pts"} {
			w.inside("true", "--hide", path).refuses("has its own " + path)
		}
		w.host("ln -s /dev/null history")
		w.inside("cat /proc/cpuinfo", "--hide", "history").succeeds()
		w.inside("cat /proc/cpuinfo", "--hide", "/proc/cpuinfo").fails()
	})
}
