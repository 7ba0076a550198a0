//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// changesOfF are the ways to change the file f, in Python.
var changesOfF = map[string]string{
	"append":    `open("f", "a").write("more")`,
	"overwrite": `open("f", "w").write("new")`,
	"read-only": `os.open("f", os.O_RDONLY | os.O_TRUNC)`,
	"truncate":  `os.truncate("f", 2)`,
	"chmod":     `os.chmod("f", 0o600)`,
	"fchmod":    `os.fchmod(os.open("f", os.O_RDONLY), 0o600)`,
	"times":     `os.utime("f", (5, 5))`,
	"set":       `os.setxattr("f", "user.b", b"new")`,
	"remove":    `os.removexattr("f", "user.a")`,
	"symlink":   `os.symlink("f", "l"); open("l", "a").write("more")`,
	"reopen":    `open(f"/proc/self/fd/{os.open('f', os.O_PATH)}", "a").write("more")`,
	"relink":    `os.link("f", "g"); os.rename("g", "h"); os.unlink("f"); os.rename("h", "f"); open("f", "a").write("more")`,
}

// linkFromStore makes NAME/f a hard link to ~/store/NAME for each name, and returns a script that makes each change there.
func (w *world) linkFromStore(changes map[string]string) (script string) {
	w.t.Helper()
	w.host(`rm -rf ~/store ./*`)
	for name, change := range changes {
		store := w.path("~/store/" + name)
		w.write(store, "stored")
		w.mkdir(name)
		w.must(unix.Setxattr(store, "user.a", []byte("old"), 0), os.Chtimes(store, time.Time{}, time.Unix(1000, 0)),
			os.Link(store, w.path(name+"/f")))
		script += "os.chdir('" + w.path(name) + "')\n" + change + "\n"
	}
	return script
}

// describeStored leaves out the time unless a test has set it.
func (w *world) describeStored(name string) string {
	w.t.Helper()
	info, err := os.Stat(w.path(name))
	w.must(err)
	attributes := make([]byte, 100)
	size, err := unix.Listxattr(w.path(name), attributes)
	w.must(err)
	return fmt.Sprintf("%q %v %d %q", w.read(name), info.Mode(), min(info.ModTime().Unix(), 2000), attributes[:size])
}

const untouchedInStore = `"stored" -rw-r--r-- 1000 "user.a\x00"`

func TestAFileWithOlderHardLinksIsCopiedBeforeItChanges(t *testing.T) {
	asEach(t, func(w *world) {
		// With no broker the store changes, and shows what is to become of the workspace's name.
		w.startPython(w.linkFromStore(changesOfF), "--writes", "watched").wait().succeeds()
		want := map[string]string{}
		for name := range changesOfF {
			want[name] = w.describeStored("~/store/" + name)
		}
		w.startPython(w.linkFromStore(changesOfF)).wait().succeeds()
		for name := range changesOfF {
			own, stored := w.describeStored(name+"/f"), w.describeStored("~/store/"+name)
			if want[name] == untouchedInStore || own != want[name] || stored != untouchedInStore {
				w.t.Errorf("%s: the file is %s, want %s; the store has %s", name, own, want[name], stored)
			}
		}
		w.host(`find . -name '.cordon*'`).prints("")
	})
}

func TestAFileWithOlderHardLinksCannotBeChangedOnceItsNameIsGone(t *testing.T) {
	changes := map[string]string{}
	for name, act := range map[string]string{
		"open": `open, own, "w"`, "truncate": `os.truncate, own, 2`, "chmod": `os.chmod, own, 0o600`,
		"fchmod": `os.fchmod, fd, 0o600`, "times": `os.utime, own, (5, 5)`, "set": `os.setxattr, fd, "user.b", b"new"`,
	} {
		for how, removal := range map[string]string{
			"unlinked": `os.unlink("f")`,
			"replaced": `open("g", "w"); os.rename("g", "f")`,
			// The name that the kernel gives a removed file.
			"imitated": `os.unlink("f"); open("f (deleted)", "w")`,
		} {
			changes[name+"-"+how] = `fd = os.open("f", os.O_RDONLY); own = f"/proc/self/fd/{fd}"; ` + removal + "; print(attempt(" + act + "))"
		}
	}
	asEach(t, func(w *world) {
		for writes, answer := range map[string]string{"watched": "ok\n", "broker": "EACCES\n"} {
			w.startPython(w.linkFromStore(changes), "--writes", writes).wait().exits(0).prints(strings.Repeat(answer, len(changes)))
			for name := range changes {
				if stored := w.describeStored("~/store/" + name); (stored == untouchedInStore) != (writes == "broker") {
					w.t.Errorf("%s, %s: the store has %s", writes, name, stored)
				}
			}
		}
	})
}

func TestTheCommandsOwnHardLinksStayLinked(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("watched/older", "a")
		w.write("broker/older", "a")
		w.inBothModes(`
open("newer", "w").write("a")
for name in "older", "newer":
    fd = os.open(name, os.O_RDONLY)
    os.link(name, "two"); os.link("two", "three")
    open("two", "a").write("b"); os.chmod("three", 0o600)
    os.unlink("two"); open("three", "a").write("c")
    os.unlink(name); os.fchmod(fd, 0o640)
    print(os.read(fd, 9), oct(os.stat("three").st_mode), os.stat("three").st_ino == os.fstat(fd).st_ino)
    os.unlink("three")`, strings.Repeat("b'abc' 0o100640 True\n", 2))
	})
}

// The count of the command's own names must fall when a rename replaces one.
func TestALinkThatTheUserMakesDuringARunIsNotTheCommands(t *testing.T) {
	asEach(t, func(w *world) {
		run := w.startPython(`
open("f", "w").write("a"); os.link("f", "g"); open("h", "w"); os.rename("h", "g")
pause("ready"); open("f", "a").write("b")`)
		run.await("ready")
		w.host(`ln f ~/kept; touch ready`)
		run.wait().succeeds()
		w.host(`cat f; echo; cat ~/kept`).prints("ab\na")
	})
}

func TestSetuidAndSetgidAreLeftOutOfFiles(t *testing.T) {
	const script = `
os.umask(0)
for name in "chmod", "fchmod", "proc": open(name, "w")
os.chmod("chmod", 0o6755)
os.fchmod(os.open("fchmod", os.O_RDONLY), 0o6755)
os.chmod(f"/proc/self/fd/{os.open('proc', os.O_PATH)}", 0o6755)
os.open("open", os.O_RDONLY | os.O_CREAT, 0o6755)
os.mknod("mknod", 0o106755)
assert libc.linkat(-100, b"/proc/self/fd/%d" % os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o6755), -100, b"unnamed", 0x400) == 0
os.fchmod(1, 0o6755)
# A write through this would keep the bits.
os.open("mapped", os.O_RDWR)
os.mkdir("folder"); os.chmod("folder", 0o2775)`
	asEach(t, func(w *world) {
		w.letSee("~/script.py")
		w.write("~/script.py", "import ctypes, os; libc = ctypes.CDLL(None)"+script)
		for writes, mode := range map[string]string{"watched": "6755\n", "broker": "755\n"} {
			w.host(`rm -rf ./* ~/given; touch mapped; chmod 6755 mapped
				cordon run --writes ` + writes + ` -- python3 ~/script.py >>~/given
				stat -c %a chmod fchmod proc open mknod unnamed ~/given mapped folder`).prints(strings.Repeat(mode, 8) + "2775\n")
		}
	})
}

// The gates and recorders go by names, so they would miss this change of the one that is left.
func TestAFileIsNotWrittenThroughARemovedLinkOfTheCommandsOwn(t *testing.T) {
	asEach(t, func(w *world) {
		const script = `echo old >kept; ln kept other; exec 3<other; %s; echo new >>/proc/self/fd/3`
		w.inside(fmt.Sprintf(script, "rm other")).fails().says("this name of it has been removed")
		w.host(`cat kept`).prints("old\n")
		w.inside(fmt.Sprintf(script, "true")).succeeds()
		w.host(`cat kept`).prints("old\nnew\n")
	})
}
