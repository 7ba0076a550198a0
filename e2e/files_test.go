//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadOnlyReachesEverySubmount(t *testing.T) {
	asEach(t, func(w *world) {
		w.seeAll()
		w.unshareMounts()
		for _, dir := range []string{"~/disk", "~/disk/a b", "~/disk/a b/deeper", "inner"} {
			w.tmpfsAt(dir)
		}
		// nested has no Landlock rules, so there the mounts hold alone.
		for _, filter := range []string{"default", "nested"} {
			w.inside("touch ~/disk/a\\ b/deeper/f", "--seccomp", filter).fails().says("Read-only file system")
			w.inside("touch inner/f", "--seccomp", filter, "-p", "read-only").fails().says("Read-only file system")
		}
		w.inside("touch inner/f ~/disk/a\\ b/deeper/f", "--write", "~/disk").succeeds()
		for line := range strings.Lines(w.inside("cat /proc/self/mountinfo").succeeds().stdout) {
			fields := strings.Fields(line)
			at, options := fields[4], fields[5]
			own := strings.HasPrefix(at, "/dev/") || at == "/proc" || at == "/tmp" ||
				at == "/var/tmp" || strings.HasPrefix(at, w.home) && !strings.Contains(at, "/disk")
			if !strings.Contains(options, "nosuid") ||
				!own && (!strings.HasPrefix(options, "ro,") || !strings.Contains(options, "nodev")) {
				w.t.Errorf("%s is mounted %s", at, options)
			}
		}
	})
}

func TestMountsDoNotPropagate(t *testing.T) {
	asEach(t, func(w *world) {
		w.seeAll()
		w.unshareMounts()
		shared := w.dir + "/shared"
		w.tmpfsAt(shared)
		w.must(unix.Mount("", shared, "", unix.MS_SHARED, ""))
		w.write(shared+"/out/.envrc", "x")
		w.mkdir(shared + "/ro/late")
		before := w.read("/proc/thread-self/mountinfo")
		w.insideAfter(func() {
			if during := w.read(
				"/proc/thread-self/mountinfo"); strings.Count(during, shared) != strings.Count(before, shared) {
				w.t.Errorf("the sandbox's mounts reached the host:\n%s", during)
			}
			w.tmpfsAt(shared + "/ro/late")
		}, "touch "+shared+"/ro/late/f", "--write", shared+"/out").fails().says("Read-only file system")
	})
}

func TestBuiltInProfilesOnFiles(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{
			"a", ".env", "sub/.env.local", "~/notes/n", "~/.ssh/id", "~/.local/bin/tool", w.dir + "/outside",
		} {
			w.write(name, "x\n")
		}
		w.env = append(w.env, "COLOUR=red", "MY_TOKEN=fake")
		all := "read-only workspace-write contained ci danger-full-access"
		acts := [][2]string{
			{"cat a /etc/passwd ~/.local/bin/tool", all},
			{`f=$(mktemp) && rm "$f"`, all},
			{"touch a", "workspace-write contained ci danger-full-access"},
			{"cat .env", "read-only workspace-write ci danger-full-access"},
			{"cat sub/.env.local", "read-only workspace-write ci danger-full-access"},
			{"cat ~/notes/n", "danger-full-access"},
			{"cat ../../outside", "danger-full-access"},
			{"ls ~/notes | grep n", "danger-full-access"},
			{"touch ~/notes/n", "danger-full-access"},
			{"cat ~/.ssh/id", "danger-full-access"},
			{"printenv MY_TOKEN", "danger-full-access"},
			{"printenv COLOUR", "read-only workspace-write contained danger-full-access"},
		}
		for profile := range strings.FieldsSeq(all) {
			var script, want string
			for _, act := range acts {
				script += fmt.Sprintf("if { %s; } >/dev/null; then echo '%[1]s'; fi\n", act[0])
				if strings.Contains(act[1], profile) {
					want += act[0] + "\n"
				}
			}
			w.inside(script, "-p", profile).succeeds().prints(want)
		}
		w.inside("cat ~/notes/n", "-p", "contained", "--seccomp", "nested").fails()
		w.inside("cat ~/notes/n", w.checkFix("read", "~/notes/n", "-p", "contained", "--seccomp", "nested")...).succeeds()
		w.write("names.json", `{"filesystem": {"unlisted": "names", "toolchains": ["/usr", "/bin", "/lib", "/lib64"]}}`)
		w.inside("ls ~/notes; cat ~/notes/n", "-p", "names.json").fails().prints("n\n")
		w.inside("ls ~/notes", "-p", "names.json", "--seccomp", "nested").fails()
		w.inside("true", "--yolo", "--hide", "a").refuses("file-rules")
	})
}

func TestPathRulePrecedence(t *testing.T) {
	asEach(t, func(w *world) {
		w.seeAll()
		w.write("~/d/e/f", "x\n")
		w.write("~/hide.json", `{"extends": "workspace-write", "filesystem": {"hide": ["~/d"]}}`)
		for flags, want := range map[string]string{
			"":                                       "r",
			"--write ~/d":                            "rw",
			"--write ~/d --read ~/d/e":               "r",
			"--read ~/d --write ~/d/e":               "rw",
			"--read ~/d --write ~/d":                 "r",
			"--write ~/d --read ~/d":                 "r",
			"--hide ~/d --write ~/d":                 "",
			"--hide ~/d --read ~/d/e":                "r",
			"--hide ~/d --write ~/d/e/f":             "rw",
			"--write ~/d --hide ~/d/e":               "",
			"--write ~/d --hide ~/d/*/f":             "",
			"--write ~/d --protect ~/d/**/f":         "r",
			"--protect ~/d --write ~/d":              "r",
			"--protect ~/d --write ~/d/e":            "rw",
			"--hide ~/d --protect ~/d/e":             "",
			"-p ../hide.json":                        "",
			"-p ../hide.json --write ~/d":            "rw",
			"-p ../hide.json --write ~":              "",
			"--write ~ --hide ~/d --write ~/d/e":     "rw",
			"--write ~ --protect ~/d --hide ~/d/e/f": "",
		} {
			w.inside("grep -q x ~/d/e/f && printf r; touch ~/d/e/f && printf w; true", strings.Fields(flags)...).
				succeeds().prints(want)
		}
	})
}

func TestMountShowsAPathElsewhere(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{"~/set/a", "~/set/sub/key.pem", "~/set/.envrc", "~/vault/note", "~/one,file"} {
			w.write(name, name+"\n")
		}
		w.inside(`echo $DATA $MOUNT_NOTEBOOK; cat $DATA/a $MOUNT_NOTEBOOK/note; echo new >$MOUNT_NOTEBOOK/new`,
			"--mount", "~/set:/data", "--mount", "~/vault:/mnt/notebook:rw").
			succeeds().prints("/data /mnt/notebook\n~/set/a\n~/vault/note\n")
		w.host("test -s ~/vault/new")
		w.inside("touch /data/a", "--mount", "~/set:/data").fails().says("Read-only file system")
		w.inside("touch /data/a", w.checkFix("write", "/data/a", "--mount", "~/set:/data")...).succeeds()
		w.inside("cat /etc/new/name", "--mount", "~/one,file:/etc/new/name").succeeds().prints("~/one,file\n")
		w.inside("echo changed >/mnt/f", "--mount", "~/one,file:/mnt/f:rw").succeeds()
		w.host("grep -q changed ~/one,file")

		const rw = "~/set:/data:rw"
		w.inside("touch /data/.envrc", "--mount", rw).fails()
		w.inside("cat /data/sub/key.pem && touch /data/sub/key.pem", "--mount", rw).succeeds()
		for _, name := range []string{"~/set/sub/key.pem", "~/set/**/*.pem", "/data/sub/key.pem", "/data/**/*.pem"} {
			w.inside("cat /data/sub/key.pem || cat ~/set/sub/key.pem", "--mount", rw, "--hide", name).fails()
			w.inside("touch /data/sub/key.pem || mv /data/sub /data/moved", "--mount", rw, "--protect", name).fails()
		}
		w.inside("true", "--mount", "~/set:"+w.ws+"/new").refuses("no placeholder")
		w.inside("true", "--mount", "~/set:/proc/x").refuses("/proc")
		w.inside("true", "--mount", "~/vault:"+w.path("~/set"), "--write", "~/set/sub").refuses("covers")
	})
}

func TestMissingPathsStopTheRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.linkTo("loop", "~/loop")
		for _, flags := range []string{
			"--read ~/gone", "--read gone", "--write ~/gone", "--expose ~/.ssh", "--socket ~/gone", "--device /dev/gone",
			"--mount ~/gone:/data", "--mount gone:/data:rw", "-w gone",
			"--read ~/loop", "--read ~/.gitconfig/x", "--write ~/gone/../ws",
		} {
			w.inside("echo ran", strings.Fields(flags)...).refuses("").prints("")
		}
		w.inside("true", "--hide", "gone", "--protect", "~/gone", "--hide", "gone/**/*.pem").succeeds()
	})
}

func TestProtectedPathsStayPut(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`mkdir -p .vscode conf/prod scripts/real; for f in .envrc .vscode/tasks.json conf/prod/deploy scripts/real/rc other; do echo old >$f; done
			ln -s scripts/hop .bashrc; ln -s real/rc scripts/hop`)
		acts := []string{
			"echo new >.envrc", "chmod 777 .envrc", "ln .envrc hard", "probe rename-only other .envrc", "rm .envrc",
			"touch .vscode/new", "rm .vscode/tasks.json", "mv .vscode moved",
			"echo new >conf/prod/deploy", "mv conf/prod conf/moved", "mv conf moved2",
			"echo new >.bashrc", "echo new >scripts/real/rc", "mv scripts/real scripts/moved",
			"rm scripts/hop", "mv scripts moved3", "rm .bashrc",
		}
		script := ""
		for _, act := range acts {
			script += fmt.Sprintf("if (%s); then echo '%[1]s'; fi\n", act)
		}
		for _, filter := range []string{"default", "nested"} {
			w.inside(script, "--protect", "conf/prod/deploy", "--seccomp", filter).succeeds().prints("")
		}
		w.inside(`touch f; mkdir d; for n in f d; do
			probe rename-only $n conf/prod/$n && probe rename-only conf/prod/$n scripts/$n && probe rename-only scripts/$n $n || exit; done
			ln f conf/hard`, "--protect", "conf/prod/deploy").succeeds()
		w.inside("echo new >.envrc", w.checkFix("write", ".envrc")...).succeeds()
		w.inside("echo new >.bashrc", w.checkFix("write", ".bashrc")...).succeeds()
		w.inside(script, "--yolo").succeeds().prints(strings.Join(acts, "\n") + "\n")
	})
}

// What an earlier sandbox could write is hostile at the next launch, and in clean-up.
func TestPlantedLinksDoNotWidenARun(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir -p ~/lib .vscode/sub real docs; echo fake-secret >key")
		w.insideWatched("ln -s ../lib out; ln -s .vscode tasks; ln -s .vscode/sub deep; ln -s key notes; ln -s real fine; ln -s .idea free; ln -s docs build").succeeds()
		w.write("~/p.json", `{"extends": "workspace-write", "filesystem": {"hide": ["key"], "read": ["docs"]}}`)
		for _, flags := range []string{
			"--write out", "--read out", "--mount out:/data:rw",
			"-p read-only --write out", "--mount real:" + w.ws + "/out",
			"--write tasks", "--write deep", "--write free", "--mount tasks:/data:rw", "-p read-only --write tasks",
			"-p ../p.json --read notes", "-p ../p.json --mount notes:/data", "-p ../p.json --write build",
		} {
			w.inside("echo ran", strings.Fields(flags)...).refuses("which a sandboxed command could have made").prints("")
		}
		w.inside("touch out/f").fails()
		w.inside("touch out/f tasks/f fine/f", "--write", "~/lib", "--write", ".vscode", "--write", "fine").succeeds()
	})
}

func TestTemporaryFoldersArePrivate(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		dirs := []string{"/tmp", "/var/tmp", "/dev/shm", w.dir + "/tmpdir"}
		w.env = append(w.env, "TMPDIR="+dirs[3])
		for _, dir := range dirs {
			w.tmpfsAt(dir)
			w.write(dir+"/hosts", "x")
		}
		for _, profile := range []string{"read-only", "workspace-write", "contained"} {
			w.inside(`for d in /tmp /var/tmp /dev/shm $TMPDIR; do ls $d; cp /bin/true $d/own && $d/own || exit; done`,
				"-p", profile).succeeds().prints("")
		}
		for _, dir := range dirs {
			w.host("ls " + dir).prints("hosts\n")
			w.inside("cat "+dir+"/hosts", w.checkFix("read", dir+"/hosts")...).succeeds()
		}
		w.inside("mktemp", "--env", "TMPDIR=/tmp/not/yet").succeeds().shows("/tmp/not/yet/")
	})
}

func TestFIFOsOnReadOnlyMounts(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/lib")
		w.host("mkdir ~/lib; mkfifo ~/lib/fifo")
		// With both ends open, no open waits.
		fifo, err := os.OpenFile(w.path("~/lib/fifo"), os.O_RDWR, 0)
		w.must(err)
		w.t.Cleanup(func() { w.must(fifo.Close()) })
		w.inside("echo x >~/lib/fifo").fails().says("Permission denied")
		w.inside("echo x >~/lib/fifo", w.checkFix("write", "~/lib/fifo")...).succeeds()
		w.inside("mkfifo own /tmp/own && echo x 1<>own && echo x 1<>/tmp/own").succeeds()
	})
}

func TestDevicesAreOptIn(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.mountAt("/dev", "tmpfs", "tmpfs", "mode=755")
		node := func(path string, major, minor uint32) {
			w.must(unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(major, minor))), os.Chmod(path, 0o666))
		}
		for name, minor := range map[string]uint32{"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9} {
			node("/dev/"+name, 1, minor)
		}
		node("/dev/tty", 5, 0)
		w.inside("ls /dev | xargs", "--device", "gpu").succeeds().
			prints("fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n")

		// Each fake is another /dev/zero.
		gpus := "/dev/nvidia0 /dev/nvidiactl /dev/nvidia-caps/cap1 /dev/dri/renderD128 /dev/kfd /dev/dxg"
		w.must(os.Mkdir("/dev/dri", 0o755), os.Mkdir("/dev/nvidia-caps", 0o755))
		for path := range strings.FieldsSeq(gpus + " /dev/other " + w.ws + "/node") {
			node(path, 1, 5)
		}
		use := func(paths string) string {
			return "for d in " + paths + "; do head -c1 $d >/dev/null && echo x >$d || exit; done"
		}
		w.inside(use("/dev/kfd")).fails()
		for _, profile := range []string{"workspace-write", "contained"} {
			w.inside(use(gpus)+"; ls /sys/class /sys/devices && cat /sys/devices/system/cpu/online",
				"--device", "gpu", "-p", profile).succeeds()
		}
		w.inside("chmod 600 /dev/kfd || chmod 600 /dev/null || touch /dev/dri/new", "--device", "gpu").fails()
		for _, path := range []string{"/dev/other", w.ws + "/node"} {
			w.inside(use(path), "--device", "gpu").fails()
			w.inside(use(path), w.checkFix("write", path)...).succeeds()
		}
		w.inside("true", "--write", "/dev/other").refuses("--device /dev/other")
		w.inside("true", "--device", "~/.gitconfig").refuses("not a device")
	})
}
