//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// goldenDir is fixed because stored records hold absolute paths, and are named after their hashes.
	goldenDir     = "/srv/golden"
	goldenState   = goldenDir + "/home/.local/state/cordon"
	goldenListing = "testdata/golden/4d69ba8.txt"
	// goldenProgramsVariable names a folder of a release's programs, with which to write goldenListing anew.
	goldenProgramsVariable = "CORDON_GOLDEN_PROGRAMS"
)

// storedSinceRelease are the folders of the state that the released version never made.
var storedSinceRelease = []string{"quarantined", "planted", "pidfiles-v1", "writable-v1", "journals", "allowed", "agents-v1"}

// newGoldenWorld returns an ordinary user's world at goldenDir, in a mount namespace of the test's own.
func newGoldenWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, userID)
	w.unshareMounts()
	suite, err := unix.OpenTree(unix.AT_FDCWD, base, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	w.must(err)
	w.mountAt("/srv", "tmpfs", "tmpfs", "mode=755")
	w.must(os.Mkdir(base, 0o755), unix.MoveMount(suite, "", unix.AT_FDCWD, base, unix.MOVE_MOUNT_F_EMPTY_PATH))
	w.must(unix.Close(suite), os.Remove(w.ws))
	w.mountAt(goldenDir, "", w.dir, "")
	w.dir, w.home, w.ws = goldenDir, goldenDir+"/home", goldenDir+"/home"
	w.env = append(w.env, "HOME="+w.home)
	// A journal holds its workspace's inode number, and that of a tmpfs's top folder is always 1.
	w.tmpfsAt("~/killed")
	w.host("cp /bin/busybox ..") // the image has no program of its own
	return w
}

// unpackGolden returns a world that holds what the released version stored.
func unpackGolden(t *testing.T) *world {
	t.Helper()
	w := newGoldenWorld(t)
	listing, err := os.ReadFile(goldenListing)
	w.must(err)
	// A turn's folder has its date in its name, by which it would be pruned after two weeks.
	turnDate := regexp.MustCompile(`(\b0{11}\d)-\d{10}-`)
	w.unpackListing(turnDate.ReplaceAllString(string(listing), fmt.Sprintf("$1-%d-", time.Now().Unix())), w.home)
	return w
}

func writeGolden(t *testing.T, programs string) {
	w := newGoldenWorld(t)
	w.must(os.CopyFS(goldenDir+"/bin", os.DirFS(programs)))
	w.exec("PATH="+goldenDir+"/bin:/usr/bin:/bin", "sh", "-x", base+"/checkout/e2e/testdata/golden/make.sh").exits(0)
	w.must(os.WriteFile(goldenListing, []byte(w.listTree(w.home)), 0o644))
}

func TestGoldenStateOpensWhole(t *testing.T) {
	t.Parallel()
	if programs := os.Getenv(goldenProgramsVariable); programs != "" {
		t.Run("write", func(t *testing.T) { writeGolden(t, programs) })
	}
	// Each is named after its workspace in make.sh.
	for workspace, check := range map[string]func(*world){
		"trusted": checkGoldenProfiles, "secrets": checkGoldenSecrets, "homes": checkGoldenHome,
		"staged": checkGoldenStage, "history": checkGoldenHistory, "interrupted": checkGoldenInterruptedApply,
		"quarantine": checkGoldenQuarantine, "killed": checkGoldenKilledRun, "session": checkGoldenSession,
		"cache": checkGoldenCache, "filter": checkGoldenFilter, "large": checkGoldenSubmodules,
	} {
		t.Run(workspace, func(t *testing.T) {
			t.Parallel()
			w := unpackGolden(t)
			w.ws = w.home + "/" + workspace
			check(w)
		})
	}
}

func TestGoldenStateHasEveryDocumentedFolder(t *testing.T) {
	t.Parallel()
	w := unpackGolden(t)
	_, section, _ := strings.Cut(w.read(base+"/checkout/docs/internals.md"), "\n## Stored state\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var documented []string
	for _, firstCell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, name := range regexp.MustCompile("`([^`/]+)/?`").FindAllStringSubmatch(firstCell, -1) {
			found, err := filepath.Glob(goldenState + "/" + name[1] + "/*")
			w.must(err)
			if isNew := slices.Contains(storedSinceRelease, name[1]); isNew != (len(found) == 0) {
				t.Errorf("%s has %d golden files; in storedSinceRelease: %t", name[1], len(found), isNew)
			}
			for _, path := range found {
				documented = append(documented, filepath.Dir(path))
			}
		}
	}
	stored, err := filepath.Glob(goldenState + "/*")
	w.must(err)
	for _, path := range stored {
		if !slices.Contains(documented, path) {
			t.Errorf("docs/internals.md does not list %s", path)
		}
	}
}

func checkGoldenProfiles(w *world) {
	w.inside("echo $FROM_SETTINGS; touch ~/granted/file").exits(0).prints("settings\n")
	w.host("ls ~/granted").prints("file\n")
	w.inside("echo $FROM_PROFILE", "-p", "mine", "--no-project").succeeds().prints("profile\n")
	w.host("echo >>.cordon.json")
	w.inside("touch ~/granted/untrusted").says("cordon profile trust")
	w.host("ls ~/granted").prints("file\n")
}

func checkGoldenSecrets(w *world) {
	w.inside(`test "$USER_KEY $WORKSPACE_KEY" = 'fake-user-secret fake-workspace-secret'`,
		"--secret", "USER_KEY", "--secret", "WORKSPACE_KEY").exits(0)
	w.inside(`test "$HOME_KEY" = fake-home-secret`, "--home", "ada", "--secret", "HOME_KEY").succeeds()
	w.setSecret("fake-later-secret", "LATER_KEY").succeeds()
	w.inside(`test "$USER_KEY $LATER_KEY" = 'fake-user-secret fake-later-secret'`,
		"--secret", "USER_KEY", "--secret", "LATER_KEY").succeeds()
}

func checkGoldenHome(w *world) {
	const busybox, showImage = goldenDir + "/busybox", "cd /etc; grep -r . edited kept re*ed"
	onImage := func(script string, flags ...string) outcome {
		flags = append(flags, "--image", "tiny", "--read", busybox, "--", busybox, "sh", "-ec", script)
		return w.cordon(flags...).exits(0)
	}
	onImage(showImage).prints("edited:image\nkept:image\nremoved:image\nreplaced/old:image\n")
	onImage("cat ~/file $SHARED_PATH/file; echo later >>/etc/kept", "--home", "ada").prints("home\nshared\n")
	onImage(showImage, "--home", "ada").
		prints("edited:image\nedited:layer\nkept:image\nkept:later\nreplaced/new:layer\n")
	w.cordon("image", "list").succeeds().shows("tiny")
	w.cordon("home", "list").succeeds().shows("ada").shows("tiny")
}

// The workspaces staged and history, before and after make.sh's work on them.
const (
	showGoldenTree = `find . ! -type d -printf '%p %y %m\n' | sort; grep -r . | sort`
	goldenBefore   = "./edited f 644\n./removed f 644\n./replaced/old f 644\nedited:old\nremoved:old\nreplaced/old:old\n"
	goldenAfter    = "./edited f 755\n./link l 777\n./replaced/new f 644\nedited:new\nedited:old\nreplaced/new:new\n"
)

func checkGoldenStage(w *world) {
	w.cordon("diff").exits(0).shows("+new\n").shows("a/removed").shows("a/replaced/old")
	w.inside(showGoldenTree, "--stage").exits(0).prints(goldenAfter)
	w.host(showGoldenTree).prints(goldenBefore)
	w.cordon("apply").succeeds()
	w.host(showGoldenTree).prints(goldenAfter)
	w.cordon("undo").succeeds()
	w.host(showGoldenTree).prints(goldenBefore)
}

func checkGoldenHistory(w *world) {
	w.cordon("history").exits(0).shows("labelled").shows("echo last")
	w.cordon("undo").succeeds()
	w.host("ls").prints("edited\nlink\nreplaced\nsecond\n")
	w.cordon("undo").succeeds() // both runs of the labelled turn
	w.host(showGoldenTree).prints(goldenBefore)
	w.cordon("history").succeeds().prints("")
	w.cordon("redo").succeeds()
	w.host("cat second; rm second; " + showGoldenTree).prints("second\n" + goldenAfter)
}

func checkGoldenInterruptedApply(w *world) {
	w.host("ls").prints("a\n")
	w.inside("cat a b c").exits(0).prints("a\nb\nc\n").says("finished what was interrupted")
	// The turn has the date of its manifest, so it may be too old to undo.
	w.cordon("diff").succeeds().prints("")
	w.host("cat a b c; ls -A " + goldenState + "/unfinished").prints("a\nb\nc\n")
}

func checkGoldenQuarantine(w *world) {
	w.inside("true").exits(0) // cleans up after the killed run, so that the list has no message
	for _, item := range w.listQuarantine() {
		if filepath.Base(item.Stored) == ".envrc" {
			w.restoreQuarantined(item.ID, "--to", ".envrc").succeeds()
		}
	}
	w.host("cat .envrc").prints("quarantined\n")
}

func checkGoldenKilledRun(w *world) {
	w.inside("true").exits(0).says(".bashrc to quarantine").says(".git.killed to quarantine").says("may be your own") // it had no witness
	w.restoreQuarantined(".git.killed").succeeds()
	w.host("mv .git.killed/HEAD .git.killed/index .git; rm -r .git.killed; git status --short --branch").
		prints("## inside\nA  added\n")
	w.noRunIsLeft()
	w.restoreQuarantined(".bashrc").succeeds()
	w.host("cat .bashrc").prints("planted\n")
}

func checkGoldenSession(w *world) {
	w.namedSession("dormant").run("echo $FROM_PROFILE; touch staged").exits(0).prints("profile\n")
	w.host("ls").prints("")
	w.cordon("diff", "--stat").exits(0).shows("staged")
}

func checkGoldenCache(w *world) {
	w.inside("cd ~/.cache/pip; grep . *").exits(0).prints("added:warm\nkept:host\n")
	w.host("ls ~/.cache/pip").prints("kept\nremoved\n")
}

// The compiled filter is used on the kernel release for which it was made, and is made again on any other.
func checkGoldenFilter(w *world) {
	w.inside("mkdir new", "--seccomp", "./no-mkdir.json").fails().says("not permitted")
	w.inside("mkdir new").succeeds()
}

// The entry is for an index that has gone, so it must give way to one for the new index.
func checkGoldenSubmodules(w *world) {
	w.host(`git init -q; id=1111111111111111111111111111111111111111
		seq 1000 | xargs printf "100644 $id\t%s\n" | git update-index --index-info
		git update-index --add --cacheinfo 160000,$id,other`)
	const showEntry = "cat " + goldenState + "/submodules/*"
	w.host(showEntry).shows("\x00module\x00")
	w.inside("true").exits(0)
	w.host(showEntry).shows("\x00other\x00").lacks("module")
}
