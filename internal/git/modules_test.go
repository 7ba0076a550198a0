package git

import (
	"strings"
	"testing"
)

// withModules returns a git directory with the submodules x and app/logs.
func withModules(t *testing.T) string {
	t.Helper()
	dir := canonical(t.TempDir())
	mustShell(t, dir, "git init -q; git init -q --bare .git/modules/x; git init -q --bare .git/modules/app/logs")
	return dir + "/.git"
}

func TestNoFolderOfAModuleBecomesAGitDirectory(t *testing.T) {
	top := withModules(t)
	module := top + "/modules/x"
	for name := range strings.FieldsSeq(`info/HEAD info/commondir info/config info/objects info/Index hooks/commondir
		hooks/objects branches/commondir logs/objects logs/commondir refs/e/config refs/e/hooks/x refs/e/objects refs/e/objects/x rr-cache/e/commondir
		reftable/objects objects/objects objects/info/commondir lfs/HEAD lfs/objects/objects rebase-merge/Commondir
		rebase-apply/OBJECTS sequencer/commondir. worktrees/w/refs/e/objects worktrees/w/info/commondir config/HEAD`) {
		// The launch may have found the submodule, or only the repository above it.
		for _, found := range []string{top, module} {
			if got := locateIn(found, found, module+"/"+name, false).role; got != control {
				t.Errorf("from %s, %s has role %d", found, name, got)
			}
		}
	}
	for _, name := range []string{"config", "hooks/post-checkout", "index"} {
		if got := locateIn(top, top, top+"/modules/app/logs/"+name, false).role; got != control {
			t.Errorf("%s of app/logs has role %d", name, got)
		}
	}
	for name := range strings.FieldsSeq("info/exclude info/refs logs/HEAD refs/remotes/o/HEAD refs/heads/configure lfs/objects/a") {
		if locateIn(module, module, module+"/"+name, false).role == control {
			t.Errorf("%s is refused", name)
		}
	}
}

func TestWhereAModulesNameEnds(t *testing.T) {
	top := withModules(t)
	for below, want := range map[string]string{
		"deploy/config": "deploy", "deploy/config/": "deploy/config", "deploy/config/config": "deploy/config",
		"src/index/a/HEAD": "src/index/a", "a/testlib/": "a/testlib", "a/testlib": "a",
		"lib/hooks/HEAD": "lib/hooks", "lib/hooks/hooks/pre-commit": "lib/hooks", "lib/hooks/use/": "lib/hooks/use",
		"lib/hooks/pre-commit": "lib", "lib/hooks/commit-MSG": "lib", "lib/HOOKS/pre-commit": "lib",
		"docs/info/config": "docs/info", "docs/info/refs/": "docs/info", "docs/info/exclude": "docs",
		"x/hooks/config": "x", "x/hooks/pre-commit.d/": "x", "x/index/": "x", "a/logs/HEAD": "a", "a/commondir/": "a",
	} {
		name, isFolder := strings.CutSuffix(below, "/")
		if got := locateIn(top, top, top+"/modules/"+name, isFolder).dir; got != top+"/modules/"+want {
			t.Errorf("%s lies in %s, want %s", below, got, want)
		}
	}
}
