package git

import (
	"strings"
	"testing"
)

func TestRoles(t *testing.T) {
	for want, names := range map[role]string{
		control: `commondir gitdir CONFIG Config config. Index head hooks.lock remotes/origin branches/origin Hooks/x hooks/a/b
			objects/info/alternates objects/info/ALTERNATES objects/info/altern~1 objects/tmp_objdir-x/info/alternates. Objects/x
			rebase-merge/new-option rebase-merge/a/b rebase-merge/GIT-RE~1 rebase-merge/strategy. Rebase-Merge/strategy merge_rr
			worktrees/w/config worktrees/w/objects modules/a/commondir modules/a/b/CONFIG modules/a/REFS/x
			modules/a/logs/objects modules/a/refs/x/commondir modules/a/lfs/HEAD safe/x ` + "\u200bHEAD conﬁg",
		hook:        "hooks/pre-commit modules/a/b/hooks/post-checkout",
		template:    "hooks/pre-commit.sample info/attributes description",
		folder:      "objects refs objects/info modules modules/a modules/a/b modules/hooks worktrees/w rebase-merge",
		history:     "objects/ab/cd refs/heads/config refs/heads/objects/x logs/HEAD packed-refs lfs/objects/a modules/a/lfs/objects/a",
		plainData:   "ORIG_HEAD COMMIT_EDITMSG objects/ab/tmp_obj_x lfs/tmp/x rebase-merge/done rebase-apply/0001 info/refs",
		transient:   "index.lock index.lock.lock refs/heads/a.lock sharedindex_a1 gc.pid rebase-merge/sedabcdef modules/a/tAb3dEf",
		stateFile:   "MERGE_RR BISECT_START rebase-merge/git-rebase-todo rebase-merge/Strategy_Opts sequencer/opts",
		configFile:  "config config.worktree modules/a/config modules/a/testlib/config worktrees/w/modules/a/config",
		indexFile:   "index worktrees/größe/index modules/a/modules/b/index",
		headFile:    "HEAD modules/a/HEAD",
		commonFile:  "worktrees/w/commondir",
		backPointer: "worktrees/w/gitdir",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := locateIn("/modules/.git", "/modules/.git", "/modules/.git/"+name, false).role; got != want {
				t.Errorf("%q has role %d, want %d", name, got, want)
			}
		}
	}
}

func TestConfigChanges(t *testing.T) {
	const old = "# mine\n[core]\n\tbare = false\n\thooksPath = h ; why\n[include]\n\tpath = x\n"
	edit := func(from, to string) string { return strings.Replace(old, from, to, 1) }
	const tracking = "[branch \"a\"]\n\tremote = origin\n"
	for written, want := range map[string]string{
		old + tracking: old + tracking,
		edit("[include]", "\tworktree = /\n[include]"):           old,
		edit("[include]", "[core]worktree=/\n[include]"):         "",
		edit("= h ", "= i "):                                     "",
		edit("\thooksPath", "#hooksPath"):                        "",
		edit("\thooksPath", "[core \"\"]\n\thooksPath"):          "",
		edit("\thooksPath", "[user]\n\tname = a\\\n\thooksPath"): "",
		edit("false", "true"):                                    "",
		old + "[user]\n\tname = a\x00\n":                         "",
		old + "[extensions]\n\tworktreeConfig = true\n":          "",
		old + "[user": "",
		"[include]\n\tpath = x\n[core]\n\tbare = false\n\thooksPath = h\n": "",
	} {
		got, err := vetConfig([]byte(old), []byte(written), false)
		if string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", written, got, err)
		}
	}
}
