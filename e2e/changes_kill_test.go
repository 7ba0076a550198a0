//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const (
	someTree = `mkdir -p d/e gone locked; echo 1 >d/e/f; echo 2 >edit; echo 3 >gone/g; echo 4 >becomes-dir; ln -s edit link; echo 5 >locked/h; chmod 555 locked`
	someWork = `echo new >>edit; rm -r gone; rm becomes-dir link; mkdir becomes-dir empty; echo x >becomes-dir/y; ln -s d link; rm -r d/e; echo z >d/e; echo 6 >locked/h; chmod 700 d`
)

// TestAKillAtAnyStepLosesNothing has strace kill cordon at each call that changes a file.
func TestAKillAtAnyStepLosesNothing(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"apply", "undo"} {
		for _, call := range []string{"renameat", "renameat2", "linkat", "unlinkat", "mkdirat", "utimensat", "fchmodat", "fchmod", "write", "pwrite64", "ftruncate"} {
			t.Run(verb+"/"+call, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, userID)
				w.host(someTree + "; cp -a . ~/done; cd ~/done; " + someWork)
				first, done := w.picture(".", false), w.picture("~/done", false)
				for n := 1; ; n++ {
					w.inside(someWork, "--stage").succeeds()
					from, to := first, done
					if verb == "undo" {
						w.cordon("apply").succeeds()
						from, to = done, first
					}
					killed := w.exec("strace", "-f", "-o", "/dev/null", "-e", "trace="+call, "-e", fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, n), "cordon", verb).code != 0
					w.cordon("history").exits(0)
					if killed && w.picture(".", false) == from {
						w.cordon(verb).succeeds()
					}
					w.looks(".", false, to, fmt.Sprintf("after a kill at call %d and the next command", n))
					if verb == "apply" {
						w.cordon("undo").succeeds()
						w.looks(".", false, first, fmt.Sprintf("after a kill at call %d and an undo", n))
					}
					w.cordon("diff").succeeds().prints("")
					w.cordon("history").succeeds().prints("")
					if !killed {
						if n == 1 {
							t.Fatal("it never made that call, so nothing was tested")
						}
						return
					}
				}
			})
		}
	}
}

func TestAPlainRunFinishesAKilledApply(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("touch a b c", "--stage").succeeds()
		// By name, since strace counts each thread's calls apart.
		w.exec("strace", "-f", "-o", "/dev/null", "-e", "inject=renameat:signal=KILL", "-P", "b", "cordon", "apply")
		w.host("ls").prints("a\n")
		w.inside("ls").exits(0).prints("a\nb\nc\n").says("finished what was interrupted")
	})
}

func TestAFullDiskChangesNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.smallDisk("1m")
		w.host(someTree)
		first := w.unchanged(".")
		w.inside(someWork+"; head -c 2000000 /dev/zero >large", "--undoable", noBroker).refuses("no space left")
		first("after the disk was full")
		w.inside("rm large", "--stage").succeeds()
		w.cordon("apply").succeeds()
		w.host("cat edit").prints("2\nnew\n")
	})
}

// killedApply stages work, and has strace kill the apply at the last file, which work must name z.
func (w *world) killedApply(work string) {
	w.inside(work, "--stage").succeeds()
	w.exec("strace", "-f", "-o", "/dev/null", "-e", "inject=renameat:signal=KILL", "-P", "z", "cordon", "apply")
}

func TestTheHostsEditAfterAKilledApplyLosesNothing(t *testing.T) {
	asEach(t, func(w *world) {
		for edit, want := range map[string]string{"echo host >>a": "old\n1\n2\nhost\n", "sed -i '$d' a": "old\n1\n"} {
			w.host("echo old >a")
			w.killedApply("seq 2 >>a; touch z")
			w.host(edit)
			w.cordon("history").exits(0).says("took back what was interrupted").says("cordon undo --force")
			w.host("cat a; ls").prints(want + "a\n")
			w.host("cordon discard; cordon undo --force >&2; cat a").prints("old\n")
		}
		w.killedApply("seq 2 >>a; touch b z")
		w.host("chmod 600 a b; cordon history >&2; stat -c %a a b z").says("finished").prints("600\n600\n644\n")

		w.killedApply("echo new >t; mv t z")
		defer w.holdOpen("z")()
		w.cordon("history").exits(0).says("took back").says("open for writing")
	})
}

// strace stops cordon when it has compared the file, or when it has set the new size. The host appends just then.
func TestAnAppendDuringAnApplyIsKept(t *testing.T) {
	asEach(t, func(w *world) {
		for call, want := range map[string]string{"pread64": "old\nhost\n", "ftruncate": "old\nagent\nhost\n"} {
			w.host("cordon discard; echo old >log")
			w.inside("echo agent >>log", "--stage").succeeds()
			blob := w.host("echo ~/.local/state/cordon/changes/*").stdout
			watched := map[string]string{"pread64": strings.TrimSpace(blob) + "/pending/new/1", "ftruncate": w.path("log")}[call]
			trace := w.path("~/" + call)
			apply := w.start(w.command("strace", "-f", "-o", trace, "-e", "trace="+call, "-e", "inject="+call+":signal=STOP:when=1", "-P", watched, "cordon", "apply"))
			w.eventually(func() bool { return w.exists(trace) && strings.Contains(w.read(trace), "stopped by SIGSTOP") }, func() string { return "a stop" })
			w.host("echo host >>log")
			// Each thread's first call stops it again.
			resume := w.start(w.command("sh", "-c", fmt.Sprintf("while kill -CONT -%d; do sleep 0.05; done", apply.Process.Pid)))
			apply.wait()
			resume.wait()
			w.host("cat log").prints(want)
		}
	})
}
