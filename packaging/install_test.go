//go:build e2e

package packaging

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const module = "github.com/cordon/cordon"

// site is a throw-away folder outside the checkout, with an ordinary user's home in it.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T) site {
	t.Helper()
	// Not under /tmp, which a sandbox does not see.
	dir, err := os.MkdirTemp("/srv", "cordon-packaging-")
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := site{t, dir}
	s.asRoot(`mkdir -p "$site/home/ws" "$site/home/.ssh"; echo fake >"$site/home/.ssh/key"; chown -R 4242:4242 "$site/home"`)
	return s
}

func (s site) run(cmd *exec.Cmd) string {
	s.t.Helper()
	cmd.Env = append(cmd.Env, "site="+s.dir)
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s\n%v:\n%s", cmd.Args[2], err, out)
	}
	return string(out)
}

// asRoot runs a script in the checkout, with no network and with mounts of its own.
func (s site) asRoot(script string) string {
	s.t.Helper()
	cmd := exec.Command("bash", "-ec", "umask 022; "+script)
	cmd.Dir, cmd.Env = "..", os.Environ()
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET}
	return s.run(cmd)
}

// asUser runs a script in the user's workspace, with what is installed in prefix on the PATH.
func (s site) asUser(prefix, script string) string {
	s.t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = s.dir+"/home/ws", []string{
		"HOME=" + s.dir + "/home", "PATH=" + prefix + "/bin:/usr/bin:/bin", "prefix=" + prefix,
		"LANG=C.UTF-8", "TERM=dumb", "DBUS_SESSION_BUS_ADDRESS=disabled:",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: 4242, Gid: 4242}}
	return s.run(cmd)
}

func (s site) expect(got string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// confines requires that the cordon in prefix does its main job.
func (s site) confines(prefix, version string) {
	s.t.Helper()
	s.expect(s.asUser(prefix, `
		cordon --version
		act='echo made >made; cat ~/.ssh/key || echo hidden; echo >~/outside || echo refused; exit 7'
		cordon run -c "$act" 2>/dev/null || echo $?
		cat made
		cordon run --yolo -c "$act" || rm made ~/outside`), "cordon "+version+"\nhidden\nrefused\n7\nmade\nfake\n")
	// The sandbox's init takes over while its package initialises, and must not pay for the command line.
	trace := s.asUser(prefix, "GODEBUG=inittrace=1 cordon --version")
	_, afterTakeover, _ := strings.Cut(trace, "init "+module+"/internal/sandbox @")
	s.expect(afterTakeover, "init github.com/urfave/cli/v2 @", "init text/template @")
}

func TestPackages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// -trimpath would compile everything anew, the standard library too.
	s.asRoot(`GOFLAGS="-trimpath=false ${GOFLAGS-}" VERSION=v1.2.3-rc.1 DIST=$site/dist scripts/package ` + runtime.GOARCH)
	const dpkg = `dpkg --root="$site/root" --log=/dev/null --force-script-chrootless `
	s.expect(s.asRoot(`
		mkdir -p "$site"/root/var/lib/dpkg "$site"/root/etc/apparmor.d "$site/unpacked"
		`+dpkg+`--install "$site"/dist/cordon_1.2.3-rc.1_*.deb
		tar -C "$site/unpacked" --strip-components=1 -xf "$site"/dist/cordon-1.2.3-rc.1-linux-*.tar.gz
		diff -r "$site/unpacked" "$site/root/usr"
		`+dpkg+`--verify cordon
		`+dpkg+`--status cordon`), "Status: install ok installed", "Version: 1.2.3~rc.1")
	prefix := s.dir + "/root/usr"
	s.confines(prefix, "v1.2.3-rc.1")
	s.confines(s.dir+"/unpacked", "v1.2.3-rc.1")
	s.expect(s.asUser(prefix, "cordon __man || echo $?"), "without -tags urfave_cli_no_docs\n125\n")
	s.hasEveryProgram(prefix)
	s.hasManual(prefix)
	s.completes(prefix)
	s.asRoot(dpkg + `--purge cordon; test -z "$(find "$site/root" -name '*cordon*')"`)
}

func (s site) hasEveryProgram(prefix string) {
	sources, _ := filepath.Glob("../cmd/cordon*")
	for _, source := range sources {
		program, err := elf.Open(prefix + "/bin/" + filepath.Base(source))
		if err != nil {
			s.t.Fatal(err)
		}
		if program.Section(".interp") != nil {
			s.t.Errorf("%s is not static", source)
		}
		_ = program.Close()
	}
	s.expect(s.asUser(prefix, `
		echo fake-value | cordon secret set KEY
		cordon secret list
		echo '{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}' >~/filter.json
		cordon --seccomp ~/filter.json -- mkdir folder || cordon -- mkdir folder
		PATH=$prefix/libexec/cordon:$PATH
		test "$(realpath "$(command -v bwrap)")" = "$prefix/libexec/cordon/bwrap"
		bwrap --unshare-user --ro-bind / / touch file || bwrap --unshare-user --bind / / touch file
		cat "$prefix/share/doc/cordon/copyright" "$prefix/share/cordon/apparmor" | grep -e ==== -e userns`),
		"KEY ", "Operation not permitted", "Read-only file system", "==== filippo.io/age: LICENSE", "userns,")
}

func (s site) hasManual(prefix string) {
	s.expect(s.asUser(prefix, `
		export MANPATH=$prefix/share/man MANWIDTH=200
		man --warnings -l "$MANPATH"/man1/* 2>~/warnings >/dev/null
		cat ~/warnings; test ! -s ~/warnings
		man cordon; man cordon run; man cordon secret; man cordon image; man cordon-bwrap`),
		"cordon-doctor(1)", "--allow-host HOST[:PORT]", "cordon secret set [flags] NAME", "cordon image pull", "--ro-bind")
}

// completes presses Tab in each real shell, where cordon is a function that shows its words.
func (s site) completes(prefix string) {
	// The second profile must not be offered, or the first would be no sole match.
	s.asUser(prefix, `touch notes.txt; mkdir -p ~/.config/cordon/profiles
		cd ~/.config/cordon/profiles; touch mine.json 'mi$(id).json'`)
	var keys, lines string
	var typed, listed []string
	for start, whole := range map[string]string{
		"sec":                           "secret",
		"--vers":                        "--version",
		"hook claude-c":                 "hook claude-code",
		"secret rem":                    "secret remove",
		"image pul":                     "image pull",
		"secret set --exa":              "secret set --exact",
		"--git comm":                    "--git commit",
		"run --allow-host a:1 --net=op": "run --allow-host a:1 --net=open",
		"run --write secret --stag":     "run --write secret --stage",
		"--allow-host @npm --undoa":     "--allow-host @npm --undoable",
		"run --read not":                "run --read notes.txt",
		"--stage -- whoam":              "--stage -- whoami",
		"run --read=not":                "run --read=notes.txt",
		"diff notes.txt --unscr":        "diff notes.txt --unscrubbed",
		"image build a --net op":        "image build a --net open",
		"-p mi":                         "-p mine",
		"run --profile not":             "run --profile notes.txt",
		"run cat not":                   "run cat notes.txt",
	} {
		keys, typed = keys+"cordon "+start+"\t\n", append(typed, "<"+whole+">")
		lines += "echo " + start + ": (complete -C 'cordon " + start + "' | cut -f1 | head -1);"
		listed = append(listed, start+": "+whole[strings.LastIndex(whole, " ")+1:]+"\n")
	}
	for shell, load := range map[string]string{
		"bash --norc": "source $prefix/share/bash-completion/completions/cordon",
		"zsh -f":      "fpath+=$prefix/share/zsh/vendor-completions; autoload compinit; compinit -uD",
	} {
		s.expect(s.asUser(prefix, "script -qec '"+shell+"' /dev/null <<'END'\n"+load+"\ncordon() { echo \"<$*>\"; }\n"+keys+"exit 0\nEND"), typed...)
	}
	s.expect(s.asUser(prefix, `fish --no-config -c "source $prefix/share/fish/vendor_completions.d/cordon.fish; `+lines+`"`), listed...)
}

// The parser here is a mock, as the real one's version decides what is to be seen.
func TestAppArmorProfileIsInstalledOnlyWhereItParses(t *testing.T) {
	s := newSite(t)
	s.expect(s.asRoot(`
		export DPKG_ROOT=$site PATH=$site/bin:$PATH
		mkdir -p "$site"/{bin,etc/apparmor.d,usr/share/cordon}
		cp packaging/apparmor "$site/usr/share/cordon"
		for parser in false true; do
			ln -sf "/bin/$parser" "$site/bin/apparmor_parser"
			packaging/debian/postinst configure
			echo "$parser:" $(ls "$site/etc/apparmor.d")
		done
		for act in upgrade remove; do
			packaging/debian/postrm $act
			echo "$act:" $(ls "$site/etc/apparmor.d")
		done`), "false:\ntrue: usr.bin.cordon\nupgrade: usr.bin.cordon\nremove:\n")
}

func TestBadArgumentsToPackage(t *testing.T) {
	s := newSite(t)
	s.expect(s.asRoot(`export DIST=$site/dist; scripts/package riscv64 || VERSION='1 2' scripts/package || test ! -e "$DIST"`),
		`no architecture "riscv64"`, "VERSION must look like")
}

func TestGoInstallFromGit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot(`
		git init -q --bare "$site/cordon.git"
		git() { command git --git-dir="$site/cordon.git" --work-tree=. -c user.name=Test -c user.email=test@example.test "$@"; }
		git add -A; git commit -qm release; git tag v0.99.0
		git commit -qm later --allow-empty; git tag v0.99.1
		mkdir "$site"/{upper,work}`)
	// The overlay keeps this made-up release out of the real module cache.
	// Go's index of modules would still remember its files, which differ in the next run.
	const prepare = `
		cache=$(go env GOMODCACHE)
		mount -t overlay -o "lowerdir=$cache,upperdir=$site/upper,workdir=$site/work,volatile" overlay "$cache"
		trap 'umount "$cache"; rm -rf "$site/work/work"' EXIT
		export GOPRIVATE=` + module + ` GOPROXY=off GOSUMDB=off GODEBUG=goindex=0
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$site/cordon.git.insteadOf" GIT_CONFIG_VALUE_0=https://` + module + `
		cd "$site"
		`
	s.asRoot(prepare + `GOBIN=$site/go/bin go install ` + module + `/cmd/cordon@v0.99.0`)
	prefix := s.dir + "/go"
	s.confines(prefix, "v0.99.0")
	for _, name := range []string{"mcp", "image"} {
		s.expect(s.asUser(prefix, "cordon "+name+" || echo $?"), "needs cordon-"+name, "/cmd/cordon-"+name+"@v0.99.0\n125\n")
	}
	const set = "echo fake-value | cordon secret set KEY"
	_, fix, found := strings.Cut(s.asUser(prefix, set+" || test $? = 125"), "same folder: ")
	if !found {
		t.Fatal("no fix is given for the lack of cordon-secret")
	}
	s.asRoot(prepare + fix)
	s.expect(s.asUser(prefix, set+"; cordon secret list"), "KEY ")
}
