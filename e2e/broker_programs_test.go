//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTreesDeeperThanAPathCanBeMadeAndRemoved(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
top = os.open(".", os.O_RDONLY)
for _ in range(45):
    os.mkdir("d" * 200); os.chdir("d" * 200)
with open("f", "w") as f:
    f.write("deep"); os.fchmod(f.fileno(), 0o600); os.fchown(f.fileno(), -1, os.getgid())
os.link("f", "g"); os.symlink("f", "l"); os.rename("g", "h"); os.chmod("l", 0o640); os.utime("h", (1, 1)); os.truncate("f", 2)
os.chmod(".", 0o750)
os.fchdir(top)
sys.stdout.flush()
subprocess.run("""set -e; chmod -R g+w d*; find d* -name h -printf '%m %n %s\n'; rm -rf d*; ls""", shell=True, check=True)`,
			"660 2 2\n")
	})
}

func TestTheCallersLimitOnFileSizeHolds(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
signal.signal(signal.SIGXFSZ, lambda *_: print("signal"))
open("f", "w").close(); open("fixed", "w").close(); os.chmod("fixed", 0o444); os.truncate("f", 3000)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for name, size in ("f", 2000), ("f", 2001), ("f", 0), ("f", 1000), ("fixed", 2000):
    print(attempt(os.truncate, name, size))
print(attempt(os.write, os.open("f", os.O_WRONLY | os.O_APPEND), b"x"))`,
			"ok\nsignal\nEFBIG\nok\nok\nEACCES\nsignal\nEFBIG\n")
	})
}

// A program cannot be executed while anybody has it open for writing, and a lock lasts until the last close.
func TestTheBrokerKeepsNoFileOpenAfterACall(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
program = open("/bin/true", "rb").read()
for i in range(200):
    with open("program", "wb") as f:
        fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)
        f.write(program); f.flush(); os.fchmod(f.fileno(), 0o755)
    if i % 2: os.truncate("program", len(program))
    assert os.waitpid(os.posix_spawn("./program", ["true"], {}), 0)[1] == 0
os.unlink("program")
open("program", "wb").write(open("/bin/sleep", "rb").read()); os.chmod("program", 0o755)
with subprocess.Popen(["./program", "999"]) as running:
    print(attempt(os.open, "program", os.O_WRONLY), attempt(os.truncate, "program", 0)); running.kill()`, "ETXTBSY ETXTBSY\n")
	})
}

func TestAThreadWithDescriptorsOfItsOwnIsServed(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
os.mkdir("a"); os.mkdir("b")
fd = os.open("a", os.O_RDONLY)
def own():
    assert libc.unshare(0x400) == 0 # CLONE_FILES
    os.dup2(os.open("b", os.O_RDONLY), fd)
    os.mkdir("made", dir_fd=fd); os.mkdir(f"/proc/thread-self/fd/{fd}/more")
thread = threading.Thread(target=own); thread.start(); thread.join()
print(os.listdir("a"), sorted(os.listdir("b")))`, "[] ['made', 'more']\n")
	})
}

func TestTheUserMayRenameTheWorkspaceDuringARun(t *testing.T) {
	for _, name := range []string{"~/project/ws", "~/project"} {
		t.Run(name[2:], func(t *testing.T) {
			asEach(t, func(w *world) {
				w.ws = w.path("~/project/ws")
				w.write("old", "old\n")
				run := w.startPython(`
work(); pause("ready")
work(); open("old", "a").write("more\n"); os.fchmod(os.open("old", os.O_RDONLY), 0o600); os.rename("old", "new")
print(attempt(open, ".envrc", "w"), attempt(open, "envrc", "w"))`)
				run.await("ready")
				w.must(os.Rename(w.path(name), w.path(name+"-moved")))
				w.ws = w.path(name+"-moved") + w.ws[len(w.path(name)):]
				w.write("ready", "")
				run.wait().exits(0).prints("ready\nEACCES ok\n")
				w.host("cat new; stat -c %a new").prints("old\nmore\n600\n")
			})
		})
	}
}

func TestASocketBoundThroughALinkKeepsAPathThatClientsCanUse(t *testing.T) {
	asEach(t, func(w *world) {
		w.inBothModes(`
import socket
os.symlink(os.getcwd(), "/tmp/way"); os.mkdir("d"); os.symlink("d", "l")
for path in "a", "l/b", os.getcwd() + "/l/c", "/tmp/way/e", f"/proc/self/fd/{os.open('d', os.O_RDONLY)}/f":
    server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
    socket.socket(socket.AF_UNIX).connect(server.getsockname())
    assert server.getsockname() == path or path.startswith(("/tmp/", "/proc/"))
print(sorted(os.listdir(".")), sorted(os.listdir("d")))`, "['a', 'd', 'e', 'l'] ['b', 'c', 'f']\n")
	})
}

func TestAMountThatFollowsNoLinksFollowsNoneForTheBroker(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.tmpfsAt(w.ws)
		const script = `echo x >l; chmod 600 l; mkdir m/e; cat f; ls d`
		w.host(`mkdir d; touch f; ln -s f l; ln -s d m`)
		w.inside(script).succeeds().prints("x\ne\n")
		w.host(`rmdir d/e; : >f`)
		w.must(unix.MountSetattr(unix.AT_FDCWD, w.ws, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSYMFOLLOW}))
		w.inside(script).exits(0).prints("").says("Too many levels of symbolic links")
	})
}

// A snapshot could be given a protected name. With no Btrfs, the kernel's own answer to these calls is ENOTTY.
func TestBtrfsSubvolumesCannotBeMadePastTheBroker(t *testing.T) {
	const script = `
for number in 1, 14, 15, 23, 24, 63:
    print(outcome(libc.ioctl(os.open("/tmp", os.O_RDONLY), 0x50009400 + number, bytes(4096))))`
	asEach(t, func(w *world) {
		w.startPython(script).wait().succeeds().prints(strings.Repeat("ENOTSUP\n", 6))
		w.startPython(script, "--seccomp", "nested").wait().succeeds().prints(strings.Repeat("ENOTTY\n", 6))
	})
}
