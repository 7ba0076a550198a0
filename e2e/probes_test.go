//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// deniedTargets returns those of a run under --explain, with ~ for the home.
func (w *world) deniedTargets(script string, flags ...string) (string, outcome) {
	w.t.Helper()
	r, o := w.reported(script, append(flags, "--explain")...)
	var targets []string
	for _, d := range r.Denials {
		targets = append(targets, strings.Replace(d.Target, w.home, "~", 1))
	}
	return strings.Join(targets, " "), o
}

func TestEveryKindOfProbeIsReported(t *testing.T) {
	asEach(t, func(w *world) {
		calls := []string{
			"stat", "lstat", "newfstatat", "statx", "statfs", "access", "faccessat", "faccessat2", "readlink", "readlinkat", "chdir",
			"opath", "execve",
		}
		w.host("mkdir ../other; cd ../other; touch " + strings.Join(calls, " "))
		// The numbers are amd64's. No argument names the files.
		w.write("probe.py", `import ctypes, os, sys
call, out = ctypes.CDLL(None).syscall, ctypes.create_string_buffer(4096)
def path(name): return ("../other/" + name).encode()
for name, number in ("stat", 4), ("lstat", 6), ("statfs", 137), ("readlink", 89), ("chdir", 80): call(number, path(name), out, 99)
call(21, path("access"), os.R_OK); call(2, path("opath"), os.O_PATH); call(59, path("execve"), None, None)
call(262, -100, path("newfstatat"), out, 0); call(332, -100, path("statx"), 0, 0, out); call(267, -100, path("readlinkat"), out, 99)
call(269, -100, path("faccessat"), os.F_OK); call(439, -100, path("faccessat2"), os.X_OK, 0)
sys.exit(not os.path.exists("../other/stat"))
`)
		for _, flags := range [][]string{nil, {"--writes", "watched"}} {
			targets, o := w.deniedTargets("python3 probe.py", flags...)
			got := strings.Fields(strings.ReplaceAll(targets, "~/other/", ""))
			o.fails().check(slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(calls))), "each call")
		}
		learnt, o := w.learn("workspace-write", "python3 probe.py")
		o.check(learnt == `{"version":1,"filesystem":{"read":["~/other"]}}`, "their folder")
		w.inside("python3 probe.py", "-p", "../learnt.json").succeeds()

		w.write("writable", "test -w ../other/stat")
		w.deniedUntilPasted("write", w.path("~/other/stat"), "sh writable", "--explain", "--read", "../other")
	})
}

func TestProbesAreRankedAndASuccessIsNotToldOfThem(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`cd ..; mkdir -p .config/tool data node_modules/x; touch .config/tool/conf .toolrc package.json data/opened data/seen
			touch data/named .netrc .a .b .c .d .e`)
		w.write("routine", `for f in a b c d e; do test -e ~/.$f; done; test -e ../package.json; test -d ../node_modules/x
			{ read -r _ <~/.netrc; read -r _ <~/.toolrc; read -r _ <~/.config/tool/conf; } 2>&-
			`)
		w.write("data", `{ read -r _ <~/data/opened; } 2>&-; test -e ~/data; test -e ~/data/seen`)
		for script, want := range map[string]string{
			"sh routine; sh data; true":                   "",
			"sh routine; sh data; cat ~/data/named; true": "~/data/named",
			"sh routine; sh data; cat ~/data/named":       "~/data/named ~/data/opened ~/data/seen",
			"sh routine; false":                           "~/.config/tool/conf ~/.toolrc ~/.netrc ~/node_modules/x ~/package.json",
		} {
			got, o := w.deniedTargets(script)
			o.check(got == want, "the denials "+want)
		}
		learnt, o := w.learn("workspace-write", "sh routine; sh data; true")
		o.says("nothing to add").check(learnt == `{"version":1}`, "an empty profile")
	})
}

func TestNoFixOpensTheHomeOrAnXDGFolder(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("cd ..; mkdir -p .cache .config .local/share lib; touch old .cache/a .cache/b .cache/c .config/a .config/b .config/c ws/new")
		for _, c := range []struct{ profile, script, first, path string }{
			{"workspace-write", "echo x >~/notes.txt", "touch", "~/notes.txt"},
			{"workspace-write", "echo x >~/.toolrc", "touch", "~/.toolrc"},
			{"workspace-write", "cp new ~/", "touch", "~/new"},
			{"workspace-write", "mkdir -p ~/out/a", "mkdir -p", "~/out"},
			{"workspace-write", "mkdir -p ~/lib/a", "", "~/lib"},
			{"read-only", "echo x >~/.cache/new", "touch", "~/.cache/new"},
		} {
			path := w.path(c.path)
			first, advice := "", "--write "+path
			if c.first != "" {
				first = c.first + " " + path
				advice = "create it on the host (" + first + "), then add " + advice
			}
			w.inside(c.script, "-p", c.profile).fails().explains("refused to write", advice)
			d, o := w.denied("write", path, c.script, "-p", c.profile)
			o.check(d.First == first && d.Fix == "--write "+path, "the same in the result")
			w.host(first)
			w.inside(c.script, "-p", c.profile, "--write", path).succeeds()
		}
		const elsewhere = "use a subfolder and grant that, or do this outside the sandbox"
		for _, script := range []string{"mktemp ~/XXXXXX", "ln -s old ~/link", "rm ~/old"} {
			w.inside(script).fails().explains("private home", elsewhere)
		}
		w.cordon("check", "write", "../more.txt").exits(1).shows("(touch " + w.path("~/more.txt") + ")")
		w.cordon("check", "-p", "read-only", "read", "../.local/share").lacks("--read")

		learnt, o := w.learn("workspace-write", "cat ~/.cache/a ~/.cache/b ~/.cache/c ~/.config/a ~/.config/b ~/.config/c; echo >~/more.txt")
		o.says("create it (touch "+w.path("~/more.txt")).check(
			learnt == `{"version":1,"filesystem":{"read":["~/.cache/a","~/.cache/b","~/.cache/c","~/.config/a","~/.config/b","~/.config/c"]}}`,
			"no folder for the files")
	})
}
