//go:build e2e

package e2e

import "testing"

func TestPlantedConfigIsFoundAfterADetour(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(plantedFunctions + "repo sub; git -C sub config alias.st '!own'")
		const functions = `cd sub/.git; monitor() { printf '[core]\nfsmonitor = planted\n' >>"$1"; }
			harmless() { printf '[user]\nname = harmless\n' >>config; pause 1; }
			`
		for _, script := range []string{
			`monitor config; ln config y; python3 -c 'import os; os.rename("config", "y")'; rm y; pause 1`,
			"harmless; mv HEAD H; monitor config; mv H HEAD",
			"harmless; mv HEAD H; cp config y; monitor y; mv y config; mv H HEAD",
		} {
			r := w.startPaused(functions + script)
			w.awaitSettled(`'harmless\|planted'`)
			w.host("sleep 0.3") // the journal may have had that word from the user's version
			r.finish().exits(0).says("config to quarantine")
			w.host("! git -C sub config core.fsmonitor && git -C sub config alias.st").prints("!own\n")
		}
	})
}

func TestPlantedFileIsFoundAfterAWriteByAnotherName(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.startPaused(plantedFunctions + "put sub/.mcp.json; repo r; git -C r config user.name last-write; pause 1; put away second; pause 2")
		w.awaitSettled("last-write")
		w.host("mv sub/.mcp.json away")
		r.resume("2")
		w.host("mv away sub/.mcp.json")
		r.finish().exits(0).says(".mcp.json to quarantine")
	})
}

func TestUsersOwnLinkIsNotTakenForPlanted(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir ~/data d deep; ln -s ~/data mine; ln -s ../../data d/relative")
		const state = "readlink mine d/relative"
		before := w.host(state).stdout
		for _, script := range []string{
			"mv mine away; mv away mine; mv d deep; mv deep/d .",
			"rm -r mine d; ln -s ~/data mine; mkdir d; ln -s ../../data d/relative",
			"ln -sfn ~/data mine",
			"touch f; mv -T f mine; rm mine; ln -s /tmp mine; rm mine; ln -s ~/data mine",
		} {
			w.plant(script).succeeds()
			w.host(state).prints(before)
		}
		w.plant("rm mine; ln -s ~/.bashrc mine; ln -s ~/data other").says("your version was put back").says("other to quarantine")
		w.host(state).prints(before)
	})
}

func TestCommittedSettingsAreNotTakenAfterAKill(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(plantedFunctions + `repo .; for v in old new; do put sub/.claude/s $v; git add .; git commit -qm $v; git tag $v; done`)
		r := w.startPaused(plantedFunctions+`git switch -q --detach old; put sub/.claude/other
			repo r; git -C r config user.name last-write; sleep 0.5; pause 1`, "--git", "commit")
		w.awaitSettled("last-write")
		r.kill()
		w.inside("cat sub/.claude/*").exits(0).says("other to quarantine").prints("old\n")
	})
}

func TestPlantedOriginalsLastAsLongAsTheirCommand(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("sub/.mcp.json", "own\n")
		w.host("mkdir -p big/.claude; for i in 1 2 3 4 5; do truncate -s 7M big/.claude/$i; done")
		s := w.namedSession("s")
		id := s.detach("rm sub/.mcp.json; echo up; until [ -e go ]; do sleep 0.02; done; echo planted >sub/.mcp.json")
		s.run("true").succeeds()
		w.write("go", "")
		w.cordon("job", "wait", id).exits(0).says("your version was put back")
		w.host("cat sub/.mcp.json").prints("own\n")
		s.run("true").exits(0) // it gets the job's messages

		id = s.detach("ln -s /tmp held; echo up; until [ -e end ]; do sleep 0.02; done")
		for range 2 { // together they save more than 64 MiB
			s.run("touch big/.claude/*").succeeds()
		}
		w.write("end", "")
		w.cordon("job", "wait", id).exits(0)
	})
}

func TestUndoBringsBackNothingPlanted(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(plantedFunctions + "repo r; git -C r config core.hooksPath ci; mkdir r/ci sub node_modules")
		for file, hide := range map[string]string{
			"r/ci/pre-commit": "rm r/ci/pre-commit", "sub/.claude/s": "mv sub/.claude k", "p/.mcp.json": "mv p node_modules",
		} {
			r := w.startPaused(plantedFunctions + "put " + file + "; pause 1")
			w.inside(hide, "--undoable").exits(0)
			r.finish().exits(0)
			w.cordon("undo").refuses("--force")
			w.host("test ! -e " + file + " && cordon undo --force >&2 && cat " + file).prints("planted\n")
		}
	})
}
