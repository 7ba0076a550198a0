//go:build e2e

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/plan"
)

const fakeCredential = "fake-credential\n"

func TestEveryListedCredentialIsHidden(t *testing.T) {
	for _, place := range []string{"defaults", "overrides"} {
		t.Run(place, func(t *testing.T) {
			asEach(t, func(w *world) {
				w.unshareMounts()
				w.tmpfsAt("/run")
				defaults := map[string]string{
					"XDG_CONFIG_HOME": "/.config", "XDG_DATA_HOME": "/.local/share",
					"XDG_STATE_HOME": "/.local/state", "XDG_CACHE_HOME": "/.cache",
				}
				var paths, writes []string
				for _, group := range plan.Credentials {
					for _, entry := range group.Paths {
						path := w.path(os.Expand(entry, func(name string) string {
							if dir := defaults[name]; dir != "" && place == "defaults" {
								return w.home + dir
							}
							w.env = append(w.env, name+"="+w.dir+"/elsewhere/"+name)
							return w.dir + "/elsewhere/" + name
						}))
						if group.Name == "cordon" {
							path += "/file"
						}
						w.write(path, fakeCredential)
						paths, writes = append(paths, path), append(writes, "write:"+path)
					}
				}
				oldView := strings.Join(w.oldView(), " ")
				for _, flags := range []string{
					"", oldView, "-p read-only", "--read ~ --read " + w.dir,
					oldView + " --seccomp nested", "-w " + w.home, "-w " + w.dir, "--yolo",
				} {
					run := append(append([]string{"run"}, strings.Fields(flags)...), "--")
					// A tool's settings file is there, as a copy with no secret.
					found := w.cordon(slices.Concat(run, []string{"grep", "-ls", strings.TrimSpace(fakeCredential)}, paths)...)
					if flags == "--yolo" {
						found.succeeds().prints(strings.Join(paths, "\n") + "\n")
					} else {
						found.fails().prints("")
					}
					// What is written in a private folder is the command's own file.
					if flags == "" || flags == "-w "+w.home && place == "overrides" {
						continue
					}
					results := strings.Split(w.cordon(slices.Concat(run, []string{"probe", "try-files"}, writes)...).exits(0).stdout, "\n")
					for i, act := range writes {
						if (results[i] == "ok") != (flags == "--yolo") {
							w.t.Errorf("with %q, %s: %s", flags, act, results[i])
						}
					}
				}
			})
		})
	}
}

func TestCredentialsStayHiddenUnderOtherNames(t *testing.T) {
	asEach(t, func(w *world) {
		w.unshareMounts()
		for _, name := range []string{
			"~/dotfiles/aws/credentials", "~/dotfiles/netrc", "~/dotfiles/ssh/id",
			"~/dotfiles/config/gh/hosts.yml", "~/.kube/sub/config",
		} {
			w.write(name, fakeCredential)
		}
		w.write("~/dotfiles/README", "plain\n")
		w.host(`cd; mkdir .ssh; ln -s dotfiles/aws .aws; ln -s dotfiles/netrc .netrc; ln -s ../dotfiles/ssh/id .ssh/id; ln -s dotfiles/config .config
			ln -s /dev/null .bash_history; ln -s ../.kube ws/kube`)
		w.mountAt(w.dir+"/again", "", "~", "")
		w.mountAt(w.dir+"/part", "", "~/.kube/sub", "")
		w.mountAt("mounted", "", "~/dotfiles", "")
		const all = `for f in ~/.aws/credentials ~/.netrc ~/.ssh/id ~/.config/gh/hosts.yml ~/ws/kube/sub/config; do cat $f; done
			grep -rsh credential ~/.. /mnt/home; cat ~/dotfiles/README 2>/dev/null`
		w.inside(strings.Replace(all, " /mnt/home;", ";", 1), "--read", "~/dotfiles").succeeds().prints("plain\n")
		w.seeAll()
		for _, flags := range []string{
			"", "-w ..", "-w ../dotfiles", "-w " + w.dir + "/again", "--mount ~:/mnt/home",
			"--mount ~:/mnt/home:rw", "--mount " + w.dir + "/again:/mnt/home",
		} {
			w.inside(strings.Replace(all, " /mnt/home;", " $MOUNT_HOME;", 1), strings.Fields(flags)...).
				succeeds().prints("plain\n")
		}
		w.inside("cat ~/.aws/credentials ~/.ssh/id", "--expose", "~/.aws", "--expose", "~/.ssh").
			succeeds().prints(fakeCredential + fakeCredential)
		w.inside("cat ../../part/config", w.checkFix("read", w.dir+"/part/config")...).succeeds()
		w.inside("rm ~/.aws || mv ~/dotfiles ~/moved || rm ~/.config", "-w", "..").fails()
	})
}

func TestCredentialsThatTheHostMakesDuringARun(t *testing.T) {
	asEach(t, func(w *world) {
		w.env = append(w.env, "KUBECONFIG="+w.dir+"/kube/config")
		for _, name := range []string{
			"~/.netrc", "~/.aws/credentials", "~/.config/plain", "~/.cargo/plain", w.dir + "/kube/config",
		} {
			w.write(name, "old\n")
		}
		w.mkdir("~/notes")
		w.insideAfter(func() {
			w.host(`cd; put() { mkdir -p "$(dirname $1)"; echo fake-credential >$1.new; mv $1.new $1; }
				mv .aws .aws.old; mv .cargo .cargo.old
				for f in .netrc .aws/credentials .ssh/id .config/gh/hosts.yml .cargo/credentials.toml .gem/credentials $KUBECONFIG notes/control; do put $f; done`)
		}, "grep -rl credential ~/.. 2>/dev/null; true", w.oldView()...).succeeds().prints(w.home + "/../home/notes/control\n")

		// In a writable root there is no snapshot, so the run ends.
		p := w.start(w.sandbox("echo started; sleep 1000", "-w", ".."))
		p.await("started")
		w.host("cd; echo x >new; mv new .netrc")
		p.wait().refuses(".netrc was replaced")
	})
}

func TestHiddenFilesNeverLookEmptyToGit(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`cd; mkdir .ssh; echo fake >.netrc; echo fake >.ssh/config; echo fake >key; git init -q; git add .netrc .ssh key; git commit -qm first`)
		flags := []string{"-w", "..", "--git", "commit", "--hide", "key"}
		w.inside("cd; test -s .netrc && test -s key && ! cat .netrc key", flags...).succeeds().prints("")
		w.inside("cd; git commit -qam second; git add -A; git commit -qm third; true", flags...).exits(0)
		w.host("cd; git show HEAD:.netrc HEAD:.ssh/config HEAD:key").prints("fake\nfake\nfake\n")
	})
}

func TestOnlyExposeUncoversACredential(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.ssh/id", fakeCredential)
		w.write("~/.ssh/known_hosts", "hosts\n")
		for _, flag := range []string{"--read", "--write"} {
			w.inside("cat ~/.ssh/id", flag, "~/.ssh/id").fails().
				says("cordon: " + flag[2:] + " ~/.ssh/id").says("--expose " + w.home + "/.ssh")
		}
		w.inside("true", "--mount", "~/.ssh:/data").refuses("--expose")
		w.inside("true", "-w", "../.ssh").refuses("--expose")
		w.inside("cat /data/id", "--mount", "~/.ssh:/data", "--expose", "~/.ssh").succeeds().prints(fakeCredential)
		one := w.checkFix("read", "~/.ssh/known_hosts")
		w.inside("cat ~/.ssh/*", one...).succeeds().prints("hosts\n")
		w.inside("echo x >>~/.ssh/known_hosts", one...).fails()
		w.inside("echo x >>~/.ssh/known_hosts", w.checkFix("write", "~/.ssh/known_hosts")...).succeeds()
	})
}

func TestSecretVariablesAreDropped(t *testing.T) {
	asEach(t, func(w *world) {
		w.env = append(w.env, "GITHUB_TOKEN=fake-1", "DATABASE_URL=postgres://me:fake-2@db.test/x", "COLOUR=red")
		w.inside("env; cat /proc/*/environ").shows("COLOUR=red").lacks("fake-")
		w.inside("echo $GITHUB_TOKEN $DATABASE_URL $NEW_SECRET", "--env", "GITHUB_TOKEN", "--env", "NEW_SECRET=a=b").
			succeeds().prints("fake-1 a=b\n")
	})
}

func TestRootIsKeptFromSecretsAndHomes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.unshareMounts()
	w.overlayEtc()
	// Not a tmpfs, which takes no idmapped mount before Linux 6.3.
	w.mkdir(w.dir + "/homes")
	w.mountAt("/home", "", w.dir+"/homes", "")
	w.tmpfsAt("/var")
	secrets := []string{
		"/etc/shadow", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssl/private/site.key",
		"/var/log/auth.log", "/home/other/notes", w.dir + "/far/notes", w.dir + "/account/.ssh/id",
	}
	for _, path := range append(secrets, "/home/other/.ssh/id", "/home/other/project/a") {
		w.write(path, fakeCredential)
	}
	w.write("/etc/passwd", "root:x:0:0::"+w.dir+"/account:/bin/sh\nfar:x:4343:4343::"+w.dir+"/far:/bin/sh\n")
	w.host("chown -R 4343:4343 /home/other ../../far")
	for _, path := range secrets {
		w.inside("cat " + path).fails()
		w.inside("cat "+path, w.checkFix("read", path)...).succeeds().prints(fakeCredential)
	}
	w.inside("cat notes && ! cat .ssh/id", "-w", "/home/other").succeeds().prints(fakeCredential)
	w.inside("cat a && ! cat ../notes", "-w", "/home/other/project").succeeds().prints(fakeCredential)
}

func TestRootWritesAnotherUsersWorkspace(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"755", "700"} {
		w := newWorld(t, 0)
		project := w.dir + "/runner/work/project"
		w.host("mkdir -p " + project + "; cd " + project +
			"; echo old | tee a .envrc key ../../notes; chmod 600 a; chown -R 4343:4343 ../..; chmod " +
			mode + " . .. ../..")
		w.inside("echo new >>a && mkdir d && touch d/b && ! touch .envrc && ! cat key && ! touch ../b",
			"-w", project, "--hide", "key").succeeds()
		w.host("cd " + project + "; cat a; stat -c %u:%g d/b").prints("old\nnew\n4343:4343\n")
		w.inside("cat a && ! touch a", "-w", project, "-p", "read-only").succeeds()
		w.inside("touch a", "-w", project, "-p", "contained").succeeds()
		w.cordon("check", "-w", project, "write", "a").exits(0)
	}
}
