//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestUndoRemovesNoGitObject(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; git commit -q --allow-empty -m first")
		for _, work := range []string{"echo $$ >b; git add b; git commit -qm b", "date +%N >b; git add b; git commit -qm b; git repack -qad"} {
			w.inside(work, "--undoable", "--git", "commit").succeeds()
			w.host("git branch keep")
			w.cordon("undo").succeeds()
			w.host("git fsck --no-dangling; git log --format=%s; git log --format=%s keep; ls").succeeds().prints("first\nb\nfirst\n")
			w.host("git branch -qD keep; git prune")
			w.cordon("redo").succeeds()
			w.host("git fsck --no-dangling; git log --format=%s").succeeds().prints("b\nfirst\n")
			w.cordon("undo").succeeds()
			w.host("git fsck --no-dangling").succeeds()
		}
		w.inside("mkdir -p .git/lfs/objects/ab/cd objects/ab; echo data | tee .git/lfs/objects/ab/cd/abcd >objects/ab/cd", "--undoable", "--git", "write").succeeds()
		w.cordon("undo").succeeds()
		w.host("cat .git/lfs/objects/ab/cd/abcd; ls").prints("data\n")

		// A repository that the turn made goes whole.
		w.inside("git clone -q . copy", "--undoable").exits(0)
		w.inside("cd copy; git commit -q --allow-empty -m later", "--undoable", "--git", "write").succeeds()
		w.host("cordon undo; cordon undo; ls").succeeds().lacks("copy")
		w.cordon("redo").succeeds()
		w.host("git -C copy fsck --no-dangling; git -C copy log --format=%s").succeeds().prints("first\n")
	})
}

func TestRedo(t *testing.T) {
	asEach(t, func(w *world) {
		w.cordon("redo").refuses("no undo to take back")
		w.host("echo 0 >a; echo 0 >gone")
		w.inside("echo 1 >a; rm gone", "--undoable").succeeds()
		w.inside("echo 2 >a", "--undoable", "--turn", "t").succeeds()
		history := w.cordon("history").stdout
		w.cordon("undo", "2").succeeds()
		w.host("cat a gone; stat -c %h gone").prints("0\n0\n1\n")
		w.cordon("redo").succeeds().prints("redid 2 changes\n")
		w.cordon("history").prints(history)
		w.cordon("redo").refuses("no undo to take back")

		// A later turn does not use it up.
		w.cordon("undo").succeeds()
		w.inside("touch b", "--undoable").succeeds()
		w.cordon("redo").succeeds()
		w.host("cat a b").succeeds().prints("2\n")
		w.cordon("undo").succeeds()
		w.host("cat a b").succeeds().prints("1\n")

		w.host("echo host >a")
		w.cordon("redo").refuses("conflict").says("cordon redo --force")
		w.cordon("redo", "--force").succeeds()
		w.host("cat a").prints("2\n")
		w.cordon("undo").succeeds()
		w.host("cat a").prints("host\n")

		w.cordon("undo", "2", "--force").succeeds()
		w.host("cat ./*").prints("0\n0\n")
		w.cordon("redo").succeeds()
		w.host("ls; cat a").prints("a\nb\nhost\n")
	})
}

func TestDiffDiscardAndUndoTakePaths(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir d gone remade; for f in a b same d/c gone/x gone/y remade/x remade/y; do echo 1 >$f; done")
		const work = "for f in a b 2 d/c d/new; do echo 2 >>$f; done; rm -r gone remade; mkdir remade; echo 2 >remade/x"
		w.inside(work, "--stage").succeeds()
		w.cordon("diff", "d", w.ws+"/a", "--stat").succeeds().prints("modified a +1 -0\nmodified d/c +1 -0\nadded    d/new +1 -0\n3 changes, +3 -0\n")
		w.cordon("diff", "b").succeeds().shows("+++ b/b").lacks("b/a")
		w.cordon("diff", "--json", "b").succeeds().shows(`"b"`).lacks(`"a"`)
		w.cordon("diff", "same").succeeds().prints("")
		for _, verb := range []string{"diff", "discard", "undo"} {
			w.cordon(verb, "").refuses("empty path")
		}
		w.cordon("diff", "typo").refuses("no change is staged at")
		w.cordon("discard", "a", "same").refuses("no change is staged at " + w.ws + "/same")
		w.cordon("discard", "a", "d/new", "gone/x", "remade/y").succeeds()
		const show = "grep -r . a d gone remade | sort"
		const kept = "a:1\nd/c:1\nd/c:2\ngone/x:1\nremade/x:2\nremade/y:1\n"
		w.inside(show, "--stage").succeeds().prints(kept)
		w.cordon("apply").succeeds()
		w.host(show).prints(kept)

		w.inside("echo 3 >>b; rm -r d", "--undoable").succeeds()
		w.cordon("undo", "./2").refuses("the last turn changed nothing at").says("cordon undo 2 " + w.ws + "/2")
		w.cordon("undo", "2", "./2").succeeds().prints("undid 1 change\n")
		w.cordon("undo", "d/c").succeeds()
		w.host("cat b d/c; ls").prints("1\n2\n3\n1\n2\na\nb\nd\ngone\nremade\nsame\n")
		w.cordon("undo").succeeds()
		w.host("cat b d/c").prints("1\n2\n1\n2\n")
		for range 3 {
			w.cordon("redo").succeeds()
		}
		w.host("cat b 2; test ! -e d").succeeds().prints("1\n2\n3\n2\n")

		w.inside("rm -r gone; touch gone", "--stage").succeeds()
		w.cordon("discard", "gone/x").refuses("in place of the folder").says("cordon discard " + w.ws + "/gone")
		w.cordon("discard", ".").succeeds()
		w.cordon("diff").succeeds().prints("")
	})
}

func TestAHostProgramKeepsItsOpenFile(t *testing.T) {
	asEach(t, func(w *world) {
		for _, work := range []string{"echo 2 >>log", "sed -i '$a2' log", "cp log t; echo 2 >>t; chmod 444 t; mv t log"} {
			w.host(`rm -f log; echo 1 >log; exec 7>>log; cordon --undoable --writes=watched -c "` + strings.ReplaceAll(work, "$", `\$`) + `"; echo 3 >&7; cat log`).
				succeeds().prints("1\n2\n3\n")
		}
		w.host("rm log; echo 1 >log; exec 7>>log; cordon --undoable --writes=watched -c 'echo 2 >>log'; cordon undo >&2; echo 3 >&7; cat log").prints("1\n3\n")

		// A reader, such as tail -f, sees an edit, and keeps the old file if the command replaced it.
		w.host("echo 1 >a; exec 7<a; cordon --undoable --writes=watched -c 'echo 2 >>a'; cat <&7").prints("1\n2\n")
		w.host("echo 1 >a; exec 7<a; cordon --undoable --writes=watched sed -i s/1/2/ a; cat - a <&7").prints("1\n2\n")
		w.host("echo 1 >a; echo 2 >b; exec 7<a; cordon --undoable --writes=watched mv b a; cat - a <&7").prints("1\n2\n")

		inode := w.inode("a")
		w.inside("touch a; chmod 600 a; setfattr -n user.k -v 1 a", "--undoable", noBroker).succeeds()
		if w.inode("a") != inode {
			w.t.Error("a file whose contents did not change was replaced")
		}

		// A running program cannot be written, and another link must not be.
		w.host(`cp /bin/cat program; mkfifo ~/in; ./program <~/in & exec 7>~/in; ln a ~/store
			until test /proc/$!/exe -ef program; do :; done
			cordon --undoable --writes=watched -c 'echo 3 >>a; cp program t; echo >>t; mv t program'; cat a ~/store; exec 7>&-; wait`).succeeds().prints("2\n3\n2\n")
	})
}

func TestAnOpenFileIsNotRemovedUnderItsWriter(t *testing.T) {
	asEach(t, func(w *world) {
		for _, work := range []string{"rm d/log", "mv d/log d/log.1", "mv d e", "echo x >>d/linked"} {
			w.host("rm -rf ./* ~/store; mkdir d; touch d/log d/linked; ln d/linked ~/store")
			release, first := w.holdOpen("d/log", "d/linked"), w.unchanged(".")
			w.inside(work, "--undoable", noBroker).refuses("open for writing").says("cordon apply --force")
			first("after the refusal")
			release()
			w.cordon("apply").succeeds()
		}
		w.inside("touch new", "--undoable", noBroker).succeeds()
		defer w.holdOpen("new")()
		w.cordon("undo").refuses("open for writing")
		w.cordon("undo", "--force").succeeds()
		w.host("test ! -e new").succeeds()
	})
}

func TestAHostsDatabaseLosesNoRow(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/host.py", `import sqlite3, subprocess, sys
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma journal_mode = %s; create table t(n); insert into t values (1)" % sys.argv[1])
print(subprocess.run(["cordon", "--undoable", "--writes", sys.argv[3], "sqlite3", "db", sys.argv[2]], stdout=subprocess.DEVNULL).returncode)
db.execute("insert into t values (3)")
db.close()
`)
		for arguments, want := range map[string]string{
			"delete 'select * from t' broker":           "0\n1\n3\n",
			"delete 'insert into t values (2)' broker":  "0\n1\n2\n3\n",
			"wal 'select * from t' broker":              "0\n1\n3\n",
			"wal 'insert into t values (2)' broker":     "0\n1\n2\n3\n",
			"delete 'select * from t' watched":          "0\n1\n3\n",
			"delete 'insert into t values (2)' watched": "0\n1\n2\n3\n",
			"wal 'select * from t' watched":             "125\n1\n3\n", // SQLite takes itself for the last user, and removes the log
		} {
			w.host("rm -f db*; python3 ~/host.py " + arguments + "; cordon discard; sqlite3 db 'select * from t'").prints(want)
		}
	})
}

func TestACLsAndAttributesSurvive(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`setfacl -dm u:2:rx .; mkdir -m700 d d/in d/plain; touch f d/in/g; setfacl -bk d/plain; setfacl -m u:1:rwx d d/in d/in/g f
			setfacl -dm u:1:r d; setfattr -n user.k -v 1 d d/in/g; chmod 500 d/in`)
		before, folder := w.unchanged("."), w.picture("d", true)
		w.inside("mv d n; echo x >>f", "--undoable").succeeds()
		w.looks("n", true, folder, "after the rename")
		w.cordon("undo").succeeds()
		before("after undoing the rename")

		// New files inherit from the top, and from a folder that was renamed in the same run.
		w.inside("touch top; mv d n; touch n/new", "--undoable").succeeds()
		w.host("getfacl -cnE top n/new | grep '^user:[0-9]'").prints("user:2:r-x\nuser:1:r--\nuser:2:r-x\n")
		w.cordon("undo").succeeds()

		w.inside("setfattr -n user.k -v 2 f .; setfattr -x user.k d; setfacl -b d/in/g", "--stage").succeeds()
		w.cordon("diff", "--stat").prints("modified ./ (attributes)\nmodified d/ (attributes)\nmodified d/in/g +0 -0 (mode 654) (attributes)\nmodified f +0 -0 (attributes)\n4 changes, +0 -0\n")
		w.host("setfattr -n user.k -v host f")
		w.cordon("apply").refuses("conflict")
		w.host("setfattr -x user.k f")
		w.cordon("apply").succeeds()
		w.host("getfattr -d f d; getfacl -cs d/in/g").prints("# file: f\nuser.k=\"2\"\n\n")
		w.cordon("undo").succeeds()
		before("after undo")
	})
}

func TestALargeTurnOutlivesTheNextOnes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	// The space is taken without writing it.
	w.host("for f in a b; do echo $f >$f; fallocate -l 1100M $f; done")
	for _, work := range []string{"rm a", "touch 1", "touch 2"} {
		w.inside(work, "--undoable").succeeds()
	}
	w.cordon("undo", "3", "a").succeeds()
	w.host("head -c 2 a").prints("a\n")
	w.cordon("redo").succeeds()
	w.inside("fallocate -l 1100M built", "--undoable").succeeds()
	w.cordon("undo").succeeds() // what it keeps for redo costs no turn
	w.inside("rm b", "--undoable").exits(0).says("'rm a') can no longer be undone")
}

func TestTheHistoryTakesOnlyTheSpaceItNeeds(t *testing.T) {
	asEach(t, func(w *world) {
		const atMost = `test "$(du -sk ~/.local/state/cordon/changes . | awk '{n += $1} END {print n}')" -lt `
		w.host("head -c 1000000 /dev/urandom >log")
		first := w.unchanged(".")
		for range 20 {
			w.inside("echo line >>log", "--undoable", "--turn", "t").succeeds()
		}
		w.host(atMost + "3000").succeeds()
		w.cordon("undo").succeeds()
		first("after undoing 20 appends")

		w.host("rm -r log ~/.local/state/cordon/changes; truncate -s 60G edited; echo end >>edited")
		w.inside("truncate -s 60G new; echo end >>new; echo more >>edited", "--stage").succeeds()
		w.host("cordon apply new; cordon apply; cordon undo 2; cordon redo; " + atMost + "1000").succeeds()
		w.host("tail -qc 9 new edited | tr -d '\\0'").prints("end\nend\nmore\n")
	})
}

func TestABinaryPatchAppliesInEitherKindOfRepository(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/large")
		for _, format := range []string{"sha1", "sha256"} {
			w.host("rm -rf .git ./*; git init -q --object-format=" + format + `; printf '\0old' | tee edit >gone; head -c 9000000 /dev/urandom >~/large`)
			w.inside(`printf '\0new' >>edit; rm gone; cp ~/large .`, "--stage").succeeds()
			w.host(`cordon diff | git apply; cordon discard; cmp large ~/large; ls; tr -d '\0' <edit`).succeeds().prints("edit\nlarge\noldnew")
		}
	})
}

func TestTheDiffIsScrubbed(t *testing.T) {
	asEach(t, func(w *world) {
		const value = "first-short-line\nsecond-short-line"
		w.host("printf '" + value + "' | cordon secret set KEY").succeeds()
		w.inside(`echo "$KEY" >earlier`, "--secret", "KEY").succeeds()
		w.inside(`echo x >>earlier; echo "$KEY" >text; printf '\0%s' "$KEY" >binary; printf '\0' >plain`, "--secret", "KEY", "--stage").succeeds()
		w.cordon("diff").exits(0).lacks("short-line").shows("\n+[secret:KEY]\n").shows("\n [secret:KEY]\n").
			shows("# added    binary (binary)").shows("diff --git a/plain").says("--unscrubbed")
		w.cordon("diff", "plain").succeeds()
		w.cordon("diff", "--unscrubbed").succeeds().shows("+second-short-line").shows("diff --git a/binary")

		w.host("mv ~/.local/state/cordon/secrets/key.json ~")
		w.cordon("diff").refuses("cannot scrub").says("--unscrubbed").lacks("short-line")
		w.cordon("apply").succeeds()
		w.host("cat text").prints(value + "\n")
	})
}

func TestAnEditOfTheHostsWithinATurnCanBeGotBack(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`cordon --undoable --turn t -c 'echo agent >f'; echo mine >>f; cordon --undoable --turn t rm f; cordon --undoable --turn t touch g`).succeeds()
		w.cordon("undo", "2").refuses("conflict").says(w.ws + "/f")
		w.host("cordon undo >&2; cat ./*").prints("agent\nmine\n")

		w.host(`cordon --undoable --turn u -c 'echo 1 >f'; cordon --stage -c 'echo 2 >f'; echo mine >f; cordon apply --force --turn u`).succeeds()
		w.host("cordon undo >&2; cat f").prints("mine\n")
	})
}

func TestUndoGetsPastARootThatIsGone(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("~/other")
		w.inside("touch a ../other/b", "--undoable", "--write", "../other").succeeds()
		w.host("rm -r ~/other")
		w.cordon("undo").refuses("other is gone")
		w.cordon("undo", "--force").exits(0).says("left out the changes in " + w.path("~/other"))
		w.host("ls; test ! -e ~/other").succeeds().prints("")
	})
}

func TestUndoBringsFileCapabilitiesBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.host("cp /bin/true program; setcap cap_net_raw+p program")
	w.inside("echo >>program", "--undoable").succeeds()
	w.host("getcap program; cordon undo >&2; getcap program").prints("program cap_net_raw=p\n")
}

func TestTheDiffTellsOfModesAndAttributes(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 1 | tee open plain >script")
		w.inside("echo 2 | tee -a open plain script new marked public; chmod 666 open public; chmod +x script; setfattr -n user.k marked", "--stage").succeeds()
		w.host("cordon diff | grep '^#'").prints("# added    marked +1 -0 (attributes)\n# modified open +1 -0 (mode 666)\n# added    public +1 -0 (mode 666)\n")
	})
}

func TestAFileOfTheHostsInAFolderThatTheRunMadeCanBeGotBack(t *testing.T) {
	asEach(t, func(w *world) {
		for _, destroy := range []string{"rm -r out", "echo theirs >out/sub/f"} {
			cmd := w.sandbox("mkdir out; echo made; read -r _; "+destroy, "--undoable")
			stdin, err := cmd.StdinPipe()
			w.must(err)
			run := w.start(cmd)
			run.await("made")
			w.write("out/sub/f", "mine\n")
			w.must(stdin.Close())
			run.wait().succeeds()
			w.cordon("undo", "2").refuses("conflict").says("out/sub/f")
			w.host("cordon undo >&2; cat out/sub/f; rm -r out; cordon undo --force >&2").prints("mine\n")
		}
		w.host(`echo 1 >top; for c in 'mkdir out; mv top out' 'echo 2 >>out/top'; do cordon --undoable --turn t -c "$c"; done
			cordon undo >&2; cat top`).prints("1\n")
	})
}

func TestUndoOfAKilledRunKeepsNothingPlantedForRedo(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("src")
		run, _ := w.holding("echo {} >src/.mcp.json; touch src/plain", "--undoable")
		w.awaitIdleJournal()
		w.must(run.Process.Kill())
		run.wait()
		w.cordon("undo").exits(0).says("src/.mcp.json to quarantine")
		w.host("cordon redo >&2; ls -A src").prints("plain\n")
	})
}
