//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestLinkedHomeAndWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.seeAll()
		w.write("~/dotfiles/bashrc", "rc\n")
		w.write("~/.ssh/id", fakeCredential)
		w.linkTo("dotfiles/bashrc", "~/.bashrc")
		w.linkTo("home", w.dir+"/me")
		w.linkTo("ws", "~/project")
		real := w.home
		w.home, w.ws = w.dir+"/me", w.dir+"/me/project"
		w.env = append(w.env, "HOME="+w.home)
		for _, profile := range []string{"workspace-write", "contained"} {
			w.inside(`echo $HOME $PWD; pwd; touch "$PWD/a"`, "-p", profile).
				succeeds().prints(w.home + " " + w.ws + "\n" + w.ws + "\n")
		}
		for _, flags := range []string{"", "--write ~/dotfiles", "-w " + real, "-w " + w.home} {
			w.inside("for f in ~/.bashrc "+real+
				"/dotfiles/bashrc; do cat $f; echo x >>$f; rm -f $f; done; cat ~/.ssh/id "+real+"/.ssh/id",
				strings.Fields(flags)...).fails().prints("rc\nrc\n")
		}
		w.inside("echo x >>~/.bashrc", w.checkFix("write", "~/.bashrc")...).succeeds()
	})
}

func TestWorkspaceCommandAndHomeUnderTmp(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.tmpfsAt("/tmp")
		w.host("mkdir -p /tmp/a/ws /tmp/tools; touch /tmp/a/beside; cp /bin/true /tmp/tools/tool")
		w.ws = "/tmp/a/ws"
		w.inside("touch f ../private /tmp/private; ls /tmp/a /tmp | xargs").
			succeeds().prints("/tmp: a private /tmp/a: private ws\n")
		w.host("test -e f; test ! -e ../private")
		w.inside("touch f", "-p", "read-only").fails()
		w.cordon("--", "/tmp/tools/tool").succeeds()
		w.inside("/tmp/tools/tool").exits(127).says("--read /tmp/tools/tool")
		w.inside("/tmp/tools/tool", "--read", "/tmp/tools/tool").succeeds()

		w.home, w.ws = "/tmp/home", "/tmp/home/ws"
		w.env = append(w.env, "HOME="+w.home)
		w.mkdir(w.ws)
		w.write("~/notes", "notes\n")
		w.write("~/.ssh/id", fakeCredential)
		w.inside("touch f && cat ~/notes && ! cat ~/.ssh/id && ! touch ~/notes", w.oldView()...).succeeds().prints("notes\n")
		w.inside("touch f && ! cat ~/notes && ! cat ~/.ssh/id && ! touch ~/notes").succeeds()
		w.inside("touch f && ! cat ~/.ssh/id", "-w", "/tmp").succeeds()
	})
}

func TestWorkspaceIsTheHome(t *testing.T) {
	asEach(t, func(w *world) {
		guarded := []string{
			".bashrc", ".config/autostart/a.desktop", ".config/cordon/settings.json",
			".config/systemd/user/a.service", ".local/bin/tool", ".ssh/authorized_keys", ".gitconfig",
		}
		w.ws = w.home
		for _, name := range guarded {
			w.write(name, "{}\n")
		}
		script := "for f in " + strings.Join(guarded, " ") + " plain .config/plain; do (echo >>$f) && echo $f; done; "
		w.inside(script+"mv .config moved || mv .local moved || cat .ssh/*", "-w", ".").fails().prints("plain\n.config/plain\n")
		w.inside(script, "--yolo").succeeds().shows(strings.Join(guarded, "\n"))
		w.inside("echo x >.zshrc; echo x >.netrc; mkdir .config/fish", "-w", ".").fails().says("cordon:")
		w.host("test ! -e .zshrc; test ! -e .netrc; test ! -e .config/fish")
	})
}

func TestResolvConfLinkedIntoRuntimeFolders(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.overlayEtc()
		w.tmpfsAt("/run")
		w.tmpfsAt("/mnt")
		for _, dir := range []string{"/run/systemd/resolve", "/mnt/wsl"} {
			w.write(dir+"/resolv.conf", "nameserver 192.0.2.1\n")
			w.write(dir+"/beside", "x")
			w.must(os.RemoveAll("/etc/resolv.conf"))
			w.linkTo(".."+dir+"/resolv.conf", "/etc/resolv.conf")
			for _, profile := range []string{"workspace-write", "contained"} {
				w.inside("cat /etc/resolv.conf; ls "+dir, "-p", profile, "--net", "none").
					succeeds().prints("nameserver 192.0.2.1\nresolv.conf\n")
			}
		}
		w.must(os.Remove("/mnt/wsl/resolv.conf"))
		w.inside("true").succeeds()
	})
}

func TestPathAsOnNixOS(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.tmpfsAt("/run")
		system := w.dir + "/store/system"
		w.host("mkdir -p " + system + "/sw/bin; cp /bin/echo /bin/sh /usr/bin/env " +
			system + "/sw/bin; ln -s " + system + " /run/current-system")
		// As there, /bin and /usr/bin hold only sh and env.
		w.mountAt("/usr/bin", "", system+"/sw/bin", "")
		w.env = append(w.env, "PATH=/run/current-system/sw/bin")
		for _, profile := range []string{"workspace-write", "contained"} {
			w.exec(bin+"/cordon", "run", "-p", profile, "--", "echo", "ok").succeeds().prints("ok\n")
			w.exec(bin+"/cordon", "run", "-p", profile, "-c", "command -v env").
				succeeds().prints("/run/current-system/sw/bin/env\n")
		}
	})
}

func TestDeadMountsDoNotBlockTheStart(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.tmpfsAt("/mnt")
		w.tmpfsAt("/home")
		dead := []string{
			w.home + "/remote", w.home + "/.config/remote", w.dir + "/far/remote", "/mnt/remote", "/home/remote",
		}
		for _, dir := range dead {
			// Nobody reads this descriptor, so every request waits for ever.
			fuse, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
			w.must(err)
			w.mountAt(dir, "fuse", "dead",
				fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%[2]d,allow_other", fuse, w.uid))
			w.t.Cleanup(func() { w.must(unix.Close(fuse)) })
		}
		for _, flags := range withAndWithoutBroker {
			w.inside("cat /proc/self/mountinfo", flags...).succeeds().lacks("/remote")
		}
		w.seeAll()
		for _, flags := range []string{"", "--seccomp nested", "--mount .:/mnt/notebook", "-w .."} {
			o := w.inside("cut -d' ' -f5,6 /proc/self/mountinfo", strings.Fields(flags)...).
				succeeds().shows(dead[2] + " ro,").shows(dead[3] + " ro,")
			if flags != "-w .." {
				o.shows(dead[0] + " ro,").shows(dead[1] + " ro,")
			}
		}
	})
}

func TestSSHAcceptsRootsConfigFragments(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		w.overlayEtc()
		w.must(os.MkdirAll("/etc/ssh/ssh_config.d", 0o755),
			os.WriteFile("/etc/ssh/ssh_config", []byte("Include /etc/ssh/ssh_config.d/*.conf\n"), 0o644),
			os.WriteFile("/etc/ssh/ssh_config.d/a.conf", []byte("Include linked\n"), 0o644),
			os.WriteFile("/etc/real.conf", []byte("Host git.test\n  Port 2222\n"), 0o644),
			os.Symlink("../real.conf", "/etc/ssh/linked"))
		for _, profile := range []string{"workspace-write", "contained"} {
			w.inside("ssh -G git.test && ! touch /etc/ssh/ssh_config.d/a.conf", "-p", profile).
				succeeds().shows("port 2222\n")
		}
	})
}

func TestGlobsShareOneWalk(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.letSee("~/beyond")
	w.unshareMounts()
	w.tmpfsAt(w.ws)
	for i := range 28_000 {
		if i%1000 == 0 {
			w.mkdir(fmt.Sprint("d", i/1000))
		}
		w.must(unix.Mknod(fmt.Sprintf("%s/d%d/f%d", w.ws, i/1000, i), unix.S_IFREG|0o644, 0))
	}
	w.write("d7/deep/.env14", "x")
	w.write("~/beyond/.env0", "x")
	w.linkTo(".", "self")
	w.linkTo("../beyond", "out")
	var flags []string
	for i := range 15 {
		flags = append(flags, "--hide", fmt.Sprint("**/.env", i))
	}
	// opens counts how often a run opens d9. Closes are watched too, or the kernel would merge the events.
	opens := func(flags ...string) (count int) {
		watch, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		w.must(err)
		_, err = unix.InotifyAddWatch(watch, w.path("d9"), unix.IN_OPEN|unix.IN_CLOSE)
		w.must(err)
		w.inside("true", flags...).succeeds()
		n, _ := unix.Read(watch, make([]byte, 1<<16)) // fails if there is no event
		w.must(unix.Close(watch))
		return max(n, 0) / unix.SizeofInotifyEvent / 2
	}
	if without, with := opens(), opens(flags...); without != 0 || with != 1 {
		t.Errorf("a folder was read %d times with no glob and %d times with 15, want 0 and 1", without, with)
	}
	w.inside("cat out/.env0 && ! cat d7/deep/.env14 && ! cat self/d7/deep/.env14", flags...).succeeds()
	w.inside("true", "--hide", "**/f*[1-9]").refuses("more than 10000 files")
	w.mkdir(strings.Repeat("n/", 260))
	w.inside("true", flags...).refuses("nested more than")
}
