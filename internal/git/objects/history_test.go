package objects

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// shell runs a script in dir, with a git that knows none of the user's settings.
func shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=T", "GIT_AUTHOR_EMAIL=t@example.test", "GIT_COMMITTER_NAME=T", "GIT_COMMITTER_EMAIL=t@example.test",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func newRepository(t testing.TB, script string) (Repository, string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	shell(t, dir, script)
	repo := Repository{Dir: dir + "/.git", Common: dir + "/.git", NewHash: sha1.New}
	if strings.Contains(script, "sha256") {
		repo.NewHash = sha256.New
	}
	return repo, dir
}

// commits gives d/f the contents 1 to 6, among enough other files for the trees to be stored as deltas.
const commits = `mkdir d; for i in $(seq 40); do echo $i >d/other$i; done
	for i in 1 2 3 4 5 6; do echo $i >d/f; git add .; git commit -qm $i; done
`

func hasText(h *History, name, text string) bool {
	defer h.Release()
	return h.Has(name, func(v Version) bool { return v == Version{File, h.repo.BlobID([]byte(text + "\n"))} })
}

func TestEveryWayOfStoringIsRead(t *testing.T) {
	const hasDeltas = "; git verify-pack -v .git/objects/pack/*.idx | grep -q 'chain length'"
	for name, script := range map[string]string{
		"loose":         "git init -q;" + commits,
		"offset deltas": "git init -q;" + commits + "git gc -q" + hasDeltas,
		"named deltas":  "git init -q;" + commits + "git -c repack.useDeltaBaseOffset=false gc -q" + hasDeltas,
		"sha256":        "git init -q --object-format=sha256;" + commits + "git -c repack.useDeltaBaseOffset=false gc -q" + hasDeltas,
		"large offsets": "git init -q;" + commits + "git gc -q; cd .git/objects/pack; rm *.idx; git index-pack --index-version=2,64 *.pack",
		"alternates": "git init -q a; cd a;" + commits + `cd ..; git clone -qs a b; mv b/.git .
			printf '# note\n.\n../../a/.git/objects\n' >.git/objects/info/alternates`,
	} {
		t.Run(name, func(t *testing.T) {
			repo, _ := newRepository(t, script)
			h := Snapshot(repo)
			for i := range 8 {
				if got := hasText(h, "d/f", fmt.Sprint(i)); got != (i >= 1 && i <= 6) {
					t.Errorf("version %d: %v", i, got)
				}
			}
			isAbsent := func(v Version) bool { return v.Mode == Absent }
			if hasText(h, "d/other2", "1") || h.Has("d/f", isAbsent) || !h.Has("d/f/below", isAbsent) {
				t.Error("paths are confused")
			}
			at := func(text string) []Version { return []Version{{File, repo.BlobID([]byte(text))}} }
			if !h.HeadHas("d/f", at("6\n")) || h.HeadHas("d/f", at("5\n")) {
				t.Error("HEAD is misread")
			}
			h.Release()
		})
	}
}

func TestOnlyWhatTheRefsLedToCounts(t *testing.T) {
	repo, dir := newRepository(t, `git init -q; echo base >f; git add f; git commit -qm base
		make() { git commit-tree -m "$1" "$(printf '100644 blob %s\tf\n' "$(echo "$1" | git hash-object -w --stdin)" | git mktree)"; }
		git tag -am tag v1 "$(make tagged)"; git branch moved "$(make outdated)"; git pack-refs --all
		git branch -f moved "$(make moved)"; git update-ref refs/remotes/o/deep/b "$(make remote)"
		git worktree add -q --detach linked "$(make linked)"
		for text in older newer; do echo $text >f; git stash -q; done
		git replace HEAD "$(make replacement)"; make dangling
		echo "$(git rev-parse HEAD) $(make grafted)" >.git/info/grafts`)
	h := Snapshot(repo)
	shell(t, dir, "rm .git/info/grafts; echo later >f; git commit -qam later")
	for text, want := range map[string]bool{
		"base": true, "tagged": true, "moved": true, "remote": true, "linked": true, "older": true, "newer": true,
		"outdated": false, "replacement": false, "dangling": false, "grafted": false, "later": false,
	} {
		if hasText(h, "f", text) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestAnObjectUnderAnotherNameIsMissing(t *testing.T) {
	repo, dir := newRepository(t, "git init -q; echo old >f; git add f; git commit -qm old")
	h := Snapshot(repo)
	shell(t, dir, `file() { echo .git/objects/$(git rev-parse "$1" | sed 's,..,&/,'); }
		echo new >f; git commit -qam new; cp -f $(file HEAD:) $(file HEAD~:)`)
	if h.Has("f", func(Version) bool { return true }) {
		t.Error("the swapped tree was read, or taken for an absence")
	}
	h.Release()
	if !hasText(Snapshot(repo), "f", "new") {
		t.Error("the tree is not found under its own name")
	}
}
