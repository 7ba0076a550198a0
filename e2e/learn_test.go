//go:build e2e

package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

// learn requires a valid profile on stdout, and saves it on top of base as ~/learnt.json.
func (w *world) learn(base, script string) (compact string, o outcome) {
	w.t.Helper()
	o = w.cordon("learn", "-p", base, "-c", script).exits(0)
	o.check(json.Valid([]byte(o.stdout)), "only JSON on stdout")
	w.write("~/learnt.json", o.stdout)
	w.cordon("profile", "validate", w.path("~/learnt.json")).exits(0)
	w.write("~/learnt.json", strings.Replace(o.stdout, "{", `{"extends": "`+base+`",`, 1))
	return strings.ReplaceAll(strings.Join(strings.Fields(o.stdout), ""), w.home, "~"), o
}

func TestLearnPrintsWhatLetsTheCommandThrough(t *testing.T) {
	online(t, func(w *netWorld) {
		w.host("mkdir ../out ../logs; touch ../logs/a ../logs/b ../logs/c ../single; git init -q")
		w.hostSocket("~/daemon/s")
		const script = `for act in 'touch ../out/new' 'touch ../logs/a ../logs/b ../logs/c' 'touch ../single' 'git commit --allow-empty -m a' \
			'probe reach-socket ../daemon/s' '` + webGet + `http://api.test'; do $act || failed=1; done; exit $failed`
		got, o := w.learn("workspace-write", script)
		const want = `{"version":1,"filesystem":{"write":["~/logs","~/out","~/single"],"sockets":["~/daemon/s"],"git":"commit"},` +
			`"network":{"mode":"allow","allow":["api.test"]}}`
		o.says("stops at its first refusal").
			check(got == want && !w.exists("../out/new") && !w.exists("~/.config/cordon"), want+", and nothing applied")
		w.expect(&w.queries, "api.test", false)

		w.inside(script, "-p", "../learnt.json").succeeds()
		_, flags, _ := strings.Cut(o.stderr, "cordon: as flags: ")
		flags, _, _ = strings.Cut(flags, "\n")
		w.inside(script, strings.Fields(flags)...).succeeds()

		got, o = w.learn("workspace-write", "echo out")
		o.says("out\n").says("nothing to add").check(got == `{"version":1}`, "an empty profile")
	})
}

func TestLearnReads(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir ../data; cd ..; touch data/a data/b data/c x y z")
		const script = "cat ../data/a ../data/b ../data/c ../x ../y ../z"
		got, o := w.learn("contained", script)
		o.check(got == `{"version":1,"filesystem":{"read":["~/data","~/x","~/y","~/z"]}}`,
			"siblings merged, but not into the home")
		w.inside(script, "-p", "../learnt.json").succeeds()
	})
}

func TestLearnProposesNothingGuarded(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.ssh/id", fakeCredential)
		w.host("git init -q; git init -q ../projects/a; mkdir -p ../.config ../.local/bin; touch ../.bashrc .envrc")
		acts := []string{
			"cat ~/.ssh/id", "touch ~/.ssh/new", "touch ~/.netrc", "touch ~/new",
			"touch /new", "touch ~/.bashrc", "touch ~/.local/bin/ls",
			"touch .envrc", "touch .git/hooks/x",
			"touch ../projects/new", "touch ../projects/a/.git/config",
		}
		got, o := w.learn("workspace-write", strings.Join(acts, "; "))
		o.lacks("expose").says("hidden credential").
			check(got == `{"version":1}` && strings.Count(o.stderr, "not proposed") == len(acts), "each act withheld")
		w.cordon("learn", "--yolo", "--", "touch", "ran").refuses("nothing to learn").check(!w.exists("ran"), "no run")
	})
}

func TestLearnLeavesTheWorkspaceAsItWas(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir dir ../lib; echo old >a; echo old >b; echo old >dir/c")
		const tree = "find . ../lib -printf '%p %y %m %s %T@\\n' | sort; cat a b dir/c"
		const script = "set -e; echo new >a; rm b; probe rename-only dir moved; mkdir made; echo new >../lib/d; cat a moved/c"
		before := w.host(tree).stdout
		w.cordon("learn", "--write", "../lib", "-c", script).exits(0).says("new\nold\n").says("exited with 0")
		w.host(tree).prints(before)
		w.inside(script, "--write", "../lib").succeeds().
			check(w.read("a") == "new\n", "the same script to change a plain run's workspace")
	})
}

func TestLearnFindsTheRepositoryFromASubfolder(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.host("mkdir src; cd src; cordon learn -c 'git log --format=%s; touch new ../other'; ls . ..").
			shows("a\n").lacks("not a git repository").lacks("new\n").lacks("other\n")
	})
}
