package git

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestStateIsCheckedByValue(t *testing.T) {
	commit := strings.Repeat("a", 40) + "\n"
	for _, c := range []struct{ name, harmless, refused string }{
		{"rebase-merge/git-rebase-todo", "pick 1 exec x\n# exec x\n; exec x\n", "pick 1\n\tx\tmake\n"},
		{"rebase-merge/GIT-REBASE-TODO", "break\n", "launch x\n"},
		{"rebase-merge/strategy", "ort\n", "index\n"},
		{"rebase-merge/strategy_opts", " --ours --subtree=a/b\n", " --ours --index-output=x\n"},
		{"rebase-merge/strategy_opts", `"theirs" "find-renames=50%"`, `"subtree=a --index-output=x"`},
		{"rebase-merge/strategy_opts", " '--patience'\n", `"subtree=*"`},
		{"rebase-merge/autostash", commit, "--help\n"},
		{"sequencer/todo", "revert 1 a\n", "exec make\n"},
		{"sequencer/opts", "[options]\nstrategy = ours\n", "[options] Strategy = a\\\nb\n"},
		{"sequencer/opts", "[options]\nstrategy-option = ours\n", "[options]\nstrategy-option = index-output=x\n"},
		{
			"sequencer/opts", "[options]\nstrategy-option = subtree=a\n",
			"[options]\nstrategy-option = subtree=a --index-output=x\n",
		},
		{"sequencer/opts", "[options]\nsignoff = true\n", "[options]\nnew = true\n"},
		{"rebase-apply/apply-opt", " '-p1' '--whitespace=fix' '--exclude=a b'\n", " '--build-fake-ancestor=x'\n"},
		{"rebase-apply/apply-opt", "\n", " '-p1' '--unsafe-paths'\n"},
		{"MERGE_AUTOSTASH", commit, "-q\n"},
		{"MERGE_RR", "", commit[:40] + "\t/etc/passwd\x00"},
		{"BISECT_START", "topic/a\n", "--pathspec-from-file=/etc/passwd\n"},
		{"BISECT_TERMS", "new\nold\n", "--help\nold\n"},
		{"BISECT_NAMES", ` '--' 'it'\''s' '$(a)'` + "\n", " '--' $(a)\n"},
	} {
		if err := vetState(c.name, []byte(c.harmless)); err != nil {
			t.Errorf("%s %q: %v", c.name, c.harmless, err)
		}
		if !isState(c.name) || vetState(c.name, []byte(c.refused)) == nil {
			t.Errorf("%s %q was admitted", c.name, c.refused)
		}
	}
	for _, name := range []string{
		"rebase-merge/new", "rebase-merge/1", "rebase-apply/a/next", "sequencer", "MERGE_NEW", "BISECT_NEW",
	} {
		if !isState(name) || vetState(name, nil) == nil {
			t.Errorf("the unknown file %s was admitted", name)
		}
	}
}

func TestStateThatGitWritesIsAdmitted(t *testing.T) {
	const setup = `export GIT_AUTHOR_NAME=n GIT_COMMITTER_NAME=n EMAIL=e@example.test GIT_EDITOR=true
		git init -q -b main; echo 0 >a; echo 0 >dirty; git add .; git commit -qm 0; git branch topic
		echo main >a; git commit -qam main; git switch -q topic
		for i in 1 2 3; do echo $i >$i; git add $i; git commit -qm $i; git branch b$i; done
		echo topic >a; git commit -qam topic; git commit -q --allow-empty -m last; `
	for _, script := range []string{
		"echo 1 >dirty; ! git rebase --autostash --signoff --update-refs --rerere-autoupdate -v -X patience -X find-renames=50% main",
		"! git rebase -i -r -q -s resolve --committer-date-is-author-date --empty=keep --reschedule-failed-exec main",
		"GIT_SEQUENCE_EDITOR='sed -i -e 2s/pick/fixup/ -e 3,4s/pick/squash/' git rebase -i --ignore-date main || :",
		"GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -i --root",
		"echo 1 >dirty; ! git rebase --apply --autostash -q -C1 --whitespace=fix --ignore-whitespace main",
		"git format-patch -q main; git switch -q main; ! git am -s -k -p1 --exclude='a b' --reject --quoted-cr=strip 000[1-4]*",
		"git format-patch -q main; git switch -q main; ! git am -3 000[1-4]*",
		"git switch -q main; ! git cherry-pick -x -s --allow-empty --keep-redundant-commits --cleanup=strip --strategy=ort -X histogram ..topic",
		"git switch -q main; ! git revert --no-edit topic~ topic~2",
		"echo 1 >dirty; ! git merge --autostash --no-ff main",
		"git bisect start --first-parent --term-new=slow --term-old=fast topic main~ -- 1 2 a \"it's!\"",
		"git bisect start --no-checkout topic main~; git bisect run false",
	} {
		dir, seen := t.TempDir(), 0
		mustShell(t, dir, setup+script)
		gitdir := os.DirFS(dir + "/.git")
		err := fs.WalkDir(gitdir, ".", func(name string, e fs.DirEntry, err error) error {
			if err != nil || e.IsDir() || !isState(name) {
				return err
			}
			seen++
			data, err := fs.ReadFile(gitdir, name)
			if refusal := vetState(name, data); refusal != nil {
				t.Errorf("%s: %s %q: %v", script, name, data, refusal)
			}
			return err
		})
		if err != nil || seen < 3 {
			t.Errorf("%s: saw %d files, %v", script, seen, err)
		}
	}
}
