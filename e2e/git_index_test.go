//go:build e2e

package e2e

import "testing"

const (
	// sparseRepo commits in/a and out/a, and leaves only the former in a sparse index.
	sparseRepo = "git init -q; mkdir in out; touch in/a out/a; git add .; git commit -qm a; git sparse-checkout set --sparse-index in"
	// sparseSubmodule commits a submodule below out, and has git fold that folder into one entry of the index.
	sparseSubmodule = `git sparse-checkout set --sparse-index in
		mkdir -p out; touch out/x; git add --sparse out; git commit -qm out; git sparse-checkout reapply; ` + hideSubmodule
	// hideSubmodule needs a sparse folder out. It switches to a commit in which that holds out/deep/sub.
	hideSubmodule = `deep=$(printf '160000 commit %s\tsub\n' $(git rev-parse HEAD) | git mktree)
		out=$(printf '040000 tree %s\tdeep\n' $deep | git mktree)
		top=$({ git ls-tree HEAD | grep -v out$; printf '040000 tree %s\tout\n' $out; } | git mktree)
		git switch -q --detach $(git commit-tree -p HEAD -m hidden $top); git ls-files --sparse | grep -qx out/`
)

// gitCommitModes are the ways in which a commit reaches the host. A staged one needs "cordon apply".
var gitCommitModes = map[string][]string{
	"direct":   gitCommit,
	"watched":  {"--writes", "watched", "--git", "commit"},
	"undoable": {"--undoable", "--git", "commit"},
	"staged":   {"--stage", "--git", "commit"},
}

func inEachCommitMode(t *testing.T, test func(w *world, run func(script string) outcome)) {
	t.Helper()
	t.Parallel()
	for mode, flags := range gitCommitModes {
		t.Run(mode, func(t *testing.T) {
			withEachGit(t, func(w *world) {
				test(w, func(script string) outcome {
					w.t.Helper()
					out := w.inside("set -e; "+script, flags...)
					if mode == "staged" {
						w.cordon("apply").exits(0)
					}
					return out
				})
			})
		})
	}
}

func TestGitSplitIndexSurvivesACommit(t *testing.T) {
	inEachCommitMode(t, func(w *world, run func(string) outcome) {
		w.seedRepo()
		// First the index becomes split, then it gets a new shared index, then the old ones expire.
		for _, setting := range []string{
			"core.splitIndex true", "splitIndex.maxPercentChange 0", "splitIndex.sharedIndexExpire now",
		} {
			w.host("git config " + setting)
			run("touch $(mktemp -p .); git add .; git commit -qm more").succeeds()
			w.host("git --no-optional-locks status --porcelain; test -f $(git rev-parse --shared-index-path)").prints("")
		}
		w.host("git ls-files | wc -l").prints("4\n")
		w.repoIsSound()
	})
}

func TestGitSplitIndexIsUndone(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("git config core.splitIndex true; git config splitIndex.sharedIndexExpire now; git update-index --split-index")
		w.inside("touch b c; git add .; git commit -qm b", gitCommitModes["undoable"]...).succeeds()
		w.cordon("undo").exits(0)
		w.host("git status --porcelain; git ls-files").prints("a\n")
	})
}

func TestGitSparseIndexDoesOrdinaryWork(t *testing.T) {
	inEachCommitMode(t, func(w *world, run func(string) outcome) {
		w.host(sparseRepo +
			"; git switch -qc topic; mkdir out; touch out/b; git add --sparse out; git commit -qm out; git switch -q main")
		run("git switch -q topic; touch in/b; git add in; git commit -qm b").succeeds()
		w.host("git status --porcelain -b; git ls-files --sparse").prints("## topic\nin/a\nin/b\nout/\n")
		w.repoIsSound()
	})
}

func TestGitSparseIndexGainsAFolder(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.inside("set -e; " + sparseRepo).succeeds()
		w.host("git switch -qc topic; mkdir new; touch new/a; git add --sparse new; git commit -qm new; git switch -q main")
		w.committing("git switch -q topic").succeeds()
		w.host("git status --porcelain -b; git ls-files --sparse").prints("## topic\nin/a\nnew/\nout/\n")
	})
}

func TestGitSparseFolderHidesNoSubmodule(t *testing.T) {
	inEachCommitMode(t, func(w *world, run func(string) outcome) {
		w.tripwire()
		w.host(sparseRepo)
		run(hideSubmodule).succeeds()
		// The index is harmless so far, and a later run needs no right to change it.
		const plant = plantRepo + "plant out/deep/sub"
		w.inside(plant).says("ws/out").check(!w.trips("git --no-optional-locks status"), "no program")
		w.inside(plant, "--git", "write").succeeds().check(w.trips("git status"), "the control runs the program")
	})
}

func TestGitStagedSparseRepositoryAdoptsNoSubmodule(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.letSee("~/model")
		w.tripwire()
		w.host(plantRepo + "plant out/deep/sub")
		w.host(`git init -q ../model; cd ../model; mkdir in; touch in/a; git add .; git commit -qm a
			git sparse-checkout set --sparse-index in; ` + hideSubmodule)
		const act = "cp -r ../model/.git ../model/in ."
		w.inside(act, "--undoable", noBroker).says("has not checked").check(!w.trips("git status"), "no program")
		w.host("rm -r .git in")
		w.inside(act, "--git", "write").succeeds().
			check(w.trips("git status"), "the control runs the program")
	})
}

func TestGitNewSparseFolderIsChecked(t *testing.T) {
	inEachCommitMode(t, func(w *world, run func(string) outcome) {
		w.tripwire()
		w.host("git init -q; mkdir in; touch in/a; git add .; git commit -qm a; git sparse-checkout set --sparse-index in; cp -a . ../pristine")
		const act = plantRepo + hideSubmodule + "; plant out/deep/sub"
		run(act).says("cordon: ").check(!w.trips("git status"), "no program")
		w.host("find . -mindepth 1 -delete; cp -a ../pristine/. .")
		w.inside(act, "--git", "write").succeeds().check(w.trips("git status"), "the control runs the program")
	})
}

func TestGitIndexCannotNameAFileOutside(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.write("~/notes", "mine")
		// Git checks the index's checksum only in fsck.
		const act = "mkdir AA; echo theirs >AA/notes; git add AA; " +
			"sed s,AA/notes,../notes, .git/index >.git/index.lock; mv .git/index.lock .git/index"
		for _, flags := range [][]string{gitCommit, gitCommitModes["watched"]} {
			w.inside(act, flags...).says(`entry for "../notes"`)
			w.host("git checkout-index -af; cat ~/notes; rm -r AA; git reset -q").prints("mine")
		}
		w.inside(act, "--git", "write").succeeds()
		w.host("git checkout-index -af; cat ~/notes").prints("theirs\n")
	})
}
