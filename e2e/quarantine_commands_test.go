//go:build e2e

package e2e

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

type listedQuarantine struct {
	ID, Type, Path, Reason, Stored string
	Time                           time.Time
}

func (w *world) listQuarantine() []listedQuarantine {
	w.t.Helper()
	var list struct{ Quarantine []listedQuarantine }
	w.must(json.Unmarshal([]byte(w.cordon("quarantine", "list", "--json").succeeds().stdout), &list))
	return list.Quarantine
}

func (w *world) restoreQuarantined(args ...string) outcome {
	w.t.Helper()
	return w.cordon(append([]string{"quarantine", "restore"}, args...)...)
}

func TestQuarantineListsAndRestores(t *testing.T) {
	onEachDisk(t, func(w *world) {
		w.cordon("quarantine", "list").succeeds().prints("")
		began := time.Now()
		w.insideWatched("echo x >f; chmod 750 f; mv f .envrc; mkdir -p d/e; echo y >d/e/f; mv d .vscode; ln -s ~/nowhere .bashrc").exits(0)
		types := map[string]string{w.path(".envrc"): "file", w.path(".vscode"): "folder", w.path(".bashrc"): "link"}
		items, text := w.listQuarantine(), w.cordon("quarantine", "list").succeeds()
		text.check(len(items) == 3, "three files")
		for _, item := range items {
			text.shows(item.ID).shows(item.Path + ": it is a protected path").shows("now at " + item.Stored)
			text.check(types[item.Path] == item.Type && item.Time.After(began) && w.exists(item.Stored),
				"the right fields for "+item.Path)
			w.restoreQuarantined(item.ID).succeeds().prints("restored " + item.Path + "\n")
			w.restoreQuarantined(item.ID).refuses("nothing in quarantine")
		}
		w.host("cat .envrc .vscode/e/f; stat -c %a .envrc; readlink .bashrc; ls -A | wc -l").
			prints("x\ny\n750\n" + w.home + "/nowhere\n3\n")
		w.host("cordon quarantine list; find ~/.local/state/cordon -path '*/quarantine?*' ! -name quarantined").prints("")
	})
}

func TestQuarantineRestoreReplacesNothingAndFollowsNoLink(t *testing.T) {
	onEachDisk(t, func(w *world) {
		w.mkdir("~/outside")
		w.insideWatched("mkdir sub; echo planted >sub/p; echo first >.envrc", "--protect", "sub/p").exits(0)
		w.insideWatched("rmdir sub; ln -s ~/outside sub; echo second >.envrc").exits(0)
		w.restoreQuarantined("sub/p").refuses("is a link")
		w.restoreQuarantined("sub/p", "--to", "sub/q").refuses("is a link")
		w.restoreQuarantined("sub/p", "--to", "sub").refuses("it exists")
		w.host("rm sub")
		w.restoreQuarantined("sub/p").refuses("folder does not exist")
		w.host("mkdir sub")
		w.restoreQuarantined(".envrc", "sub/p").refuses("2 files in quarantine came from").
			shows("restored " + w.path("sub/p"))

		items := w.listQuarantine()
		w.linkTo(w.path("~/outside/file"), ".envrc")
		w.restoreQuarantined(items[0].ID).refuses("it exists")
		w.host("rm .envrc; echo own >.envrc")
		w.restoreQuarantined(items[0].ID).refuses("it exists")
		w.restoreQuarantined(items[0].ID, "--to", "").refuses("--to is empty")
		w.restoreQuarantined(items[0].ID, "--to", "newer").succeeds()
		w.restoreQuarantined("--to", "sub/", ".envrc").succeeds()
		w.host("cat .envrc newer sub/.envrc sub/p; ls -A ~/outside; ls -A | wc -l").
			prints("own\nsecond\nfirst\nplanted\n3\n")
	})
}

func TestQuarantineRestoresNoFileThatARunCanReach(t *testing.T) {
	onEachDisk(t, func(w *world) {
		w.insideWatched("echo reviewed >f; chmod 750 f; mkdir d; ln f d/tasks.json; ln f .envrc; mv d .vscode").exits(0)
		w.restoreQuarantined(".envrc", ".vscode").succeeds()
		w.insideWatched("echo later >>f").succeeds()
		w.host("cat .envrc .vscode/*; stat -c %a .envrc; ls -A .vscode").prints("reviewed\nreviewed\n750\ntasks.json\n")
	})
}

func TestQuarantineListShowsHostileNamesAsText(t *testing.T) {
	asEach(t, func(w *world) {
		const name = ".git/hooks/a\033[2J\nforged\xff\u009b"
		w.cordon("--writes", "watched", "--", "sh", "-c", `git init -q; touch "$0"`, name).exits(0)
		w.cordon("quarantine", "list").succeeds().shows(`a\x1b[2J\nforged\xff\u009b`).lacks("\033").lacks("\nforged")
		w.cordon("quarantine", "list", "--json").succeeds().lacks("\u009b").lacks("\xff")
		w.restoreQuarantined(w.listQuarantine()[0].ID).succeeds().
			lacks("\033").check(w.exists(name), "the name, byte for byte")
	})
}

func TestQuarantineRestoresGitSettings(t *testing.T) {
	onEachDisk(t, func(w *world) {
		const plant = `git init -q; git remote add old /old; git config core.editor theirs; git config alias.st '!git status'
			echo '# a comment' >>.git/config; cp .git/config before`
		w.insideWatched(plant).exits(0).says(".git/config to quarantine")
		w.exec("git", "config", "alias.st").exits(1)
		w.write(".git/config.lock", "")
		w.restoreQuarantined(".git/config").refuses("config.lock")
		w.host("rm .git/config.lock")
		w.restoreQuarantined(".git/config").succeeds()
		w.host("cmp before .git/config; cordon quarantine list; rm -rf .git").prints("")

		w.insideWatched(plant).exits(0)
		w.host("git remote remove old; git config core.editor own; echo '# mine' >>.git/config; chmod 600 .git/config")
		for range 2 {
			w.restoreQuarantined(".git/config").succeeds().shows("edited since")
			w.host("git config --get-all alias.st; git config core.editor; git remote; tail -1 .git/config; stat -c %a .git/config").
				prints("!git status\nown\n# mine\n600\n")
		}
		w.exec("cmp", "before", w.listQuarantine()[0].Stored).succeeds()
	})
}

// The first release kept the files alone, with no record.
func TestQuarantineOfTheFirstReleaseListsAndRestores(t *testing.T) {
	onEachDisk(t, func(w *world) {
		const (
			folder   = "~/.local/state/cordon/quarantine-20260102-030405-4711-dg0a1b2c3d4e/"
			stripped = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n"
			config   = stripped + "[alias]\n\tst = !git status\n"
		)
		stored := map[string]string{
			".envrc": "first\n", "2-.envrc": "second\n", ".vscode/tasks.json": "{}\n",
			"config": config, "pre-commit": "#!/bin/sh\n",
		}
		for name, text := range stored {
			w.write(folder+name, text)
		}
		w.must(os.Chmod(w.path(folder+"pre-commit"), 0o755))
		w.host("git init -q")
		w.write(".git/config", stripped)
		places := map[string]string{
			".envrc": ".", "2-.envrc": "other", ".vscode": ".vscode", "config": ".git/config", "pre-commit": ".git/hooks",
		}
		text := w.cordon("quarantine", "list").succeeds().shows("2026-01-02 03:04:05").shows("--to")
		items := w.listQuarantine()
		text.check(len(items) == len(places), "all five")
		for _, item := range items {
			w.restoreQuarantined(item.ID).refuses("no record").says(item.ID + " --to")
			w.restoreQuarantined(item.ID, "--to", places[strings.TrimPrefix(item.Stored, w.path(folder))]).succeeds()
		}
		w.host("cat .envrc other .vscode/tasks.json .git/config; test -x .git/hooks/pre-commit; cordon quarantine list").
			prints("first\nsecond\n{}\n" + config)
	})
}

func (p *process) awaitMoveMessage() {
	p.w.t.Helper()
	p.w.eventually(func() bool { return strings.Contains(p.stderr.String(), "cordon quarantine restore") }, p.stderr.String)
}

func TestQuarantineIsToldWhileTheCommandRuns(t *testing.T) {
	onEachDisk(t, func(w *world) {
		for _, flags := range [][]string{nil, w.namedSession("s").flags()} {
			r := w.startPaused("pause 1; echo x >.envrc; read -r _", withWatcher(flags...)...)
			_, err := io.WriteString(r.input, "\n")
			w.must(err)
			r.awaitMoveMessage()
			w.restoreQuarantined(".envrc").refuses("would move")
			out := r.finish().exits(0).says("--write " + w.path(".envrc"))
			out.check(strings.Count(out.stderr, "to quarantine") == 1, "one message")
			w.host("cordon quarantine restore .envrc >/dev/null; cat .envrc; rm .envrc").prints("x\n")
		}
	})
}

func TestQuarantineIsToldToAJobsLogAndWaiter(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		id := s.detach(`await() { until [ -e $1 ]; do sleep 0.02; done; }
			echo up; await begin; echo x >.envrc; await go; git init -q; touch .git/hooks/pre-push`, withWatcher()...)
		w.write("begin", "")
		w.awaitLog(id, "cordon quarantine restore")
		waiter := w.start(w.command("cordon", "job", "wait", id))
		waiter.awaitMoveMessage()
		s.run("true", withWatcher()...).exits(0).says(".envrc to quarantine")
		w.write("go", "")
		live, late := waiter.wait().exits(0), w.cordon("job", "wait", id).exits(0)
		for _, text := range []string{live.stderr, late.stderr, w.cordon("job", "logs", id).stdout} {
			live.check(strings.Count(text, ".envrc to quarantine") == 1 &&
				strings.Count(text, "pre-push to quarantine") == 1, "each once in "+text)
		}
	})
}

func TestQuarantineMessageSuitsARawTerminal(t *testing.T) {
	asEach(t, func(w *world) {
		c := w.atPrompt()
		c.enter("cordon run --writes watched -c 'touch .envrc; until [ -e go ]; do sleep 0.02; done'")
		w.eventually(func() bool { return strings.Contains(c.screen.String(), "cordon: fix") }, c.screen.String)
		w.write("go", "")
		c.status(0)
		if screen := c.screen.String(); !strings.Contains(screen, "during the run\r\ncordon: fix") {
			w.t.Fatalf("%q", screen)
		}
	})
}

func TestQuarantineGoesOnWhileNobodyReadsItsMessages(t *testing.T) {
	asEach(t, func(w *world) {
		unread, stderr, err := os.Pipe()
		w.must(err)
		cmd := w.sandboxWatched(`yes >&2 & sleep 0.2
			for name in .envrc .bashrc .zshrc; do touch $name; while [ -e $name ]; do sleep 0.02; done; done; echo gone`)
		cmd.Stderr = stderr
		p := w.start(cmd)
		p.await("gone")
		w.must(stderr.Close())
		go func() { _, _ = io.Copy(io.Discard, unread) }()
		p.wait().exits(0)
		w.must(unread.Close())
	})
}

func TestQuarantineOutlivesAReaderThatHasGone(t *testing.T) {
	asEach(t, func(w *world) {
		gone, stderr, err := os.Pipe()
		w.must(err, gone.Close())
		cmd := w.sandboxWatched(
			`for name in .envrc .bashrc; do touch $name; while [ -e $name ]; do sleep 0.02; done; done; sleep 0.1; echo done`)
		cmd.Stderr = stderr
		w.start(cmd).wait().exits(0).prints("done\n")
		w.must(stderr.Close())
	})
}

func TestQuarantineMessagesHoldNoSecret(t *testing.T) {
	asEach(t, func(w *world) {
		const value = "fake-value-0123456789"
		w.setSecret(value, "API_KEY").succeeds()
		s := w.namedSession("s")
		id := s.detach("echo up; sleep 999", withWatcher()...)
		s.run(`git init -q; touch ".git/hooks/$API_KEY"`, withWatcher("--secret", "API_KEY")...).
			exits(0).says("[secret:API_KEY] to quarantine").lacks(value)
		w.awaitLog(id, "[secret:API_KEY] to quarantine")
		w.cordon("job", "logs", id).lacks(value)
	})
}
