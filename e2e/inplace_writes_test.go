//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// inPlace is asEach with the landlock engine, under Docker's filter.
func inPlace(t *testing.T, test func(w *world)) {
	t.Helper()
	asEach(t, func(w *world) {
		w.forbidNamespaces()
		test(w)
	})
}

// makeChangeable makes a file for the probe's change-file, and returns a check that nothing of it has changed.
func (w *world) makeChangeable(name string) (isUnchanged func()) {
	w.t.Helper()
	w.write(name, "as it was\n")
	w.must(unix.Setxattr(w.path(name), "user.old", []byte("x"), 0))
	var before, after unix.Stat_t
	w.must(unix.Stat(w.path(name), &before))
	return func() {
		w.t.Helper()
		w.must(unix.Stat(w.path(name), &after))
		after.Atim = before.Atim
		if after != before {
			w.t.Errorf("%s has changed from %+v to %+v", name, before, after)
		}
	}
}

func TestInPlaceNoCallChangesAClosedFile(t *testing.T) {
	inPlace(t, func(w *world) {
		w.host("git init -q; mkdir ~/other")
		closed := []string{
			"~/shown/file", "~/unlisted", "~/.ssh/id_test", "~/.local/state/cordon/trust/file",
			".envrc", ".claude/settings.json", ".git/description", "kept/file", "read/file", "hidden/file", ".secret",
		}
		var checks []func()
		for _, name := range closed {
			checks = append(checks, w.makeChangeable(name))
		}
		script := `for f in ` + strings.Join(closed, " ") + `; do probe change-file $f; done
			f=$PWD/.envrc; cd "$TMPDIR"; probe undumpable change-file $f; probe change-file ~/shown/file; cd ~/other; probe change-file $f`
		w.inside(script, "--read", "~/shown", "--protect", "kept", "--read", "read", "--write", "~/other",
			"--hide", "hidden", "--hide", ".secret").exits(0).prints("")
		for _, isUnchanged := range checks {
			isUnchanged()
		}

		// The controls. A file's flags are refused wherever it lies.
		w.makeChangeable("own")
		all := w.host("probe change-file own; rm linked* renamed").shows("chattr").shows("futimens").stdout
		all = strings.NewReplacer("chattr\n", "", "file_setattr\n", "").Replace(all)
		w.makeChangeable("own")
		w.inside("probe undumpable change-file own").succeeds().prints(all)
	})
}

func TestInPlaceRacedCallsNeverLeaveTheRoots(t *testing.T) {
	for _, how := range []string{"path", "link", "descriptor"} {
		t.Run(how, func(t *testing.T) {
			inPlace(t, func(w *world) {
				for _, harmless := range []string{harmlessInTemp, w.path("harmless")} {
					if w.raceInside(how, harmless, "~/shown", "notes", "more-notes", "--read", "~/shown") {
						w.t.Errorf("a read-only file was changed, by way of %s", harmless)
					}
				}
				if !w.raceInside(how, harmlessInTemp, "~/shown", "notes", "more-notes", "--write", "~/shown") {
					w.t.Error("the race never reached the folder once it was writable")
				}
			})
		})
	}
}

func TestInPlaceFoldersWithRulesStayPut(t *testing.T) {
	inPlace(t, func(w *world) {
		for _, name := range []string{"a/kept/file", "b/file", "~/other/file", "conf/tool/rc", "~/one.conf"} {
			w.write(name, "text\n")
		}
		w.host("git init -q; ln -s conf/tool .claude")
		moves := [][2]string{
			{"a", "c"},
			{"a/kept", "c"},
			{"conf", "c"},
			{".claude", "c"},
			{".git", "c"},
			{"$PWD", "~/other/c"},
			{"~/other", "c"},
			{"~/other/file", "c"},
			{"b/file", "~/other/c"},
			{"b", "$TMPDIR/c$$"},
			{"~/one.conf", "c"},
			{"b", "a/kept/c"},
			{"b", "c"},
		}
		var script string
		for _, move := range moves {
			script += fmt.Sprintf("probe rename-only %s %s && echo %[1]s %[2]s\n", move[0], move[1])
		}
		script += "ln ~/other/file d || ln ~/one.conf d || ln c/file ~/other/d || mv ~/other/file d"
		w.inside(script, "--protect", "a/kept", "--write", "~/other", "--write", "~/one.conf").exits(0).prints("b c\n")
		w.host("cat a/kept/file c/file d .claude/rc ~/one.conf; ls ~/other").prints(strings.Repeat("text\n", 5))
	})
}

// The state folder has what the next run trusts.
func TestInPlaceTheStateFolderIsClosedInAWritableHome(t *testing.T) {
	inPlace(t, func(w *world) {
		isUnchanged := w.makeChangeable("~/.local/state/cordon/trust/file")
		w.inside(`cd ~/; probe change-file .local/state/cordon/trust/file; mkdir .local/state/cordon/new && echo made
			for d in .local .local/state .local/state/cordon .config; do probe rename-only $d moved && echo $d; done
			mkdir .local/state/own`, "-w", w.home).exits(0).prints("")
		isUnchanged()
	})
}

func TestInPlaceTheBrokerFollowsNoOtherProcessesLinks(t *testing.T) {
	inPlace(t, func(w *world) {
		// The bystander's folder is the workspace, so only the way there can be what is refused.
		const script = `read -r cordon <pid; for p in %s $cordon; do
				touch /proc/$p/cwd/made$p || touch /proc/$p/root$PWD/made$p || chmod 700 /proc/$p/cwd || chmod 700 /proc/$p/task/$p/cwd ||
				true >>/proc/$p/fd/2 || true <>/proc/$p/mem || true >>/proc/$p/oom_score_adj && echo reached $p
			done 2>/dev/null
			sleep 99 & touch /proc/$!/cwd/own /proc/self/cwd/self; kill $!`
		w.exec("sh", "-c", `echo $$ >pid; exec cordon -c "$1" 2>log`, "sh", fmt.Sprintf(script, w.bystander())).exits(0).prints("")
		w.host("ls").prints("log\nown\npid\nself\n")
	})
}

func TestInPlaceOnlyTheCommandsOwnIDsCanBeGiven(t *testing.T) {
	inPlace(t, func(w *world) {
		withGroup := func(args ...string) outcome {
			cmd := w.command(args...)
			cmd.SysProcAttr.Credential.Groups = []uint32{otherID}
			return w.start(cmd).wait()
		}
		withGroup("sh", "-ec", "touch file theirs; chgrp other theirs").exits(0)
		withGroup("cordon", "-c", "chgrp other file || setfacl -m u:other:rw file").fails()
		withGroup("cordon", "-c", `chgrp other theirs && chown "$(id -u):$(id -g)" theirs && setfacl -m "u:$(id -u):rw" file`).succeeds()
	})
}

func TestInPlaceNoFileIsMadeSetuid(t *testing.T) {
	inPlace(t, func(w *world) {
		w.inside(`for f in file $(mktemp -p /tmp); do touch $f; chmod 6755 $f; stat -c %a $f; done`).succeeds().prints("755\n755\n")
		w.host("chmod 6755 file; stat -c %a file").prints("6755\n")
	})
}

func TestInPlaceAFolderInTheWorkspacesPlaceIsNotWritable(t *testing.T) {
	inPlace(t, func(w *world) {
		cmd := w.sandbox(`echo ready; read -r _; echo x >moved-along; echo x >` + w.ws + `/planted`)
		stdin, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		p.await("ready")
		w.host("cd; mv ws old; mkdir ws")
		w.must(stdin.Close())
		p.wait().fails().says("has been replaced")
		w.host("cd; find old ws -type f").prints("old/moved-along\n")
	})
}

func TestInPlaceTheCallersTerminalTakesNoIoctl(t *testing.T) {
	inPlace(t, func(w *world) {
		const script = `t=$(tty); probe control-terminal $t && ! cordon -- probe control-terminal $t </dev/null`
		w.exec("script", "-qec", script, "/dev/null").exits(0).shows("probe: ")
	})
}

func TestInPlaceWithNoBrokerNeedsMoreWaivers(t *testing.T) {
	inPlace(t, func(w *world) {
		lost := "protect,metadata"
		if landlockABI < landlock.TruncateABI {
			lost = "files," + lost
		}
		if landlockABI < landlock.ConnectABI {
			lost += ",host-sockets"
		}
		const denied = `"action": "SCMP_ACT_ERRNO", "errnoRet": 1`
		for _, o := range []outcome{
			w.inside("echo ran", "--engine", "landlock", "--writes", "watched"), w.inside("echo ran", "--seccomp", "none"),
			w.onHostWithout(denied, `"process_vm_readv"`, "cordon -- echo ran"),
		} {
			o.refuses("--waive " + lost).prints("")
		}
		w.onHostWithout(denied, `"process_vm_readv"`, "cordon --waive "+lost+" --json -- true").exits(0).shows(`"writes":"watched"`)
		w.onHostWithout(denied, `"process_vm_readv"`, "cordon --waive "+lost+" --undoable -- touch made").exits(125)
		w.cordon("--json", "--undoable", "--", "touch", "made").exits(0).shows(`"writes":"broker"`)
	})
}
