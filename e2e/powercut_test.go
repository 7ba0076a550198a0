//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
)

// cutEverywhere traces script, and then calls check on the files as a power cut could leave them after each write.
// done says that the command had ended. There is one random choice of lost writes for each cut, and more with CORDON_SEEDS=N.
func (w *world) cutEverywhere(script string, check func(done bool, when string)) {
	w.t.Helper()
	d := w.watchDisk(w.dir)
	w.traceWrites(d, script)
	d.unpin()
	random := rand.New(rand.NewPCG(1, 2))
	type choice struct {
		name     string
		survives func(write) bool
	}
	choices := []choice{
		{"only what was synced", func(write) bool { return false }},
		{"names without contents", func(logged write) bool { return !logged.isContents }},
	}
	seeds, _ := strconv.Atoi(os.Getenv("CORDON_SEEDS"))
	for range max(seeds, 1) {
		choices = append(choices, choice{"some writes", func(write) bool { return random.IntN(2) == 0 }})
	}
	seen := map[string]bool{}
	for at := d.clock; at >= 0; at-- {
		for _, c := range choices {
			tree := d.afterCut(at, c.survives)
			if key := d.fingerprint(tree); !seen[key] {
				seen[key] = true
				d.restore(tree)
				check(at == d.clock, fmt.Sprintf("after a cut at %d of %d that left %s", at, d.clock, c.name))
			}
		}
	}
	if len(seen) < 2 {
		w.t.Fatal("the trace saw no write")
	}
	w.t.Logf("%d writes and syncs, %d different trees", d.clock, len(seen))
}

// The work overwrites a file of several chunks in place, replaces one, removes one, and makes a folder with a file.
const (
	cutTree = `seq 30000 >edit; echo 1 >replace; echo 2 >remove`
	cutWork = `seq 2 40000 >edit; echo new >t; mv t replace; rm remove; mkdir d; echo 3 >d/add; chmod 700 d`
)

func TestAPowerCutLosesNothing(t *testing.T) {
	t.Parallel()
	stage := "cordon --stage -c '" + cutWork + "'; "
	for name, c := range map[string]struct {
		setUp, verb, back string
		// forwards says that verb leads to the state after the work.
		forwards, otherDisk bool
	}{
		"apply":                 {stage, "apply", "undo", true, false},
		"apply to another disk": {stage, "apply", "undo", true, true},
		"undo":                  {stage + "cordon apply", "undo", "redo", false, false},
		"redo":                  {stage + "cordon apply; cordon undo", "redo", "undo", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, userID)
			if c.otherDisk {
				w.smallDisk("4m")
			}
			from, to := w.statesOfCutWork()
			if !c.forwards {
				from, to = to, from
			}
			w.host(c.setUp).succeeds()
			w.cutEverywhere("exec cordon "+c.verb, func(done bool, when string) {
				if done {
					w.looks(".", false, to, when)
				}
				w.cordon("history").exits(0)
				if !done && w.picture(".", false) == from {
					w.cordon(c.verb).succeeds()
				}
				w.looks(".", false, to, when+" and the next command")
				w.cordon(c.back).succeeds()
				w.looks(".", false, from, when+" and "+c.back)
			})
		})
	}
}

// statesOfCutWork makes cutTree, and returns its pictures before and after cutWork.
func (w *world) statesOfCutWork() (before, after string) {
	w.host(cutTree + "; cp -a . ~/done; cd ~/done; " + cutWork)
	before, after = w.picture(".", false), w.picture("~/done", false)
	w.host("rm -r ~/done")
	return before, after
}

// A cut during the command itself may lose what it wrote, as it would with no sandbox.
func TestAPowerCutKeepsWhatARunReported(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--stage", "--undoable " + noBroker} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, userID)
			before, after := w.statesOfCutWork()
			w.cutEverywhere("exec cordon "+flag+" -c '"+cutWork+"'", func(done bool, when string) {
				applied := w.cordon("history").exits(0).stdout != ""
				switch {
				case applied:
					w.looks(".", false, after, when)
					w.cordon("undo").succeeds()
				case done && flag != "--stage":
					w.t.Fatalf("%s, the history is empty", when)
				case done:
					w.cordon("apply").succeeds()
					w.looks(".", false, after, when+" and apply")
					return
				}
				w.looks(".", false, before, when)
				w.cordon("diff", "--stat").exits(0)
			})
		})
	}
}

// What the command wrote may be lost, as with no sandbox. What it replaced may not.
func TestAPowerCutKeepsTheOldVersionsOfAJournal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.host(cutTree + "; mkdir from; echo 4 >from/in; mkdir ~/old; cp -a edit replace remove from ~/old")
	w.cutEverywhere("exec cordon --undoable -c '"+cutWork+"; mv from to; echo 5 >to/in'", func(done bool, when string) {
		switch history := w.cordon("history").exits(0).stdout; {
		case history != "":
			w.cordon("undo", "--force").exits(0)
		case done:
			w.t.Fatalf("%s, the history is empty", when)
		}
		for _, name := range []string{"edit", "replace", "remove", "from"} {
			w.looks(name, false, w.picture("~/old/"+name, false), when)
		}
	})
}

func TestAPowerCutLosesNoSecret(t *testing.T) {
	t.Parallel()
	const set = "exec cordon secret set KEY <<END\n%s\nEND"
	for name, c := range map[string]struct{ script, before, after string }{
		"first":   {fmt.Sprintf(set, "the-new-value"), "", "the-new-value"},
		"another": {fmt.Sprintf(set, "the-new-value"), "the-old-value", "the-new-value"},
		"remove":  {"exec cordon secret remove KEY", "the-old-value", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, userID)
			if c.before != "" {
				w.host(fmt.Sprintf(set, c.before)).succeeds()
			}
			w.cutEverywhere(c.script, func(done bool, when string) {
				out, value := w.inside(`printf %s "$KEY" >value`, "--secret", "KEY"), ""
				if out.code == 0 {
					value = w.read("value")
				} else {
					out.refuses("there is no secret KEY")
				}
				if value != c.after && (done || value != c.before) {
					w.t.Fatalf("%s, the secret is %q", when, value)
				}
				w.host(fmt.Sprintf(set, "a-later-value")).succeeds()
			})
		})
	}
}

// The control: the model does lose what a program has not synced, and keeps what it has.
func TestAPowerCutLosesWhatIsNotSynced(t *testing.T) {
	t.Parallel()
	for syncs, want := range map[string]string{"pass": "", "os.fsync(f)": "", "os.fsync(d)": "f ", "os.fsync(f); os.fsync(d)": "f data"} {
		w := newWorld(t, userID)
		d := w.watchDisk(w.dir)
		w.traceWrites(d, `exec python3 -c 'import os; d = os.open(".", 0); f = os.open("f", os.O_CREAT | os.O_WRONLY); os.write(f, b"data"); `+syncs+`'`)
		d.restore(d.afterCut(d.clock, func(write) bool { return false }))
		if got := w.host(`for f in $(ls); do echo "$f $(cat $f)"; done`).stdout; strings.TrimSuffix(got, "\n") != want {
			t.Errorf("with %s there is %q, want %q", syncs, got, want)
		}
	}
}
